package csi

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/csispec"
)

// keysAnnotation lists, after keysVersion, the keys that have been set since a
// handover. An object that Bulkhead has written without it follows all keys.
const (
	keysAnnotation = api.Group + "/keys"
	keysVersion    = "v1:"
)

// remembered returns the keys that o followed when it was last written.
func (o object) remembered() (_ csispec.Followed, readable bool) {
	text := o.annotation(keysAnnotation)
	if text == "" {
		return csispec.Followed{All: o.removable() || o.managed() && o.annotation(appliedAnnotation) != ""}, true
	}
	list, readable := strings.CutPrefix(text, keysVersion)
	return csispec.Followed{Keys: strings.FieldsFunc(list, func(r rune) bool { return r == ',' })}, readable
}

// marks are the annotations that remembered reads.
func (t target) marks() map[string]string {
	if t.followed.All {
		return map[string]string{}
	}
	return map[string]string{keysAnnotation: keysVersion + strings.Join(t.followed.Keys, ",")}
}

// followed returns the keys that are to reach o.
func (s *snapshot) followed(o object) csispec.Followed {
	before, _ := o.remembered()
	if o.live == nil {
		before.All = !s.hasSettingsOfOthers(o)
	}
	return s.settings.Follow(before, s.given, s.oneNode, o.spec())
}

// hasSettingsOfOthers tells whether the keys' defaults, in a new object, would override someone's choices.
func (s *snapshot) hasSettingsOfOthers(o object) bool {
	othersDrivers := slices.ContainsFunc(s.drivers, func(d *informers.CSIObject) bool { return !d.Created() })
	if o.kind == operatorConfigType.kind {
		return othersDrivers
	}
	_, defaults := s.shared()
	return defaults.live != nil && !defaults.live.Created() && (othersDrivers || defaults.managed())
}

// wants tells whether the keys leave the Driver that they name switched on.
func (s *snapshot) wants(o object, kind csispec.Kind) bool {
	if o.live == nil || s.followed(o).Has(csispec.EnableKey(kind)) {
		return s.settings.Enabled(kind)
	}
	return !s.settings.Disabled
}

// creates tells whether a missing Driver is made. Where someone else has chosen
// the Drivers and their names, a default is not enough: a key must ask for it.
func (s *snapshot) creates(kind csispec.Kind) bool {
	var others []object
	key := csispec.EnableKey(kind)
	for _, d := range s.drivers {
		its, known := csispec.KindOf("." + d.Name) // a name need not have a prefix
		if its == kind && d.Created() {
			return true
		}
		if its == kind {
			key = csispec.PrefixKey
		}
		if known && !d.Created() {
			others = append(others, object{driverType, s.namespace, d.Name, d})
		}
	}
	return len(others) == 0 || slices.ContainsFunc(others, func(o object) bool { return s.followed(o).Has(key) })
}

// hiddenBy pairs each block with a field of the OperatorConfig that the
// operator hands down only to a Driver that does not have the block at all.
var hiddenBy = []struct{ block, field string }{
	{"log", "log"},
	{"nodePlugin", "nodePlugin.topology"},
	{"nodePlugin.affinity", "nodePlugin.affinity"},
	{"nodePlugin.updateStrategy", "nodePlugin.updateStrategy"},
	{"controllerPlugin", "controllerPlugin.hostNetwork"},
	{"controllerPlugin", "controllerPlugin.deploymentStrategy"},
	{"controllerPlugin.affinity", "controllerPlugin.affinity"},
}

// hiddenDefaults returns a merge patch that copies into a Driver what it
// inherits now, and would no longer once the keys are written.
func (t target) hiddenDefaults(defaults object) fields {
	patch := fields{}
	if t.live == nil || t.followed.All {
		return patch
	}
	body := t.body(t.want)
	for _, h := range hiddenBy {
		inherited := defaults.liveValue(h.field)
		if inherited != nil && t.liveValue(h.block) == nil && t.lookUp(body, h.block) != nil {
			utilruntime.Must(unstructured.SetNestedField(patch, inherited, t.pathTo(h.field)...))
		}
	}
	return patch
}

func (o object) hasOurFields() bool {
	return o.live != nil && slices.ContainsFunc(o.live.ManagedFields, isOurs)
}

// handBack forgets the keys that o followed, and changes no value. Our fields
// pass to a manager that never writes: the apply of a later handover would
// remove those that are still ours, and could remove those that are nobody's.
func (c *Controller) handBack(ctx context.Context, o *object) error {
	managers := slices.Clone(o.live.ManagedFields)
	ours := &managers[slices.IndexFunc(managers, isOurs)]
	ours.Manager = fieldManager + "-until-" + o.live.ResourceVersion
	ours.Operation = metav1.ManagedFieldsOperationUpdate
	annotations := fields{keysAnnotation: keysVersion, appliedAnnotation: nil, accountsAnnotation: nil, nodeImagesAnnotation: nil}
	if err := c.patch(ctx, o, fields{"metadata": fields{"managedFields": managers, "annotations": annotations}}); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Handed back", "kind", o.kind, "object", klog.KObj(o.live))
	return nil
}
