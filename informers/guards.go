package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

// drainGuard is a DrainGuard with its selector parsed.
type drainGuard struct {
	api.DrainGuard
	// selector is nil, and fault says why, if the spec is not valid.
	selector labels.Selector
	fault    string
	// members is where its pods are.
	members Scope
}

func trimDrainGuard(object *unstructured.Unstructured) *drainGuard {
	g := &drainGuard{}
	err := kube.Decode(object, &g.DrainGuard)
	g.ObjectMeta = identity(object)
	g.Generation, g.CreationTimestamp, g.DeletionTimestamp = object.GetGeneration(), object.GetCreationTimestamp(), object.GetDeletionTimestamp()
	if api.IsTrue(object.GetAnnotations()[api.AdoptAnnotation]) {
		metav1.SetMetaDataAnnotation(&g.ObjectMeta, api.AdoptAnnotation, "true")
	}
	if err == nil {
		g.selector, err = g.Spec.Members()
	}
	if err != nil {
		g.fault = "its spec is not valid: " + err.Error()
		return g
	}
	g.members = Scope{Namespace: g.Namespace, Labels: g.selector.String()}
	return g
}

// drainGuardChanged passes the spec, deletion and adoption; never status alone.
func drainGuardChanged(before, after *drainGuard) bool {
	return before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation ||
		(before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil) ||
		before.Annotations[api.AdoptAnnotation] != after.Annotations[api.AdoptAnnotation]
}
