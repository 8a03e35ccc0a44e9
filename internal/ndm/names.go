// Package ndm holds the parts of node-disk-manager's two resources that Bulkhead
// reads, and the patches by which it writes them.
package ndm

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "openebs.io", Version: "v1alpha1"}

// The resources. Neither has a status subresource.
var (
	Devices = groupVersion.WithResource("blockdevices")
	Claims  = groupVersion.WithResource("blockdeviceclaims")
)

// NDM's names.
const (
	DeviceFinalizer = "openebs.io/bd-protection"
	ClaimFinalizer  = "openebs.io/bdc-protection"
	// TagLabel keeps a device for the claims that ask for it.
	TagLabel = "openebs.io/block-device-tag"
	// JobLabel names the device of a cleanup Job.
	JobLabel = "blockdevice"

	reconcileAnnotation  = "openebs.io/reconcile"
	uuidSchemeAnnotation = "internal.openebs.io/uuid-scheme"
)

// Bulkhead's annotations.
const (
	// ModeAnnotation on a device overrides the wipe mode of the settings.
	ModeAnnotation = "bulkhead.dev/wipe-mode"
	// AsIsAnnotation set to "true" on a device offers it, file system and all, to claims that give no mode.
	AsIsAnnotation = "bulkhead.dev/offer-as-is"
	// JobAnnotation marks Bulkhead's Jobs and their pods with the device's whole name.
	JobAnnotation = "bulkhead.dev/device"

	wipeAnnotation    = "bulkhead.dev/wipe"
	bindingAnnotation = "bulkhead.dev/binding"
	waitingAnnotation = "bulkhead.dev/waiting"
)

// WipeErrorPrefix starts the error of `bulkhead wipe`, which is the last thing in a failed pod's log.
const WipeErrorPrefix = "bulkhead wipe: "

// Object is what devices and claims have in common.
type Object struct {
	metav1.ObjectMeta
	kind string
	// HandsOff is set by the annotation openebs.io/reconcile: "false".
	HandsOff bool
	// Waiting is what Bulkhead last said that the object waits for.
	Waiting string
	// Fault says why the object could not be read in full.
	Fault string
}

func readObject(from *unstructured.Unstructured, kind string, fault error) Object {
	annotations := from.GetAnnotations()
	o := Object{
		ObjectMeta: metav1.ObjectMeta{
			Name: from.GetName(), Namespace: from.GetNamespace(), UID: from.GetUID(),
			ResourceVersion: from.GetResourceVersion(), Generation: from.GetGeneration(),
			CreationTimestamp: from.GetCreationTimestamp(), DeletionTimestamp: from.GetDeletionTimestamp(),
			Finalizers: from.GetFinalizers(),
		},
		kind:     kind,
		HandsOff: strings.EqualFold(strings.TrimSpace(annotations[reconcileAnnotation]), "false"),
		Waiting:  annotations[waitingAnnotation],
	}
	if fault != nil {
		o.Fault = fault.Error()
	}
	return o
}

// Deleting tells whether only finalizers keep the object.
func (o *Object) Deleting() bool { return o.DeletionTimestamp != nil }

// Ref refers to the object, in an Event or a claimRef.
func (o *Object) Ref() *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: groupVersion.String(), Kind: o.kind,
		Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion,
	}
}
