package settings

import (
	"context"

	"bulkhead.dev/bulkhead/internal/keys/live"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/settings"
)

// InForce reads, from outside, the settings of the controller in env.Namespace.
func InForce(ctx context.Context, env *kube.Env) (settings.Values, error) {
	return live.Peek(ctx, env.Core.CoreV1().ConfigMaps(env.Namespace), settings.Table, configName, stateName)
}
