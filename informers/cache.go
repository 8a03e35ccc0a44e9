// Package informers is the way in for cluster state: it watches, trims each
// object to the fields that Bulkhead reads, and runs the filter funcs that
// decide which changes wake a controller. It writes nothing.
package informers

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

func newEventCounter(metrics prometheus.Registerer) *prometheus.CounterVec {
	return promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "bulkhead_filter_events_total",
		Help: "Watch events that each filter func passed or dropped.",
	}, []string{"filter", "result"})
}

// Cache is an informer's store of trimmed objects. T embeds metav1.ObjectMeta,
// with at least the name, namespace and resourceVersion. What a Cache returns
// is shared: never change it, and never send a trimmed object back in an Update.
type Cache[T any] struct {
	informer cache.SharedIndexInformer
	events   *prometheus.CounterVec
	// refused ends when the server forbids the watch before it has filled.
	refused context.Context
	refuse  context.CancelCauseFunc
	// failing is the last run of failures, and onFailure hears of each.
	failing   atomic.Pointer[failing]
	onFailure atomic.Pointer[func()]
	wasHung   atomic.Bool
	// These two are set by Watches.
	hung  func() bool
	close func()
}

// Trim makes an informer that has not started keep trim's result in place of
// each object.
func Trim[In, T any](informer cache.SharedIndexInformer, trim func(*In) *T) *Cache[T] {
	c := &Cache[T]{informer: informer, events: newEventCounter(nil)}
	c.refused, c.refuse = context.WithCancelCause(context.Background())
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

// Wait returns once the cache has filled. It does not wait out a missing
// permission, but returns the server's refusal.
func (c *Cache[T]) Wait(ctx context.Context) error {
	select {
	case <-c.informer.HasSyncedChecker().Done():
	case <-c.refused.Done():
	case <-ctx.Done():
	}
	if c.Filled() {
		return nil
	}
	return cmp.Or(context.Cause(c.refused), ctx.Err())
}

// Filled tells whether the cache has had every object once.
func (c *Cache[T]) Filled() bool { return c.informer.HasSynced() }

// Close stops the watch of a cache of Watches, for all who share it.
func (c *Cache[T]) Close() { c.close() }

// Version is a resourceVersion up to which whatever is read afterwards has every change.
func (c *Cache[T]) Version() string { return c.informer.GetStore().LastStoreSyncResourceVersion() }

// Reach returns once the cache holds every change up to resourceVersion. Polling
// is the only way to learn that: a change need not pass a filter.
func (c *Cache[T]) Reach(ctx context.Context, resourceVersion string) error {
	return wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
		order, err := resourceversion.CompareResourceVersion(c.Version(), resourceVersion)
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
// Each name may be added once.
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
	passed, dropped := c.events.WithLabelValues(name, "passed"), c.events.WithLabelValues(name, "dropped")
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

// Through fits a filter to a cache that keeps more of each object than the filter reads.
func Through[T, Part any](part func(*T) *Part, filter func(before, after *Part) bool) func(before, after *T) bool {
	partOf := func(object *T) *Part {
		if object == nil {
			return nil
		}
		return part(object)
	}
	return func(before, after *T) bool { return filter(partOf(before), partOf(after)) }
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
