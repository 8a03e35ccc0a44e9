package cephcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

func (c *Controller) sync(ctx context.Context, namespace string) error {
	v, err := c.gather(ctx, namespace)
	if err != nil {
		return err
	}
	p := decide(v)
	manages := p.mode == manage || p.mode == takeOver
	if !manages {
		c.managed.drop(namespace)
	}
	// One budget that cannot be written must not keep the guards from following Ceph.
	err = c.carryOut(ctx, p)
	if manages {
		c.managed.keep(v.clusters[0])
	}
	c.cephWork.Add(namespace)
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		p.warnings = append(p.warnings, warning{api.ReasonWriteFailed, "Bulkhead cannot " + kube.Explain(err).Error()})
	}
	return errors.Join(err, c.warn(ctx, namespace, v.clusters, p.warnings))
}

// gather reads guards and budgets live: syncs are rare, and a handover must not act on what was.
func (c *Controller) gather(ctx context.Context, namespace string) (_ *view, err error) {
	v := &view{clusters: c.clustersIn(namespace), services: map[*service][]*informers.RookService{}}
	if v.guards, err = listAs[api.DrainGuard](ctx, c.guardsIn(namespace)); err != nil {
		return nil, fmt.Errorf("list guards: %w", err)
	}
	if v.budgets, err = listAs[pdb](ctx, c.env.Dynamic.Resource(c.budgets.Resource).Namespace(namespace)); err != nil {
		return nil, fmt.Errorf("list budgets: %w", err)
	}
	for s, cache := range c.services {
		if cache.Filled() {
			v.services[s] = slices.DeleteFunc(cache.List(), func(o *informers.RookService) bool { return o.Namespace != namespace })
		}
	}
	if len(v.clusters) == 1 {
		v.layout = c.managed.layout(v.clusters[0])
	}
	return v, nil
}

func (c *Controller) carryOut(ctx context.Context, p *plan) error {
	for _, w := range p.writes {
		if err := c.write(ctx, w); err != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
		klog.FromContext(ctx).Info("Wrote for a CephCluster", "namespace", w.object.GetNamespace(), "write", w.String())
	}
	return nil
}

func (c *Controller) write(ctx context.Context, w write) error {
	client := c.env.Dynamic.Resource(api.DrainGuards)
	b, isBudget := w.object.(*pdb)
	if isBudget {
		client = c.env.Dynamic.Resource(c.budgets.Resource)
	}
	switch {
	case w.verb == put && isBudget:
		_, err := c.budgets.Put(ctx, b)
		return err
	case w.verb == put:
		_, err := kube.Put(ctx, client, w.object)
		return err
	}
	policy := metav1.DeletePropagationBackground
	if w.verb == orphan {
		policy = metav1.DeletePropagationOrphan
	}
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(w.object.GetUID())), PropagationPolicy: &policy}
	return kube.IgnoreNotFound(client.Namespace(w.object.GetNamespace()).Delete(ctx, w.object.GetName(), options))
}

func (c *Controller) guardsIn(namespace string) dynamic.ResourceInterface {
	return c.env.Dynamic.Resource(api.DrainGuards).Namespace(namespace)
}

// listAs reads live, and returns by name the objects that have one of Rook's names.
func listAs[T any](ctx context.Context, from dynamic.ResourceInterface) (map[string]*T, error) {
	list, err := from.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := map[string]*T{}
	for _, item := range list.Items {
		if !strings.HasPrefix(item.GetName(), informers.RookPrefix) {
			continue
		}
		object := new(T)
		if err := kube.Decode(&item, object); err != nil {
			return nil, fmt.Errorf("%s: %w", item.GetName(), err)
		}
		objects[item.GetName()] = object
	}
	return objects, nil
}
