package main

import (
	"context"

	"bulkhead.dev/bulkhead/controllers/settings"
	"bulkhead.dev/bulkhead/internal/kube"
)

func init() {
	controllers["settings"] = controller{build: func(_ context.Context, w *wiring) (runner, error) {
		return settings.New(w.env), nil
	}}
}

// fixedSettings fills the store once, for a run without the settings controller.
func fixedSettings(env *kube.Env) error {
	settings.SetFromEnvironment(env.Settings)
	return nil
}
