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
	storage := informers.NewStorage(env, namespace)
	tenancies := tenancy.New(env, storage)
	return []func(context.Context) error{
		storage.Run, tenancies.Run, claim.New(env, storage, tenancies).Run,
		blockdevice.New(env, storage, tenancies, blockdevice.JobOptions{Image: "bulkhead"}).Run,
	}
}
