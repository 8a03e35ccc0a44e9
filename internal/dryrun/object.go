package dryrun

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
)

func decode(body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(body)
}

// patch returns live with a patch applied. For an apply, live may be nil.
func patch(live *unstructured.Unstructured, kind types.PatchType, body []byte, options url.Values) (*unstructured.Unstructured, error) {
	if kind == types.ApplyPatchType {
		return apply(live, body, options)
	}
	document, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch kind {
	case types.MergePatchType:
		document, err = jsonpatch.MergePatch(document, body)
	case types.JSONPatchType:
		var steps jsonpatch.Patch
		if steps, err = jsonpatch.DecodePatch(body); err == nil {
			document, err = steps.Apply(document)
		}
	default:
		err = fmt.Errorf("cannot imitate a patch of type %s", kind)
	}
	if err != nil {
		return nil, err
	}
	return decode(document)
}

// apply merges with the server's own code, so that a field that we have dropped shows as removed.
// It has no schema, and so replaces a list whole.
func apply(live *unstructured.Unstructured, body []byte, options url.Values) (*unstructured.Unstructured, error) {
	wanted, err := decode(body)
	if err != nil || live == nil {
		return wanted, err
	}
	kind, scheme := live.GroupVersionKind(), runtime.NewScheme()
	scheme.AddKnownTypeWithName(kind, &unstructured.Unstructured{})
	manager, err := managedfields.NewDefaultCRDFieldManager(managedfields.NewDeducedTypeConverter(),
		scheme, scheme, scheme, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	merged, err := manager.Apply(live.DeepCopy(), wanted, options.Get("fieldManager"), options.Get("force") == "true")
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(merged)
	return &unstructured.Unstructured{Object: content}, err
}

// stamp fills in what the server would. The resourceVersion stays, so that a
// controller which waits for its cache to show a write does not wait for ever.
func stamp(after, live *unstructured.Unstructured, about target) {
	after.SetNamespace(about.namespace)
	if live == nil {
		after.SetName(cmp.Or(after.GetName(), after.GetGenerateName()+"xxxxx"))
		after.SetUID(types.UID(fmt.Sprintf("dry-run-%.8x", sha256.Sum256([]byte(about.path+"/"+after.GetName())))))
		after.SetResourceVersion("1")
		after.SetGeneration(1)
		return
	}
	if status, ok := live.Object["status"]; ok && after.Object["status"] == nil {
		after.Object["status"] = status // an update that leaves it out does not clear it
	}
	after.SetUID(live.GetUID())
	after.SetResourceVersion(live.GetResourceVersion())
	after.SetGeneration(live.GetGeneration())
	if !reflect.DeepEqual(live.Object["spec"], after.Object["spec"]) {
		after.SetGeneration(live.GetGeneration() + 1)
	}
}
