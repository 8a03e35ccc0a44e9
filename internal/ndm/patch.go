package ndm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Patch is a JSON merge patch that applies only to the version of the object
// that it was made from, so that nothing is ever decided on a stale copy.
type Patch struct {
	of     *Object
	fields map[string]any
}

// Patch begins a change. Any change ends the wait that the object last reported.
func (o *Object) Patch() *Patch {
	p := &Patch{of: o, fields: map[string]any{}}
	return p.set(o.ResourceVersion, "metadata", "resourceVersion").Waiting("")
}

func (p *Patch) set(value any, path ...string) *Patch {
	utilruntime.Must(unstructured.SetNestedField(p.fields, value, path...)) // no path here leads through a value
	return p
}

func (p *Patch) annotate(key, text string) *Patch {
	if text == "" {
		return p.set(nil, "metadata", "annotations", key)
	}
	return p.set(text, "metadata", "annotations", key)
}

func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	utilruntime.Must(err) // only plain data gets here
	return data
}

// Apply sends the patch. An object that has gone is a conflict, like one that has changed.
func (p *Patch) Apply(ctx context.Context, client dynamic.Interface) (*unstructured.Unstructured, error) {
	resource := groupVersion.WithResource(strings.ToLower(p.of.kind) + "s")
	written, err := client.Resource(resource).Namespace(p.of.Namespace).Patch(ctx,
		p.of.Name, types.MergePatchType, encode(p.fields), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		err = apierrors.NewConflict(resource.GroupResource(), p.of.Name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("update the %s %s: %w", p.of.kind, p.of.Name, err)
	}
	return written, nil
}

// Explain notes on the object what it waits for, and emits that as an Event, unless it says so already.
func (o *Object) Explain(ctx context.Context, env *kube.Env, kind event.Type, reason api.Reason, why string) error {
	untold := event.Untold([]string{o.Waiting}, event.Event{About: o.Ref(), Type: kind, Reason: reason, Message: why, Key: why})
	if len(untold) == 0 {
		return nil
	}
	_, err := o.Patch().Waiting(why).Apply(ctx, env.Dynamic)
	if err == nil && why != "" {
		env.Events.Emit(untold...)
	}
	return err
}

// Waiting says what the object waits for.
func (p *Patch) Waiting(text string) *Patch { return p.annotate(waitingAnnotation, text) }

// Finalizer adds or removes one finalizer. NDM can leave it there twice.
func (p *Patch) Finalizer(name string, present bool) *Patch {
	if slices.Contains(p.of.Finalizers, name) == present || present && p.of.Deleting() {
		return p
	}
	finalizers := []any{}
	for _, other := range p.of.Finalizers {
		if other != name {
			finalizers = append(finalizers, other)
		}
	}
	if present {
		finalizers = append(finalizers, name)
	}
	return p.set(finalizers, "metadata", "finalizers")
}

// ClaimedBy gives a device to a claim.
func (p *Patch) ClaimedBy(claim *Claim) *Patch {
	ref := claim.Ref()
	return p.Finalizer(DeviceFinalizer, true).set(string(Claimed), "status", "claimState").set(map[string]any{
		"apiVersion": ref.APIVersion, "kind": ref.Kind, "namespace": ref.Namespace, "name": ref.Name,
		"uid": string(ref.UID), "resourceVersion": ref.ResourceVersion,
	}, "spec", "claimRef")
}

// Released takes a device from its claim.
func (p *Patch) Released() *Patch {
	return p.Finalizer(DeviceFinalizer, true).set(string(Released), "status", "claimState").set(nil, "spec", "claimRef")
}

// Wiped makes a device free. What the daemon froze in its spec at claim time is
// gone with the wipe, unless that kept a mounted file system.
func (p *Patch) Wiped(d *Device) *Patch {
	if d.MountPoint == "" && d.FSType != "" {
		p.set(nil, "spec", "filesystem", "fsType")
	}
	if d.MountPoint == "" && d.Partitioned {
		p.set("No", "spec", "partitioned")
	}
	return p.Finalizer(DeviceFinalizer, false).Wipe(nil).set(string(Unclaimed), "status", "claimState").set(nil, "spec", "claimRef")
}

// Wipe stores a device's record; nil removes it.
func (p *Patch) Wipe(record *Wipe) *Patch {
	if record == nil {
		return p.annotate(wipeAnnotation, "")
	}
	return p.annotate(wipeAnnotation, string(encode(record)))
}

// Pending leaves a claim with no device, and so with nothing to finalize.
func (p *Patch) Pending() *Patch {
	return p.Finalizer(ClaimFinalizer, false).annotate(bindingAnnotation, "").set(string(Pending), "status", "phase")
}

// Binding notes on a claim which device it is about to take.
func (p *Patch) Binding(device string) *Patch {
	return p.Finalizer(ClaimFinalizer, true).annotate(bindingAnnotation, string(encode(binding{RecordVersion, device})))
}

// BoundTo finishes a claim's binding.
func (p *Patch) BoundTo(device string) *Patch {
	return p.Finalizer(ClaimFinalizer, true).annotate(bindingAnnotation, "").
		set(device, "spec", "blockDeviceName").set(string(Bound), "status", "phase")
}
