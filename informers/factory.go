package informers

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/kube"
)

const discoveryInterval = 5 * time.Second

// Scope narrows a watch on the server. Empty fields narrow nothing.
type Scope struct {
	Namespace string
	Labels    string
	Fields    string
}

func (s Scope) narrow(options *metav1.ListOptions) {
	options.LabelSelector, options.FieldSelector = s.Labels, s.Fields
}

// Factory returns a factory for built-in kinds within a scope.
func Factory(env *kube.Env, scope Scope) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(env.Core, env.Resync,
		informers.WithNamespace(scope.Namespace), informers.WithTweakListOptions(scope.narrow))
}

// DynamicFactory returns a factory for custom resources within a scope.
func DynamicFactory(env *kube.Env, scope Scope) dynamicinformer.DynamicSharedInformerFactory {
	return dynamicinformer.NewFilteredDynamicSharedInformerFactory(env.Dynamic, env.Resync, scope.Namespace, scope.narrow)
}

// Foreign caches a custom resource as a small struct. One bad object must not
// stop the watch, so trim cannot fail: it notes the fault in its result.
func Foreign[T any](factory dynamicinformer.DynamicSharedInformerFactory, resource schema.GroupVersionResource, trim func(*unstructured.Unstructured) *T) *Cache[T] {
	return Trim(factory.ForResource(resource).Informer(), trim)
}

// AwaitResource returns once the server has a resource, or with ctx's error.
// An informer on a missing CRD would never fill.
func AwaitResource(ctx context.Context, env *kube.Env, resource schema.GroupVersionResource) error {
	return wait.PollUntilContextCancel(ctx, discoveryInterval, true, func(ctx context.Context) (bool, error) {
		served, err := env.Serves(ctx, resource)
		if !served {
			klog.FromContext(ctx).V(2).Info("Waiting for a resource", "resource", resource.GroupResource(), "err", err)
		}
		return served, nil
	})
}

// Waiter is a cache, or the settings store, that fills once.
type Waiter interface {
	Wait(ctx context.Context) error
}

// WaitAll returns once all have filled, or with the first error.
func WaitAll(ctx context.Context, waiters ...Waiter) error {
	for _, w := range waiters {
		if err := w.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
