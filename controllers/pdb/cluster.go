package pdb

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/kube"
)

// cluster is the API server as admission.Cluster describes it.
type cluster struct {
	env    *kube.Env
	caches *informers.Drains
	// live are the budgets read in this pass, whole, by guard.
	live map[types.UID]*policyv1.PodDisruptionBudget
	// written are our writes that the cache may not show yet, by guard.
	written map[types.UID]write
}

type write struct {
	budget *admission.Budget
	// replaced is the resourceVersion that it was made at; empty for a creation.
	replaced string
}

func newCluster(env *kube.Env, caches *informers.Drains) *cluster {
	return &cluster{env: env, caches: caches}
}

// begin starts a pass, from a view that includes our own writes.
func (c *cluster) begin(s *admission.Snapshot) {
	unseen := map[types.UID]write{}
	for _, g := range s.Guards {
		if w, ok := c.unseen(g); ok {
			g.Budget, unseen[g.UID] = w.budget, w
		}
	}
	c.live, c.written = map[types.UID]*policyv1.PodDisruptionBudget{}, unseen
}

// unseen returns our last write, if g.Budget is from before it.
func (c *cluster) unseen(g *admission.Guard) (write, bool) {
	w, ok := c.written[g.UID]
	if !ok || g.Budget == nil {
		// A budget that is missing may have been deleted since, and has to be read
		// live. A dry run's never comes, and planning goes on as if it had.
		return w, ok && c.env.DryRun && w.replaced == ""
	}
	return w, w.replaced != "" && !newer(g.Budget.ResourceVersion, w.replaced)
}

// newer compares the resourceVersions of one object. In doubt it trusts a.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order > 0 || err != nil && a != b
}

func (c *cluster) Refresh(ctx context.Context, g *admission.Guard, next *admission.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// A hold must count from when it was accepted, not from when the cache has it.
	guard, err := c.env.Metadata.Resource(api.DrainGuards).Namespace(g.Namespace).Get(ctx, g.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (guard.UID != g.UID || guard.Generation != g.Generation) {
		return movedOn(g, "it has changed")
	}
	if err != nil {
		return err
	}

	pdb, err := c.caches.Budgets.Get(ctx, g.Namespace, g.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	pods := g.Pods
	if g.Fault == "" {
		if pods, err = c.livePods(ctx, g, next); err != nil {
			return err
		}
	}
	c.live[g.UID], g.Budget, g.Pods = pdb, nil, pods
	if pdb != nil {
		g.Budget = budget.Read(pdb)
	}
	if w, ok := c.unseen(g); ok {
		g.Budget = w.budget
	}
	return nil
}

func (c *cluster) Write(ctx context.Context, g *admission.Guard, record *admission.Record) (*admission.Budget, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	live := c.live[g.UID]
	var w write
	var err error
	if live != nil {
		w.replaced = live.ResourceVersion
	}
	if record != nil {
		w.budget, err = c.put(ctx, g, record, live)
	} else if live != nil {
		err = c.caches.Budgets.Delete(ctx, live)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		err = movedOn(g, "its budget has come or gone")
	}
	if err != nil {
		return nil, kube.Explain(err)
	}
	c.written[g.UID] = w
	return w.budget, nil
}

func (c *cluster) put(ctx context.Context, g *admission.Guard, record *admission.Record, live *policyv1.PodDisruptionBudget) (*admission.Budget, error) {
	pdb, err := budget.Build(g, record, live)
	if err != nil {
		return nil, err
	}
	if pdb, err = c.caches.Budgets.Put(ctx, pdb); err != nil {
		return nil, err
	}
	written := budget.Read(pdb)
	if !written.Intact || written.Owner != g.UID {
		return nil, errors.New("an admission webhook or policy changes it on the way in; exempt Bulkhead's budgets from that")
	}
	klog.FromContext(ctx).Info("Wrote a budget", "guard", klog.KObj(g), "limit", record.Limit, "grants", len(record.Turn.Grants), "queue", len(record.Queue))
	return written, nil
}

// movedOn is a Conflict: the answer to it is to plan again.
func movedOn(g *admission.Guard, why string) error {
	return apierrors.NewConflict(api.DrainGuards.GroupResource(), g.Name, errors.New(why))
}
