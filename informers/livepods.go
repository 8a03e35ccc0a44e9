package informers

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/admission"
)

// maxPodGets is how many pods are fetched one by one, before a list is cheaper.
const maxPodGets = 8

// PodsAt returns a guard's pods from the cache, once that has got as far as
// resourceVersion. It gives up when ctx ends.
func (d *Drains) PodsAt(ctx context.Context, g *admission.Guard, resourceVersion string) ([]*admission.Pod, error) {
	_, watch := d.watchOf(g)
	if watch == nil {
		return nil, errors.New("its pods are no longer watched")
	}
	if err := watch.pods.reach(ctx, resourceVersion); err != nil {
		return nil, err
	}
	return watch.states(), nil
}

func (d *Drains) watchOf(g *admission.Guard) (Scope, *memberWatch) {
	scope := Scope{Namespace: g.Namespace, Labels: g.Selector.String()}
	d.mu.RLock()
	defer d.mu.RUnlock()
	return scope, d.members[scope]
}

// LivePods reads a guard's pods from the API server. It lists only their
// metadata, and takes from the cache those whose resourceVersion is the same.
func (d *Drains) LivePods(ctx context.Context, g *admission.Guard) ([]*admission.Pod, error) {
	scope, watch := d.watchOf(g)
	if watch == nil {
		return d.listPods(ctx, scope)
	}
	var pods []*admission.Pod
	var changed []string
	metadata := d.env.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(g.Namespace)
	err := inPages(ctx, scope, metadata.List, func(page *metav1.PartialObjectMetadataList) {
		for i := range page.Items {
			live := &page.Items[i]
			if cached := watch.pods.Get(g.Namespace, live.Name); cached != nil && cached.ResourceVersion == live.ResourceVersion {
				pods = append(pods, &cached.state)
			} else {
				changed = append(changed, live.Name)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if len(changed) > maxPodGets {
		return d.listPods(ctx, scope)
	}
	for _, name := range changed {
		pod, err := d.env.Core.CoreV1().Pods(g.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil && g.Selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, &trimMember(pod).state)
		}
	}
	return pods, nil
}

func (d *Drains) listPods(ctx context.Context, scope Scope) (pods []*admission.Pod, err error) {
	err = inPages(ctx, scope, d.env.Core.CoreV1().Pods(scope.Namespace).List, func(page *corev1.PodList) {
		for i := range page.Items {
			pods = append(pods, &trimMember(&page.Items[i]).state)
		}
	})
	return pods, err
}
