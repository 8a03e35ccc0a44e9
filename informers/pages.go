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
)

// firstPage is small because objects are large: with its managedFields, a pod's metadata alone can be 10 KiB.
const firstPage = 50

// inPages holds one page of a list at a time. All pages are of one moment, that of
// the first. They grow with the list, so that a long one takes few requests.
func inPages[L metav1.ListInterface](ctx context.Context, scope Scope, list func(context.Context, metav1.ListOptions) (L, error), read func(L)) error {
	var options metav1.ListOptions
	scope.narrow(&options)
	for asked := int64(0); ; asked += options.Limit {
		options.Limit = max(firstPage, asked/10)
		page, err := list(ctx, options)
		if err != nil {
			return err
		}
		read(page)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// pageClient is the typed client of a kind whose list is L.
type pageClient[L any] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// trimPaged is Trim for a kind that grows with the cluster. Where a server does not
// stream its lists, a factory's own informer holds every object whole before it trims the first.
func trimPaged[In, T any, L interface {
	metav1.ListInterface
	runtime.Object
}](factory informers.SharedInformerFactory, scope Scope, client pageClient[L], trim func(*In) *T) *Cache[T] {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			all := &metainternalversion.List{}
			return all, inPages(ctx, scope, client.List, func(page L) {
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
