// Package informers is the way in for cluster state: it watches, trims each
// object to the fields that Bulkhead reads, and runs the filter funcs that
// decide which changes wake a controller.
package informers

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

var filtered = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "bulkhead_filter_events_total",
	Help: "Watch events that each filter func passed or dropped.",
}, []string{"filter", "result"})

// Cache is an informer's store of trimmed objects. T embeds metav1.ObjectMeta,
// with at least the name, namespace and resourceVersion. What a Cache returns
// is shared: never change it, and never send it back in an Update.
type Cache[T any] struct {
	informer cache.SharedIndexInformer
	refused  chan error
	failure  atomic.Pointer[error]
}

// Trim makes an informer that has not started keep trim's result in place of
// each object.
func Trim[In, T any](informer cache.SharedIndexInformer, trim func(*In) *T) *Cache[T] {
	c := &Cache[T]{informer: informer, refused: make(chan error, 1)}
	utilruntime.Must(informer.SetTransform(func(object any) (any, error) {
		switch object := object.(type) {
		case *In:
			return trim(object), nil
		case *trimmed:
			return object.object, nil
		}
		return object, nil // a streamed list is transformed twice
	}))
	utilruntime.Must(informer.SetWatchErrorHandlerWithContext(c.watchFailed))
	return c
}

func (c *Cache[T]) watchFailed(ctx context.Context, reflector *cache.Reflector, err error) {
	first := c.failure.Swap(&err) == nil
	if apierrors.IsForbidden(err) && first && !c.informer.HasSynced() {
		c.refused <- err // Wait reports it, with the remedy
		return
	}
	cache.DefaultWatchErrorHandler(ctx, reflector, err)
}

// Wait returns once the cache has filled. It does not wait out a missing
// permission, but returns the server's refusal.
func (c *Cache[T]) Wait(ctx context.Context) error {
	select {
	case <-c.informer.HasSyncedChecker().Done():
		return nil
	case err := <-c.refused:
		return fmt.Errorf("watch the cluster: %w", err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reach returns once the cache holds every change up to resourceVersion. Polling
// is the only way to learn that: a change need not pass a filter.
func (c *Cache[T]) reach(ctx context.Context, resourceVersion string) error {
	return wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
		order, err := resourceversion.CompareResourceVersion(c.informer.GetStore().LastStoreSyncResourceVersion(), resourceVersion)
		return order >= 0, err
	})
}

// Get returns an object, or nil. The namespace is empty for cluster-wide kinds.
func (c *Cache[T]) Get(namespace, name string) *T {
	object, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // a store in memory cannot fail
	typed, _ := object.(*T)
	return typed
}

// List returns every object, in no order.
func (c *Cache[T]) List() []*T { return cast[T](c.informer.GetStore().List()) }

// Index adds a look-up by the one key that an object has; "" is no key.
// Call it before the informer starts.
func (c *Cache[T]) Index(name string, key func(*T) string) (lookUp func(key string) []*T) {
	utilruntime.Must(c.informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) {
		if k := key(object.(*T)); k != "" {
			return []string{k}, nil
		}
		return nil, nil
	}}))
	return func(key string) []*T {
		objects, err := c.informer.GetIndexer().ByIndex(name, key)
		utilruntime.Must(err) // only an unknown index fails
		return cast[T](objects)
	}
}

// Handle calls enqueue for each change that filter passes, with the object as
// it was and as it is. A filter gets a nil before on creation and a nil after
// on deletion. A resync passes without asking it. The name labels its metric.
func (c *Cache[T]) Handle(name string, filter func(before, after *T) bool, enqueue func(*T)) {
	passed, dropped := filtered.WithLabelValues(name, "passed"), filtered.WithLabelValues(name, "dropped")
	changed := func(was, is any) {
		before, _ := was.(*T)
		after, _ := is.(*T)
		if before != nil && before == after {
			enqueue(after)
			return
		}
		if before == after || !filter(before, after) {
			dropped.Inc()
			return
		}
		passed.Inc()
		if before != nil {
			enqueue(before)
		}
		if after != nil {
			enqueue(after)
		}
	}
	// Adding a handler fails only on an informer that has stopped, which has nothing more to tell.
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object) },
		UpdateFunc: changed,
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			changed(object, nil)
		},
	})
}

func cast[T any](objects []any) []*T {
	typed := make([]*T, len(objects))
	for i, object := range objects {
		typed[i] = object.(*T)
	}
	return typed
}

// identity is the least metadata that a cached object needs.
func identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: object.GetName(), Namespace: object.GetNamespace(),
		UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
}
