package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// failurePause is how long a guard admits nothing after a write has failed.
	failurePause = 5 * time.Second
	// maxCreations keeps a flood of new guards from delaying a revocation.
	maxCreations = 8
)

// Cluster is the API server, as a Committer needs it. A Conflict from any
// method means that the world has moved on.
type Cluster interface {
	// Refresh replaces g.Budget and then g.Pods with live ones, in that order.
	// An eviction that the budget allowed then shows in one of the two, or else
	// changes the budget's resourceVersion. It may label next, a pod that is
	// about to be admitted, in between; next is nil if there is none.
	Refresh(ctx context.Context, g *Guard, next *Pod) error
	// Label gives these very pods their UIDs as api.PodLabel.
	Label(ctx context.Context, g *Guard, pods []*Pod) error
	// Write creates the budget, or updates it at g.Budget's resourceVersion, or
	// with a nil record deletes it there. It returns the budget as written.
	Write(ctx context.Context, g *Guard, record *Record) (*Budget, error)
}

// Committer carries plans out. It is for one goroutine.
type Committer struct {
	cluster Cluster
	now     func() time.Time
	guards  map[types.UID]*recall
	cordons map[types.UID]time.Time
}

type recall struct {
	Memory
	budget     types.UID
	generation int64
	// failed is when a write last failed; zero once one has worked.
	failed time.Time
}

// NewCommitter returns one that remembers nothing yet.
func NewCommitter(cluster Cluster, now func() time.Time) *Committer {
	return &Committer{cluster: cluster, now: now, guards: map[types.UID]*recall{}}
}

// pass is one run of Commit.
type pass struct {
	*Committer
	// live guards have been refreshed; dropped ones are not written in this pass.
	live, dropped map[*Guard]bool
	creations     int
	errs          []error
}

// Commit plans from a snapshot of caches, which it takes over, and writes the
// budgets that differ. The plan that it returns is good despite an error: what
// was not carried out is taken out of it.
func (c *Committer) Commit(ctx context.Context, s *Snapshot) (*Plan, error) {
	c.forgetAllBut(s)
	p := &pass{Committer: c, live: map[*Guard]bool{}, dropped: map[*Guard]bool{}}
	// Caches tell only whether to look. Each guard that is written is planned from a live view.
	plan := c.decide(s)
	for p.refresh(ctx, plan) {
		plan = c.decide(s)
	}
	p.write(ctx, plan)

	for _, out := range plan.Guards {
		if p.dropped[out.Guard] {
			out.Notices, out.Admits = nil, nil
			if out.Guard.WriteError == "" {
				out.Status, out.StatusNotices = nil, nil
			}
		}
		// A write moves the budget's settling time and may close an Open one, so look again.
		wake := c.guards[out.Guard.UID].failed.Add(failurePause)
		if out.Changed && len(p.errs) == 0 {
			wake = s.Now.Add(time.Nanosecond)
		}
		if wake.After(s.Now) && (plan.Wake.IsZero() || wake.Before(plan.Wake)) {
			plan.Wake = wake
		}
	}
	return plan, errors.Join(p.errs...)
}

func (c *Committer) forgetAllBut(s *Snapshot) {
	if !s.Incomplete {
		present := make(map[types.UID]bool, len(s.Guards))
		for _, g := range s.Guards {
			present[g.UID] = true
		}
		maps.DeleteFunc(c.guards, func(uid types.UID, _ *recall) bool { return !present[uid] })
	}
	s.Cordons = map[types.UID]time.Time{}
	for _, node := range s.Nodes {
		if node.Cordoned {
			since, ok := c.cordons[node.UID]
			if !ok {
				since = c.now()
			}
			s.Cordons[node.UID] = since
		}
	}
	c.cordons = s.Cordons
}

func (c *Committer) decide(s *Snapshot) *Plan {
	for _, g := range s.Guards {
		g.Memory = c.observe(g, g.Budget).Memory
	}
	if s.Now.IsZero() {
		s.Now = c.now()
	}
	return Decide(s)
}

