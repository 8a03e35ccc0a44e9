// Package pdb keeps each DrainGuard's PodDisruptionBudget and status as the
// planner in internal/admission wants them.
package pdb

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	// everything is the queue's one key: a node is admitted across all guards at once.
	everything = "all guards"
	maxBackoff = 2 * time.Second
	// stepTimeout keeps a request that is never answered from stopping the planner.
	// A pass has no limit as a whole: one over a thousand guards would never end.
	stepTimeout = 15 * time.Second
)

// Options are what the wiring decides.
type Options struct {
	Checks health.Checks
	// NoCanaries says that the canary controller is off, so that a cordon counts as a drain.
	NoCanaries bool
	// Observe, if set, sees the plan of each pass.
	Observe func(*admission.Plan)
}

// Controller runs the planner.
type Controller struct {
	env       *kube.Env
	caches    *informers.Drains
	options   Options
	queue     *workqueue.Queue[string]
	cluster   *cluster
	committer *admission.Committer
	checks    *health.Runner
	statuses  *statusWriter
}

// New returns a controller that reads caches, which the caller runs.
func New(env *kube.Env, caches *informers.Drains, options Options) *Controller {
	c := &Controller{env: env, caches: caches, options: options, cluster: newCluster(env, caches), statuses: newStatusWriter(env)}
	c.queue = workqueue.New("pdb", maxBackoff, c.sync)
	c.committer = admission.NewCommitter(c.cluster, time.Now)
	replan := func() { c.queue.Add(everything) }
	c.checks = health.NewRunner(options.Checks, env.DryRun, replan)
	caches.Replan = replan
	env.Settings.Subscribe(replan)
	return c
}

// Run plans until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	if err := informers.WaitAll(ctx, c.env.Settings, c.caches); err != nil {
		return err
	}
	var helpers sync.WaitGroup
	helpers.Go(func() { c.checks.Run(ctx) })
	helpers.Go(func() { c.statuses.queue.Run(ctx, c.env.Workers) })
	c.queue.Run(ctx, 1)
	helpers.Wait()
	return nil
}

func (c *Controller) sync(ctx context.Context, _ string) error {
	s := c.caches.Snapshot()
	s.Settings.Canaries = s.Settings.Canaries && !c.options.NoCanaries
	c.cluster.begin(s)
	c.statuses.overlay(s)
	for _, g := range s.Guards {
		g.Evidence = c.checks.Evidence(g)
	}

	plan, err := c.committer.Commit(ctx, s)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	c.checks.Ask(plan)
	for _, out := range plan.Guards {
		c.tell(ctx, s, out.Guard, out.Notices)
		if out.Status != nil && c.statuses.set(out.Guard.DrainGuard, out.Status) {
			c.tell(ctx, s, out.Guard, out.StatusNotices)
		}
	}
	if c.options.Observe != nil {
		c.options.Observe(plan)
	}
	if !plan.Wake.IsZero() {
		c.queue.AddAfter(everything, time.Until(plan.Wake))
	}
	return err
}

func (c *Controller) tell(ctx context.Context, s *admission.Snapshot, g *admission.Guard, notices []admission.Notice) {
	for _, n := range notices {
		kind := corev1.EventTypeNormal
		if n.Warning {
			kind = corev1.EventTypeWarning
		}
		klog.FromContext(ctx).Info(n.Reason, "guard", klog.KObj(g), "message", n.Message)
		c.env.Events.Event(g.Reference(), kind, n.Reason, n.Message)
		if node := s.Nodes[n.Node]; node != nil {
			c.env.Events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}, kind, n.Reason, n.Message)
		}
	}
}
