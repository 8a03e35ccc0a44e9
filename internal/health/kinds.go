// Package health has the kinds of check, and runs them: apart from the planner, and within time limits.
// Each kind is one file and one row of kinds, and no other package knows the kinds apart.
package health

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Timeout bounds one run of a check.
const Timeout = 20 * time.Second

var kinds = []kind{httpGet{}, cephCheck{}}

// kind is a way to ask a store about its data.
type kind interface {
	traits() check.Traits
	// read tells whether a spec with a check asks for this kind. The error repeats the CRD's rules, which servers before 1.25 ignore.
	read(spec *api.Spec) (wanted bool, err error)
	// run is never called twice at once for a guard. Any failure, ctx's end too, is a Result that has not passed and names the cause.
	run(ctx context.Context, with *Checks, request *check.Request) check.Result
}

// Describe returns the traits of a spec's check, also with an error, and none if it has no check.
func Describe(spec *api.Spec) (traits check.Traits, err error) {
	if spec.Health == nil {
		return traits, nil
	}
	found := 0
	for _, k := range kinds {
		if wanted, fault := k.read(spec); wanted {
			traits, err = k.traits(), fault
			found++
		}
	}
	if found != 1 {
		return traits, errors.New("set exactly one of httpGet and ceph")
	}
	return traits, err
}

// Checks is what the kinds reach stores with.
type Checks struct {
	pods     *podClient
	ceph     *ceph.Client
	duration *prometheus.HistogramVec
}

// NewChecks registers the checks' metric with env.Metrics, unless that is nil.
func NewChecks(env *kube.Env, cephClient *ceph.Client) (*Checks, error) {
	pods, err := newPodClient(env.Clients)
	return &Checks{pods: pods, ceph: cephClient, duration: promauto.With(env.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name: "bulkhead_check_duration_seconds", Help: "Runs of health checks, by kind and result: passed, failed or timeout.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"check", "result"})}, err
}

// Run runs a guard's check once.
func (c *Checks) Run(ctx context.Context, request *check.Request) *check.Evidence {
	return c.runKind(ctx, kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.traits().Kind == request.Kind })], request)
}

func (c *Checks) runKind(ctx context.Context, k kind, request *check.Request) *check.Evidence {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	evidence := &check.Evidence{Fingerprint: request.Fingerprint, Candidates: request.Candidates, Began: time.Now()}
	evidence.Result = k.run(ctx, c, request)
	evidence.Ended = time.Now()
	result := "failed"
	if evidence.Passed {
		result = "passed"
	} else if ctx.Err() != nil {
		result = "timeout"
	}
	c.duration.WithLabelValues(request.Kind, result).Observe(evidence.Ended.Sub(evidence.Began).Seconds())
	return evidence
}
