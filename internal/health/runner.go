package health

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	// workers mostly wait. So many checks can hang before another guard's is delayed.
	workers = 64
	// pause lies between two runs of one check, however fast the members change.
	pause = 50 * time.Millisecond
)

// Checks are the kinds of check that a guard can name.
type Checks struct{ HTTP, Ceph Check }

// Gather runs a guard's check once.
func (c Checks) Gather(ctx context.Context, request Request) *admission.Evidence {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	check := c.HTTP
	if request.Guard.Spec.Health.Ceph != nil {
		check = c.Ceph
	}
	evidence := &admission.Evidence{Fingerprint: request.Fingerprint, Candidates: request.Candidates, Began: time.Now()}
	evidence.Finding = check.Check(ctx, request)
	evidence.Ended = time.Now()
	return evidence
}

// Runner answers the planner's questions as often as it asks for.
type Runner struct {
	checks   Checks
	readOnly bool
	answered func()
	queue    *workqueue.Queue[string]

	mu     sync.Mutex
	guards map[string]*inquiry
}

// inquiry is one guard's latest question and answer.
type inquiry struct {
	request Request
	// unasked says that the question has changed since the last run began.
	unasked  bool
	evidence *admission.Evidence
}

// NewRunner returns one that calls answered when the planner should look again.
func NewRunner(checks Checks, readOnly bool, answered func()) *Runner {
	r := &Runner{checks: checks, readOnly: readOnly, answered: answered, guards: map[string]*inquiry{}}
	r.queue = workqueue.New("health", Timeout, r.sync)
	return r
}

// Run runs checks until ctx ends.
func (r *Runner) Run(ctx context.Context) { r.queue.Run(ctx, workers) }

// Evidence returns the latest answer of the guard's present check, or nil.
func (r *Runner) Evidence(g *admission.Guard) *admission.Evidence {
	r.mu.Lock()
	defer r.mu.Unlock()
	if q := r.guards[g.Key()]; q != nil && sameCheck(q.request.Guard, g.DrainGuard) {
		return q.evidence
	}
	return nil
}

// Ask replaces all questions with a plan's.
func (r *Runner) Ask(plan *admission.Plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := map[string]bool{}
	for _, out := range plan.Guards {
		if out.Question == nil {
			continue
		}
		key, request := out.Guard.Key(), Request{Guard: out.Guard.DrainGuard, Question: *out.Question, ReadOnly: r.readOnly}
		asked[key] = true
		q := r.guards[key]
		if q == nil || !sameCheck(q.request.Guard, request.Guard) {
			q = &inquiry{unasked: true}
			r.guards[key] = q
		}
		if !sameCandidates(&q.request, &request) {
			q.unasked, q.evidence = true, withoutVerdicts(q.evidence)
		}
		q.unasked = q.unasked || q.request.Fingerprint != request.Fingerprint || !reflect.DeepEqual(q.request.Turn, request.Turn)
		q.request = request
		r.queue.AddAfter(key, q.delay())
	}
	maps.DeleteFunc(r.guards, func(key string, _ *inquiry) bool { return !asked[key] })
}

func (r *Runner) sync(ctx context.Context, key string) error {
	q, request := r.begin(key)
	if q == nil {
		return nil
	}
	evidence := r.checks.Gather(ctx, request)

	r.mu.Lock()
	defer r.mu.Unlock()
	if !sameCandidates(&q.request, &request) {
		evidence = withoutVerdicts(evidence)
	}
	old := q.evidence
	q.evidence = evidence
	// A planner in a hurry may be waiting for no more than the same answer again.
	if old == nil || len(q.request.Candidates) > 0 || q.request.Every <= time.Second || old.Fingerprint != evidence.Fingerprint || !reflect.DeepEqual(old.Finding, evidence.Finding) {
		r.answered()
	}
	r.queue.AddAfter(key, q.delay())
	return nil
}

// begin returns nil unless the check is due.
func (r *Runner) begin(key string) (*inquiry, Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.guards[key]
	if q == nil {
		return nil, Request{}
	}
	if delay := q.delay(); delay > 0 {
		r.queue.AddAfter(key, delay)
		return nil, Request{}
	}
	q.unasked = false
	return q, q.request
}

func (q *inquiry) delay() time.Duration {
	switch {
	case q.evidence == nil:
		return 0
	case q.unasked:
		return time.Until(q.evidence.Ended.Add(pause))
	}
	return time.Until(q.evidence.Ended.Add(q.request.Every))
}

func sameCheck(a, b *api.DrainGuard) bool {
	return a.UID == b.UID && reflect.DeepEqual(a.Spec.Health, b.Spec.Health)
}

func sameCandidates(a, b *Request) bool { return reflect.DeepEqual(a.Candidates, b.Candidates) }

// withoutVerdicts is for when the candidates change: the next run may undo what
// was made ready for the old ones, such as Ceph's noout.
func withoutVerdicts(evidence *admission.Evidence) *admission.Evidence {
	if evidence == nil {
		return nil
	}
	bare := *evidence
	bare.Candidates, bare.Verdicts = nil, nil
	return &bare
}
