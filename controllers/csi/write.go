package csi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/diff"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
)

// appliedAnnotation holds a digest of the last apply, which shows when a field is no longer wanted.
const appliedAnnotation = api.Group + "/applied"

// noSuchVersion makes an apply create only: the server ignores a resourceVersion
// on creation, and answers 409 if someone else has just taken the name.
const noSuchVersion = "1"

type writeError struct {
	object object
	cause  error
}

func (e *writeError) Error() string {
	return fmt.Sprintf("write %s %s: %v", e.object.kind, e.object.name, e.cause)
}
func (e *writeError) Unwrap() error { return e.cause }

func digest(value any) string {
	text, err := json.Marshal(value)
	utilruntime.Must(err) // it came from JSON
	sum := sha256.Sum256(text)
	return fmt.Sprintf("v1:%x", sum[:8])
}

func (c *Controller) client(o *object) dynamic.ResourceInterface {
	return c.env.Dynamic.Resource(o.resource).Namespace(o.namespace)
}

// apply brings o in step with content, and o.live up to date. Every write
// carries the resourceVersion at which the object was seen to be ours.
func (c *Controller) apply(ctx context.Context, o *object, content any, annotations map[string]string) (wrote bool, err error) {
	if o.hasOurFields() && o.annotation(appliedAnnotation) == "" && !o.live.Created() {
		// Someone has replaced the annotations, so this is a new handover.
		if err := c.handBack(ctx, o); err != nil {
			return false, err
		}
	}
	body := o.body(content)
	marks := map[string]string{appliedAnnotation: digest(body)}
	maps.Copy(marks, annotations)
	if o.live == nil || o.live.Created() {
		marks[informers.CSICreatedAnnotation] = o.name
	}

	want := &unstructured.Unstructured{Object: maps.Clone(body)}
	want.SetGroupVersionKind(o.resource.GroupVersion().WithKind(o.kind))
	want.SetName(o.name)
	want.SetAnnotations(marks)
	want.SetResourceVersion(noSuchVersion)
	var before fields
	if o.live == nil {
		c.made.Store(o.name, true)
	} else {
		before = o.live.Body
		ours := owned(o.live)
		if hasAll(o.live.Annotations, marks) && holds(ours, body, before) {
			return false, nil
		}
		shared := slices.ContainsFunc(o.live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !isOurs(entry) })
		if patch := dropped(ours, body, before); shared && len(patch) > 0 {
			if err := c.patch(ctx, o, patch); err != nil {
				return false, err
			}
		}
		want.SetUID(o.live.UID)
		want.SetResourceVersion(o.live.ResourceVersion)
	}

	result, err := c.client(o).Apply(ctx, o.name, want, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err != nil {
		return false, &writeError{*o, err}
	}
	o.live = informers.TrimCSIObject(result)
	log := klog.FromContext(ctx).WithValues("kind", o.kind, "object", klog.KObj(result))
	if before == nil {
		log.Info("Created")
	} else {
		log.Info("Updated", "diff", diff.Diff(before, o.live.Body))
	}
	return true, nil
}

func hasAll(have, want map[string]string) bool {
	for name, value := range want {
		if have[name] != value {
			return false
		}
	}
	return true
}

func (c *Controller) patch(ctx context.Context, o *object, patch fields) error {
	utilruntime.Must(unstructured.SetNestedField(patch, o.live.ResourceVersion, "metadata", "resourceVersion"))
	text, err := json.Marshal(patch)
	utilruntime.Must(err) // it came from JSON
	result, err := c.client(o).Patch(ctx, o.name, types.MergePatchType, text, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return &writeError{*o, err}
	}
	o.live = informers.TrimCSIObject(result)
	return nil
}

func (c *Controller) remove(ctx context.Context, o object) error {
	err := c.client(&o).Delete(ctx, o.name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.live.UID, ResourceVersion: &o.live.ResourceVersion},
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return &writeError{o, err}
	}
	klog.FromContext(ctx).Info("Deleted", "kind", o.kind, "object", klog.KObj(o.live))
	c.env.Events.Normal(o.reference(), reasonDeleted, "no key, CephCluster or PersistentVolume needs it")
	return nil
}
