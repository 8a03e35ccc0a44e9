package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata/metadatainformer"
)

// Scope narrows a watch on the server. Empty fields narrow nothing.
type Scope struct {
	Namespace string
	Labels    string
	Fields    string
}

func (s Scope) narrow(options *metav1.ListOptions) {
	options.LabelSelector, options.FieldSelector = s.Labels, s.Fields
}

// typedFactory is for built-in kinds.
func (w *Watches) typedFactory(scope Scope) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(w.clients.Core, w.resync,
		informers.WithNamespace(scope.Namespace), informers.WithTweakListOptions(scope.narrow))
}

// metadataFactory is for objects of which the server is to send the metadata alone.
func (w *Watches) metadataFactory(scope Scope) metadatainformer.SharedInformerFactory {
	return metadatainformer.NewFilteredSharedInformerFactory(w.clients.Metadata, w.resync, scope.Namespace, scope.narrow)
}

func (w *Watches) dynamicFactory(scope Scope) dynamicinformer.DynamicSharedInformerFactory {
	return dynamicinformer.NewFilteredDynamicSharedInformerFactory(w.clients.Dynamic, w.resync, scope.Namespace, scope.narrow)
}

// Foreign caches a custom resource as a small struct. One bad object must not
// stop the watch, so trim cannot fail: it notes the fault in its result.
func Foreign[T any](
	factory dynamicinformer.DynamicSharedInformerFactory, resource schema.GroupVersionResource, trim func(*unstructured.Unstructured) *T,
) *Cache[T] {
	return Trim(factory.ForResource(resource).Informer(), trim)
}

func openForeign[T any](w *Watches, resource schema.GroupVersionResource, scope Scope, trim func(*unstructured.Unstructured) *T) *Cache[T] {
	return open(w, resource, scope, w.dynamicFactory, func(f dynamicinformer.DynamicSharedInformerFactory) *Cache[T] {
		return Foreign(f, resource, trim)
	})
}

// openPaged is for a built-in kind.
func openPaged[In, T any, L pageList](
	w *Watches, resource schema.GroupVersionResource, scope Scope, client pageClient[L], trim func(*In) *T,
) *Cache[T] {
	return open(w, resource, scope, w.typedFactory, func(f informers.SharedInformerFactory) *Cache[T] {
		return trimPaged(f, scope, client, trim)
	})
}
