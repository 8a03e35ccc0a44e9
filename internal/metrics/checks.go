package metrics

import (
	"context"
	"time"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/health"
)

var checkDuration = histogram("bulkhead_check_duration_seconds", "Runs of health checks, by kind and result: passed, failed or timeout.", "check", "result")

// Checks returns the same checks, timed and counted.
func Checks(checks health.Checks) health.Checks {
	return health.Checks{HTTP: timedCheck{"http", checks.HTTP}, Ceph: timedCheck{"ceph", checks.Ceph}}
}

type timedCheck struct {
	kind  string
	inner health.Check
}

func (c timedCheck) Check(ctx context.Context, request health.Request) admission.Finding {
	began := time.Now()
	finding := c.inner.Check(ctx, request)
	result := "failed"
	switch {
	case finding.Passed:
		result = "passed"
	case ctx.Err() != nil:
		result = "timeout"
	}
	checkDuration.WithLabelValues(c.kind, result).Observe(time.Since(began).Seconds())
	return finding
}
