package pdb

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/commit"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/planner"
	"bulkhead.dev/bulkhead/internal/record"
	"bulkhead.dev/bulkhead/internal/snapshot"
)

// cluster is the API server as commit.Cluster describes it.
type cluster struct {
	env    *kube.Env
	source *snapshot.Source
}

func (c *cluster) Read(ctx context.Context, g *planner.Guard, next *members.Pod) (live commit.Reading, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A hold must count from when it was accepted, not from when the cache has it.
	guard, err := c.env.Metadata.Resource(api.DrainGuards).Namespace(g.Namespace).Get(ctx, g.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (guard.UID != g.UID || guard.Generation != g.Generation) {
		return live, movedOn(g, "it has changed")
	}
	if err != nil {
		return live, fmt.Errorf("read it: %w", explain(g, err))
	}
	pdb, err := c.source.Budgets.Get(ctx, g.Namespace, g.Name)
	if err == nil {
		live.Budget = budget.Read(pdb)
	} else if !apierrors.IsNotFound(err) {
		return live, fmt.Errorf("read its budget: %w", explain(g, err))
	}
	if g.SpecError == nil && g.WatchError == nil {
		live.Pods, live.PodsVersion, err = c.livePods(ctx, g, next)
		return live, explain(g, err)
	}
	return live, nil
}

func (c *cluster) Write(ctx context.Context, g *planner.Guard, r *record.Record) (written *budget.Budget, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if r != nil {
		written, err = c.put(ctx, g, r)
	} else {
		err = kube.IgnoreNotFound(c.source.Budgets.Delete(ctx, g.Budget))
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return nil, movedOn(g, "its budget has come or gone")
	}
	if !apierrors.IsConflict(err) {
		return written, explain(g, err)
	}
	if pdb, err := c.source.Budgets.Get(ctx, g.Namespace, g.Name); err == nil {
		written = budget.Read(pdb)
	}
	return written, err
}

func (c *cluster) put(ctx context.Context, g *planner.Guard, r *record.Record) (*budget.Budget, error) {
	pdb, err := g.NewBudget(r)
	if err != nil {
		return nil, err
	}
	if pdb, err = c.source.Budgets.Put(ctx, pdb); err != nil {
		return nil, err
	}
	written := budget.Read(pdb)
	if c.env.DryRun && g.Budget.Version() == "" {
		written.ResourceVersion = "" // it was not made, and planning goes on as if it had been
	}
	if !written.Intact || written.Owner != g.UID {
		return nil, errors.New("an admission webhook or policy changes it on the way in; exempt Bulkhead's budgets from that")
	}
	klog.FromContext(ctx).Info("Wrote a budget", "guard", klog.KObj(g),
		"limit", r.Allowance, "grants", len(r.Turn.Grants), "queue", len(r.Queue))
	return written, nil
}

// explain keeps a request that only waited behind urgent ones from blocking its guard.
func explain(g *planner.Guard, err error) error {
	if errors.Is(err, kube.ErrNotSent) {
		return movedOn(g, err.Error())
	}
	return kube.Explain(err)
}

// movedOn is a Conflict: the answer to it is to plan again.
func movedOn(g *planner.Guard, why string) error {
	return apierrors.NewConflict(api.DrainGuards.GroupResource(), g.Name, errors.New(why))
}
