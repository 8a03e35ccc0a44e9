package main

import (
	"context"

	"bulkhead.dev/bulkhead/controllers/csi"
)

func init() {
	controllers["csi"] = controller{optIn: true, build: func(_ context.Context, w *wiring) (runner, error) {
		return csi.New(w.env), nil
	}}
}
