package main

import (
	"context"

	"bulkhead.dev/bulkhead/controllers/cephcluster"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
)

func init() {
	// The checks and the controller share a client, so that their changes to noout take turns.
	var client *ceph.Client
	shared := func(env *kube.Env) *ceph.Client {
		if client == nil {
			client = ceph.New(env)
		}
		return client
	}
	newCephCheck = func(env *kube.Env) health.Check { return shared(env) }
	controllers["cephcluster"] = controller{build: func(_ context.Context, w *wiring) (runner, error) {
		return cephcluster.New(w.env, shared(w.env)), nil
	}}
}
