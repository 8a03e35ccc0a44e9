package informers

import (
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata/metadatainformer"

	"bulkhead.dev/bulkhead/internal/api"
)

// CSIObject is a Driver, the OperatorConfig or the image set. Its metadata
// keeps the managed fields, and the annotations of Bulkhead's own group.
type CSIObject struct {
	metav1.ObjectMeta
	// Body holds "spec" or "data" untyped: server-side apply deals in paths, and
	// others may have set fields that Bulkhead does not know.
	Body map[string]any
}

// TrimCSIObject is the trim func for all three.
func TrimCSIObject(whole *unstructured.Unstructured) *CSIObject {
	o := &CSIObject{ObjectMeta: identity(whole), Body: map[string]any{}}
	o.DeletionTimestamp, o.ManagedFields, o.Annotations = whole.GetDeletionTimestamp(), whole.GetManagedFields(), whole.GetAnnotations()
	maps.DeleteFunc(o.Annotations, func(name, _ string) bool { return !strings.HasPrefix(name, api.Group+"/") })
	for _, field := range []string{"spec", "data"} {
		if content, found := whole.Object[field]; found {
			o.Body[field] = content
		}
	}
	return o
}

// CSICreatedAnnotation marks an object that Bulkhead created. Its value is the
// object's name, so that a copy under another name is not taken for one.
const CSICreatedAnnotation = api.Group + "/created"

// Created tells whether Bulkhead created the object.
func (o *CSIObject) Created() bool { return o.Annotations[CSICreatedAnnotation] == o.Name }

// CSIObjectChanged passes an edit of the body or of our annotations, a
// deletion, and the creation of an object that Bulkhead has not just made.
func CSIObjectChanged(justMade func(name string) bool) func(before, after *CSIObject) bool {
	return func(before, after *CSIObject) bool {
		switch {
		case before == nil:
			return !after.Created() || !justMade(after.Name)
		case after == nil:
			return true
		}
		return before.UID != after.UID || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
			!maps.Equal(before.Annotations, after.Annotations) || !reflect.DeepEqual(before.Body, after.Body)
	}
}

// CSIVolume is a PersistentVolume. Driver is empty unless it is one of Ceph CSI.
type CSIVolume struct {
	metav1.ObjectMeta
	Driver string
}

// CSIVolumes caches every PersistentVolume.
func CSIVolumes(factory informers.SharedInformerFactory) *Cache[CSIVolume] {
	return Trim(factory.Core().V1().PersistentVolumes().Informer(), TrimCSIVolume)
}

// TrimCSIVolume keeps the name of the driver.
func TrimCSIVolume(whole *corev1.PersistentVolume) *CSIVolume {
	v := &CSIVolume{ObjectMeta: identity(whole)}
	if source := whole.Spec.CSI; source != nil && strings.HasSuffix(source.Driver, ".csi.ceph.com") {
		v.Driver = source.Driver
	}
	return v
}

// CSIVolumeGone passes when a volume stops using a Ceph driver, which may then be removed.
func CSIVolumeGone(before, after *CSIVolume) bool {
	return before != nil && before.Driver != "" && (after == nil || after.Driver != before.Driver)
}

// Presence is an object of which only its existence matters.
type Presence struct{ metav1.ObjectMeta }

// Presences caches which objects of a resource exist. The server sends their metadata alone.
func Presences(factory metadatainformer.SharedInformerFactory, resource schema.GroupVersionResource) *Cache[Presence] {
	return Trim(factory.ForResource(resource).Informer(), func(whole *metav1.PartialObjectMetadata) *Presence {
		return &Presence{identity(whole)}
	})
}

// CameOrWent passes a creation or a deletion.
func CameOrWent(before, after *Presence) bool { return before == nil || after == nil }

// FirstOrLastInNamespace returns a filter, for one handler, that passes when a
// namespace gets its first object or loses its last. It keeps its own count:
// the cache runs ahead of handlers, where two new objects would each look like
// the other's duplicate.
func FirstOrLastInNamespace() func(before, after *Presence) bool {
	count := map[string]int{}
	return func(before, after *Presence) bool {
		switch {
		case before == nil:
			count[after.Namespace]++
			return count[after.Namespace] == 1
		case after == nil && count[before.Namespace] > 1:
			count[before.Namespace]--
		case after == nil:
			delete(count, before.Namespace)
			return true
		}
		return false
	}
}
