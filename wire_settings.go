package main

import (
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/settings"
)

// fixedSettings fills the store once, for a run without the settings controller.
func fixedSettings(env *kube.Env) error {
	env.Settings.Set(settings.Defaults())
	return nil
}
