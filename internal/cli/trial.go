package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/workqueue"

	settingscontroller "bulkhead.dev/bulkhead/controllers/settings"
	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/settings"
)

const (
	// maxRounds suffices for a quiet guard: an answer can change who counts, then who is a candidate.
	maxRounds    = 4
	checksAtOnce = 16
)

var errNoSuchNode = errors.New("no such node")

// trial asks the planner what it would do if a node asked for a turn.
type trial struct {
	env    *kube.Env
	node   string
	caches *informers.Drains
	checks health.Checks
	stop   context.CancelFunc
}

// startTrial fills the same caches that the controller plans from.
func (c *call) startTrial(ctx context.Context, node string) (_ *trial, err error) {
	env := c.env
	env.DryRun, env.Settings = true, settings.NewStore()
	t := &trial{env: &env, node: node, checks: health.Checks{Ceph: ceph.New(&env)}}
	if t.checks.HTTP, err = health.NewHTTP(t.env); err != nil {
		return nil, err
	}
	filling, cancel := context.WithTimeoutCause(ctx, readTimeout, fmt.Errorf("the cluster could not be read within %s", readTimeout))
	defer cancel()
	if t.caches, err = informers.NewDrains(filling, t.env); err != nil {
		return nil, err
	}
	filling, fail := context.WithCancelCause(filling)
	ctx, t.stop = context.WithCancel(ctx)
	go func() { fail(t.caches.Run(ctx)) }()
	if t.caches.Wait(filling) != nil {
		t.stop()
		return nil, context.Cause(filling)
	}
	return t, nil
}

func (t *trial) run(ctx context.Context) (*checkReport, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout+maxRounds*health.Timeout)
	defer cancel()
	values, err := settingscontroller.InForce(ctx, t.env)
	if err != nil {
		return nil, err
	}
	t.env.Settings.Set(values)
	s, plan, err := t.plan(ctx)
	if err != nil {
		return nil, err
	}
	r := judgePlan(s, plan, t.node)
	pods, budgets, err := t.readEvictions(ctx)
	if err != nil {
		return nil, err
	}
	r.judgeBudgets(pods, budgets, plan)
	r.Allowed = len(r.Obstacles) == 0
	return r, nil
}

// inquiry is a question to a guard's check, and its answer.
type inquiry struct {
	request  health.Request
	evidence *admission.Evidence
}

// plan answers the planner's questions until it has no new one. Each round has
// a new snapshot, so that an answer about members that have since changed does not count.
func (t *trial) plan(ctx context.Context) (*admission.Snapshot, *admission.Plan, error) {
	now, asked := time.Now(), map[string]*inquiry{}
	for round := 0; ; round++ {
		s, err := t.snapshot()
		if err != nil {
			return nil, nil, err
		}
		// The clock stands still, or one slow check would outdate all the others.
		s.Now = now
		for _, g := range s.Guards {
			if q := asked[g.Key()]; q != nil {
				g.Evidence = q.evidence
			}
		}
		plan := admission.Decide(s)

		var open []*inquiry
		for _, out := range plan.Guards {
			// A guard with no drain on its nodes has no say.
			if out.Question == nil || len(out.Record.Queue) == 0 {
				continue
			}
			q := asked[out.Guard.Key()]
			if q == nil || q.request.Fingerprint != out.Question.Fingerprint || !reflect.DeepEqual(q.request.Candidates, out.Question.Candidates) {
				q = &inquiry{request: health.Request{Guard: out.Guard.DrainGuard, Question: *out.Question, ReadOnly: true}}
				asked[out.Guard.Key()], open = q, append(open, q)
			}
		}
		if len(open) == 0 || round == maxRounds {
			return s, plan, nil
		}
		workqueue.ParallelizeUntil(ctx, checksAtOnce, len(open), func(i int) { open[i].evidence = t.checks.Gather(ctx, open[i].request) })
	}
}

// snapshot is the cluster as it would be if the node asked for a turn.
func (t *trial) snapshot() (*admission.Snapshot, error) {
	s := t.caches.Snapshot()
	if s.Nodes[t.node] == nil {
		return nil, fmt.Errorf("%w: %s; `kubectl get nodes` lists them", errNoSuchNode, t.node)
	}
	asking := *s.Nodes[t.node]
	asking.Requested = true
	s.Nodes[t.node] = &asking
	for _, g := range s.Guards {
		if g.Fault != "" && g.Selector != nil {
			// The spec is valid, so a watch was refused. The fault's remedy is for the controller.
			refusal, _, _ := strings.Cut(strings.TrimPrefix(g.Fault, "Bulkhead "), "; ")
			return nil, fmt.Errorf("guard %s: %s; %s", g.Key(), refusal, askForRoles)
		}
	}
	return s, nil
}

// judgePlan reads a node's standing out of a plan in which it has asked for a turn.
func judgePlan(s *admission.Snapshot, plan *admission.Plan, node string) *checkReport {
	r := &checkReport{APIVersion: api.GroupVersion, Node: node, Guards: []string{}, Obstacles: []obstacle{}, Evidence: []evidenceReport{}}
	for _, out := range plan.Guards {
		if slices.ContainsFunc(out.Guard.Pods, func(pod *admission.Pod) bool { return pod.Node == node && !pod.Finished }) {
			r.addGuard(out)
		}
	}
	if s.Incomplete {
		r.Obstacles = append(r.Obstacles, obstacle{Guard: "*", Reason: api.WaitSettling, Message: "a new guard's pods are still being read; ask again"})
	}
	i := slices.IndexFunc(plan.Drains, func(d admission.Drain) bool { return d.Node == node })
	if i < 0 {
		return r
	}
	for _, wait := range plan.Drains[i].Waits {
		// Settling comes after every other test has passed, and only a drain that has begun ends it.
		if wait.Reason != api.WaitSettling {
			r.Obstacles = append(r.Obstacles, obstacle{Guard: wait.Guard, Reason: wait.Reason, Message: wait.Message})
		}
	}
	if plan.Drains[i].Partial {
		r.Notes = append(r.Notes, "it has more members than can be down together: they leave in parts, and each part must be Ready elsewhere before the next")
	}
	return r
}

func (r *checkReport) addGuard(out *admission.Outcome) {
	g := out.Guard
	r.Guards = append(r.Guards, g.Key())
	if e := g.Evidence; e != nil {
		r.Evidence = append(r.Evidence, evidenceReport{Guard: g.Key(), Passed: e.Passed, Reason: e.Reason, Began: e.Began, Ended: e.Ended})
		if !e.Passed && meta.IsStatusConditionTrue(g.Status.Conditions, api.ConditionHealthy) {
			r.Notes = append(r.Notes, fmt.Sprintf("the controller last found %s healthy: either this is new, or you lack its way in (pods/proxy, pods/exec or --ceph-command)", g.Key()))
		}
	}
	if out.Record != nil {
		return
	}
	// With no budget the guard holds nothing back, but neither does it vouch for the drain.
	ready := meta.FindStatusCondition(out.Status.Conditions, api.ConditionReady)
	if ready.Reason == "NoBudget" { // a quorum of 1 or 2, whose outage its author accepts
		r.Notes = append(r.Notes, "guard "+g.Key()+": "+ready.Message)
	} else {
		r.Obstacles = append(r.Obstacles, obstacle{Guard: g.Key(), Reason: api.WaitBlocked, Message: ready.Message})
	}
}
