package main

import (
	"context"

	"bulkhead.dev/bulkhead/controllers/cephcluster"
	"bulkhead.dev/bulkhead/internal/ceph"
)

func init() {
	controllers["cephcluster"] = controller{build: func(_ context.Context, w *wiring) (runner, error) {
		return cephcluster.New(w.env, w.cephClient()), nil
	}}
}

// cephClient is one for the checks and the controller, so that their changes to noout take turns.
func (w *wiring) cephClient() *ceph.Client {
	if w.ceph == nil {
		w.ceph = ceph.New(w.env)
	}
	return w.ceph
}
