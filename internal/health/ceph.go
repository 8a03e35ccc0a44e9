package health

import (
	"context"
	"errors"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
)

// cephCheck asks the Ceph cluster in the guard's namespace.
type cephCheck struct{}

// Rook's operator crashes on a budget of one of its names that has no maxUnavailable.
func (cephCheck) traits() check.Traits {
	return check.Traits{Kind: "ceph", Description: "Ceph check", Vets: true, NeedsMaxUnavailable: true}
}

func (cephCheck) read(spec *api.Spec) (bool, error) {
	if c := spec.Health.Ceph; c != nil && (c.Daemon == api.CephMon) != (spec.Quorum != nil) {
		return true, errors.New("the ceph check needs quorum for mons, and failureDomain for OSDs")
	}
	return spec.Health.Ceph != nil, nil
}

func (cephCheck) run(ctx context.Context, with *Checks, request *check.Request) check.Result {
	return with.ceph.Check(ctx, request)
}
