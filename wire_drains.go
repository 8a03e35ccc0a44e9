package main

import (
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
)

// newCephCheck makes the check for guards with health.ceph.
var newCephCheck func(env *kube.Env) health.Check
