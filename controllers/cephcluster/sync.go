package cephcluster

import (
	"context"
	"errors"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

// sync reads guards and budgets live: it runs rarely, and a handover must not act on what was.
func (c *Controller) sync(ctx context.Context, namespace string) (err error) {
	v := &view{clusters: c.clustersIn(namespace), services: map[*service][]*informers.RookService{}}
	if v.guards, err = listAs[api.DrainGuard](ctx, c.guardsIn(namespace)); err != nil {
		return fmt.Errorf("list guards: %w", err)
	}
	if v.budgets, err = listAs[budget](ctx, c.budgetsIn(namespace)); err != nil {
		return fmt.Errorf("list budgets: %w", err)
	}
	for _, s := range c.services {
		if in := s.in.Load(); in != nil {
			v.services[s] = (*in)(namespace)
		}
	}
	if len(v.clusters) == 1 {
		v.layout = c.tended.layout(v.clusters[0])
	}

	p := decide(v)
	if p.stance != manage && p.stance != takeOver {
		c.tended.drop(namespace)
	}
	err = c.carryOut(ctx, p)
	if err == nil && p.stance != standStill {
		if p.stance == manage || p.stance == takeOver {
			c.tended.keep(v.clusters[0], p.stance == takeOver && (v.guards[osdGuard] == nil || ownedBy(v.guards[osdGuard], clusterKind)))
		}
		c.visits.Add(namespace)
	}
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		p.warnings = append(p.warnings, warning{"WriteFailed", "Bulkhead cannot " + kube.Explain(err).Error()})
	}
	return errors.Join(err, c.told.tell(ctx, c.env, namespace, v.clusters, p.warnings))
}

func (c *Controller) carryOut(ctx context.Context, p *plan) error {
	var steps []func() error
	putBudget := func(b *budget) {
		b.APIVersion, b.Kind = c.budgetAPI.GroupVersion().String(), "PodDisruptionBudget"
		steps = append(steps, func() error { return put(ctx, c.budgetsIn(b.Namespace), "budget", b) })
	}
	deleteBudgets := func(budgets []*budget) {
		for _, b := range budgets {
			steps = append(steps, func() error {
				return remove(ctx, c.budgetsIn(b.Namespace), "budget", b, metav1.DeletePropagationBackground)
			})
		}
	}
	deleteGuards := func(guards []*api.DrainGuard, policy metav1.DeletionPropagation) {
		for _, g := range guards {
			steps = append(steps, func() error { return remove(ctx, c.guardsIn(g.Namespace), "guard", g, policy) })
		}
	}
	if p.shut != nil {
		putBudget(p.shut)
	}
	deleteBudgets(p.blockers)
	for _, g := range p.guards {
		steps = append(steps, func() error { return put(ctx, c.guardsIn(g.Namespace), "guard", g) })
	}
	deleteGuards(p.deleted, metav1.DeletePropagationBackground)
	deleteGuards(p.orphaned, metav1.DeletePropagationOrphan)
	for _, b := range p.budgets {
		putBudget(b)
	}
	deleteBudgets(p.deletedBudgets)
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// put creates an object, or updates it at the resourceVersion at which it was read.
func put(ctx context.Context, client dynamic.ResourceInterface, kind string, object metav1.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	delete(content, "status")
	if whole := (&unstructured.Unstructured{Object: content}); object.GetResourceVersion() == "" {
		_, err = client.Create(ctx, whole, metav1.CreateOptions{FieldManager: kube.Name})
	} else {
		_, err = client.Update(ctx, whole, metav1.UpdateOptions{FieldManager: kube.Name})
	}
	if err != nil {
		return fmt.Errorf("write %s %s: %w", kind, object.GetName(), err)
	}
	klog.FromContext(ctx).Info("Wrote for a CephCluster", kind, klog.KObj(object))
	return nil
}

func remove(ctx context.Context, client dynamic.ResourceInterface, kind string, object metav1.Object, policy metav1.DeletionPropagation) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())), PropagationPolicy: &policy}
	if err := client.Delete(ctx, object.GetName(), options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s %s: %w", kind, object.GetName(), err)
	}
	klog.FromContext(ctx).Info("Deleted for a CephCluster", kind, klog.KObj(object), "propagation", policy)
	return nil
}

// budgetResource chooses between policy/v1 and v1beta1, which agree on all that is written here.
func budgetResource(ctx context.Context, env *kube.Env) (schema.GroupVersionResource, error) {
	resource := policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")
	served, err := env.Serves(ctx, resource)
	if !served {
		resource.Version = "v1beta1"
	}
	return resource, err
}