func (c *Committer) observe(g *Guard, budget *Budget) *recall {
	r := c.guards[g.UID]
	if r == nil {
		r = &recall{}
		c.guards[g.UID] = r
	}
	if c.now().Sub(r.failed) >= failurePause {
		r.WriteError = ""
	}
	if budget == nil || budget.UID == r.budget && budget.Generation < r.generation {
		return r
	}
	if budget.UID != r.budget || budget.Generation > r.generation {
		r.budget, r.generation, r.Unchanged = budget.UID, budget.Generation, c.now()
	}
	if budget.Record != nil {
		r.LastRecord = budget.Record
	}
	return r
}

// refresh reads live each guard that the plan would write, and reports whether there was one.
func (p *pass) refresh(ctx context.Context, plan *Plan) (again bool) {
	for _, out := range plan.Guards {
		g := out.Guard
		if !out.Changed && len(out.Unlabelled) == 0 || p.live[g] || p.dropped[g] {
			continue
		}
		if g.Budget == nil && g.LastRecord == nil && p.guards[g.UID].failed.IsZero() {
			if p.creations++; p.creations > maxCreations {
				p.dropped[g] = true
				continue
			}
		}
		var next *Pod
		if len(out.Admits) > 0 && len(out.Unlabelled) > 0 {
			next = out.Unlabelled[0]
		}
		if err := p.cluster.Refresh(ctx, g, next); err != nil {
			p.fail(g, "read it live", err)
			continue
		}
		p.live[g], again = true, true
	}
	return again
}

// write tightens first, whatever fails. Then it labels, which grants nothing,
// and last it admits, in one order. A node's admission stops at its first failure.
func (p *pass) write(ctx context.Context, plan *Plan) {
	var admitting []*Outcome
	for _, out := range plan.Guards {
		if len(out.Admits) > 0 {
			admitting = append(admitting, out)
			continue
		}
		p.writeBudget(ctx, out)
		p.label(ctx, out)
	}
	for _, out := range admitting {
		p.label(ctx, out)
	}
	// A guard that failed last time goes first, so that it cannot strand the others again.
	slices.SortStableFunc(admitting, func(a, b *Outcome) int {
		return p.guards[b.Guard.UID].failed.Compare(p.guards[a.Guard.UID].failed)
	})
	for _, out := range admitting {
		if slices.ContainsFunc(admitting, func(other *Outcome) bool { return p.dropped[other.Guard] && shareNode(out, other) }) {
			p.dropped[out.Guard] = true
		}
		p.writeBudget(ctx, out)
	}
}

func shareNode(a, b *Outcome) bool {
	return slices.ContainsFunc(a.Admits, func(node string) bool { return slices.Contains(b.Admits, node) })
}

func (p *pass) label(ctx context.Context, out *Outcome) {
	if len(out.Unlabelled) == 0 || p.dropped[out.Guard] {
		return
	}
	if err := p.cluster.Label(ctx, out.Guard, out.Unlabelled); err != nil {
		p.fail(out.Guard, "label its pods", err)
	}
}

func (p *pass) writeBudget(ctx context.Context, out *Outcome) {
	g := out.Guard
	if !out.Changed || p.dropped[g] {
		return
	}
	budget, err := p.cluster.Write(ctx, g, out.Record)
	if errors.Is(err, errRecordTooLarge) {
		p.dropped[g] = true
		budget, err = p.cluster.Write(ctx, g, &Record{Terms: out.Record.Terms, Limit: LimitSealed, Settling: true, Overflow: len(out.Record.Roster)})
	}
	if err != nil {
		p.fail(g, "write its budget", err)
		return
	}
	r := p.observe(g, budget)
	if budget == nil {
		r.LastRecord = nil
	}
	if r.WriteError == "" {
		r.failed = time.Time{}
	}
}

func (p *pass) fail(g *Guard, action string, err error) {
	p.dropped[g] = true
	p.errs = append(p.errs, fmt.Errorf("guard %s: %s: %w", g.Key(), action, err))
	if !apierrors.IsConflict(err) {
		r := p.guards[g.UID]
		r.failed, r.WriteError = p.now(), fmt.Sprintf("Bulkhead cannot %s: %v", action, err)
	}
}
