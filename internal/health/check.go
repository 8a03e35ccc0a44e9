// Package health runs guards' health checks, apart from the planner and within
// time limits, and keeps their latest answers.
package health

import (
	"context"
	"time"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
)

// Timeout bounds one run of a check.
const Timeout = 20 * time.Second

// Request asks a check about one guard.
type Request struct {
	// Guard is shared: do not change it.
	Guard *api.DrainGuard
	admission.Question
	// ReadOnly forbids any change, to the store or to Kubernetes.
	ReadOnly bool
}

// Check asks a store about its data. Calls for one guard never overlap. Any
// failure, ctx's end too, is a Finding that has not passed and names the cause.
type Check interface {
	Check(ctx context.Context, request Request) admission.Finding
}
