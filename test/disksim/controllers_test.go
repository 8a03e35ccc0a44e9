package disksim_test

import (
	"context"

	"bulkhead.dev/bulkhead/controllers/blockdevice"
	"bulkhead.dev/bulkhead/controllers/claim"
	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/tenancy"
)

// controllers returns what one process runs for devices.
func controllers(env *kube.Env) []func(context.Context) error {
	watches := informers.NewWatches(env.Clients, 0, nil)
	tenancies := tenancy.New(env, watches, namespace)
	return []func(context.Context) error{
		watches.Run, tenancies.Run, claim.New(env, tenancies).Run,
		blockdevice.New(env, tenancies, blockdevice.NewMetrics(nil), blockdevice.JobOptions{Image: "bulkhead"}).Run,
	}
}
