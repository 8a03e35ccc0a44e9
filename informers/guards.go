package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Guard is a DrainGuard. Of its annotations it keeps api.AdoptAnnotation.
type Guard struct {
	api.DrainGuard
	// Fault, unless nil, is why it could not be read in full.
	Fault error
}

func trimGuard(object *unstructured.Unstructured) *Guard {
	g := &Guard{}
	g.Fault = kube.Decode(object, &g.DrainGuard)
	g.ObjectMeta = identity(object)
	g.Generation, g.OwnerReferences = object.GetGeneration(), object.GetOwnerReferences()
	g.CreationTimestamp, g.DeletionTimestamp = object.GetCreationTimestamp(), object.GetDeletionTimestamp()
	if adopt := object.GetAnnotations()[api.AdoptAnnotation]; adopt != "" {
		metav1.SetMetaDataAnnotation(&g.ObjectMeta, api.AdoptAnnotation, adopt)
	}
	return g
}

// GuardChanged passes the spec, deletion and adoption; never status alone.
func GuardChanged(before, after *Guard) bool {
	return before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation ||
		(before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil) ||
		api.IsTrue(before.Annotations[api.AdoptAnnotation]) != api.IsTrue(after.Annotations[api.AdoptAnnotation])
}

// AsDependent is the guard as RookDependentChanged sees it.
func (g *Guard) AsDependent() *RookDependent {
	return trimRookDependent(&metav1.PartialObjectMetadata{ObjectMeta: g.ObjectMeta})
}
