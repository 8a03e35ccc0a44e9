package informers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"bulkhead.dev/bulkhead/internal/kube"
)

// pageList is the list type of a built-in kind.
type pageList interface {
	metav1.ListInterface
	runtime.Object
}

// pageClient is the typed client of a kind whose list is L.
type pageClient[L any] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// trimPaged is Trim for a built-in kind. Where a server does not
// stream its lists, a factory's own informer holds every object whole before it trims the first.
func trimPaged[In, T any, L pageList](
	factory informers.SharedInformerFactory, scope Scope, client pageClient[L], trim func(*In) *T,
) *Cache[T] {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			all := &metainternalversion.List{}
			return all, kube.InPages(ctx, metav1.ListOptions{LabelSelector: scope.Labels, FieldSelector: scope.Fields}, client.List, func(page L) {
				all.ResourceVersion = page.GetResourceVersion()
				_ = meta.EachListItem(page, func(whole runtime.Object) error { // a typed list always has items
					all.Items = append(all.Items, &trimmed{object: any(trim(any(whole).(*In))).(metav1.Object)})
					return nil
				})
			})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			scope.narrow(&options)
			return client.Watch(ctx, options)
		},
	}
	kind := any(new(In)).(runtime.Object)
	return Trim(factory.InformerFor(kind, func(clients kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, clients), kind, resync, cache.Indexers{})
	}), trim)
}

// trimmed carries an object that is trimmed already through a list, which takes only API objects.
type trimmed struct {
	metav1.TypeMeta
	object metav1.Object
}

func (t *trimmed) GetObjectMeta() metav1.Object { return t.object }

// DeepCopyObject need not copy: nothing changes a cached object.
func (t *trimmed) DeepCopyObject() runtime.Object { return t }
