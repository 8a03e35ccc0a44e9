package csi

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/informers"
)

// fieldManager owns the fields that the keys map to.
const fieldManager = "bulkhead-csi"

// fields is a JSON object.
type fields = map[string]any

// fieldSet is the server's record of which paths a manager owns: "f:name" for each field.
type fieldSet map[string]fieldSet

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// owned returns the paths of our last apply that nobody has taken since.
func owned(o *informers.CSIObject) fieldSet {
	var set fieldSet
	if i := slices.IndexFunc(o.ManagedFields, isOurs); i >= 0 {
		// The server wrote it. If it could not be read, owning nothing costs one apply.
		text, _ := json.Marshal(o.ManagedFields[i].FieldsV1)
		_ = json.Unmarshal(text, &set)
	}
	return set
}

// holds tells whether live still has every wanted field as we applied it.
// Values alone cannot tell: in a list, what the CRD defaults looks just like
// what a person adds. But an edit takes the list away from its owner.
func holds(ours fieldSet, want, live fields) bool {
	for name, value := range want {
		below, owns := ours["f:"+name]
		if !owns || !contains(live[name], value) {
			return false
		}
		inner, isObject := value.(fields)
		liveInner, _ := live[name].(fields)
		if isObject && len(below) > 0 && !holds(below, inner, liveInner) {
			return false
		}
	}
	return true
}

func contains(live, want any) bool {
	switch want := want.(type) {
	case fields:
		object, ok := live.(fields)
		for name, value := range want {
			ok = ok && contains(object[name], value)
		}
		return ok
	case []any:
		list, ok := live.([]any)
		return ok && slices.EqualFunc(list, want, contains)
	}
	return live == want
}

// frames stay when their last field goes: a Driver inherits more without a plugin than with an empty one.
var frames = []string{"spec", "nodePlugin", "controllerPlugin"}

// dropped returns a merge patch that removes what we applied and no longer
// want. An apply leaves such a field in place if Rook or Helm once wrote the
// same value, and a removed key would then stay in effect.
func dropped(ours fieldSet, want, live fields) fields {
	patch := fields{}
	for name, value := range live {
		below, owns := ours["f:"+name]
		if !owns {
			continue
		}
		liveInner, isObject := value.(fields)
		stays := isObject && slices.Contains(frames, name)
		if _, wanted := want[name]; !wanted && !stays && below.covers(value) {
			patch[name] = nil
			continue
		}
		wantInner, _ := want[name].(fields)
		if inner := dropped(below, wantInner, liveInner); len(inner) > 0 {
			patch[name] = inner
		}
	}
	return patch
}

// covers tells whether no part of value is someone else's alone.
func (set fieldSet) covers(value any) bool {
	if len(set) == 0 {
		return true
	}
	object, _ := value.(fields)
	for name, inner := range object {
		if below, owns := set["f:"+name]; !owns || !below.covers(inner) {
			return false
		}
	}
	return true
}
