package csi

import (
	"fmt"
	"maps"
	"slices"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/csispec"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/keys"
	"bulkhead.dev/bulkhead/internal/keys/live"
)

// snapshot is everything that a plan depends on.
type snapshot struct {
	namespace           string
	settings            *csispec.Settings
	given               []string // the keys that are set
	accounts            []string // the ServiceAccounts in the namespace
	hasCluster, oneNode bool
	inUse               func(driver string) bool
	drivers             []*informers.CSIObject
	defaults, imageSet  *informers.CSIObject
}

func (s *snapshot) shared() (imageSet, defaults object) {
	return object{imageSetType, s.namespace, csispec.ImageSetName, s.imageSet},
		object{operatorConfigType, s.namespace, csispec.OperatorConfigName, s.defaults}
}

// plan says which objects should follow the keys, and which should go.
type plan struct {
	imageSet         bool
	defaults         *target // nil if it is not written
	drivers          []target
	remove, handBack []object
	warnings         []event.Event
}

// target is a Driver or the OperatorConfig, with what is to be applied to it.
type target struct {
	object
	flavor   csispec.Kind // empty for the OperatorConfig
	followed csispec.Followed
	want     csispec.Spec
}

func decide(s *snapshot) plan {
	var p plan
	// Someone else's Driver takes its defaults and images from our objects too.
	anyWanted, anyKept := false, slices.ContainsFunc(s.drivers, func(d *informers.CSIObject) bool { return s.inUse(d.Name) })
	for _, o := range s.candidates() {
		kind, _ := csispec.KindOf(o.name)
		named := s.hasCluster && o.name == s.settings.DriverName(kind, s.namespace)
		switch {
		case named && s.wants(o, kind):
			anyWanted = true
			if o.live == nil && !s.creates(kind) {
				continue
			}
		case o.live == nil || o.terminating():
			continue
		case !o.managed():
			// Its key is off, in vain, or it stands in for the Driver that the keys name.
			if named || s.hasCluster && !s.creates(kind) {
				p.claim(o)
			}
			continue
		case !o.removable() && !named:
			// Of a Driver that was handed over, only its own key can ask for the removal.
			anyKept = true
		case s.inUse(o.name):
			p.warn(o, reasonDriverInUse, "%s, but it is kept while a PersistentVolume uses it; it goes with the last one", s.whyUnwanted(named))
		default:
			p.remove = append(p.remove, o)
			continue
		}
		if p.claim(o) {
			d := p.aim(s, o, kind, s.settings.Driver(kind, s.oneNode, o.spec()))
			p.chooseAccounts(s, &d)
			p.drivers = append(p.drivers, d)
		}
	}

	follows := func(o object) bool {
		switch {
		case o.live == nil:
			// With no Driver of ours, new defaults would only change someone else's pods.
			return len(p.drivers) > 0
		case anyWanted:
			return p.claim(o)
		case !anyKept && o.removable() && !o.terminating():
			p.remove = append(p.remove, o)
			return false
		}
		return o.managed() && p.claim(o)
	}
	imageSet, defaults := s.shared()
	if follows(defaults) {
		p.defaults = new(p.aim(s, defaults, "", s.settings.Defaults(s.oneNode)))
	}
	p.imageSet = follows(imageSet)
	p.handBack = slices.DeleteFunc(append(s.candidates(), defaults, imageSet), func(o object) bool {
		return o.managed() || !o.hasOurFields()
	})
	return p
}

// aim narrows a whole spec to the keys that o follows.
func (p *plan) aim(s *snapshot, o object, kind csispec.Kind, whole csispec.Spec) target {
	_, defaults := s.shared()
	followed := s.followed(o)
	want, notes := followed.Narrow(whole, kind, csispec.Inputs{Driver: o.spec(), Defaults: defaults.spec()})
	for _, note := range notes {
		p.warn(o, keys.Ineffective, "%s", note)
	}
	return target{o, kind, followed, want}
}

// candidates are the Drivers that the keys name, and those of the same kinds that exist.
func (s *snapshot) candidates() []object {
	byName := map[string]*informers.CSIObject{}
	for _, kind := range csispec.Kinds {
		byName[s.settings.DriverName(kind, s.namespace)] = nil
	}
	for _, existing := range s.drivers {
		if _, known := csispec.KindOf(existing.Name); known {
			byName[existing.Name] = existing
		}
	}
	var objects []object
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects = append(objects, object{driverType, s.namespace, name, byName[name]})
	}
	return objects
}

func (s *snapshot) whyUnwanted(named bool) string {
	switch {
	case named:
		return "this Driver is switched off"
	case s.hasCluster:
		return "the Drivers' name prefix has changed"
	}
	return "no CephCluster is left for this Driver"
}

// claim tells whether o may be written, and warns if it is someone else's.
func (p *plan) claim(o object) bool {
	if o.live != nil && !o.managed() {
		p.warn(o, reasonNotManaged, "left alone, so the keys of %s do not reach it; "+
			"to hand it over: kubectl -n %s annotate --overwrite %s %s %s=true",
			configName, o.namespace, o.resource.GroupResource(), o.name, api.ManageAnnotation)
		return false
	}
	if _, readable := o.remembered(); !readable {
		p.warn(o, reasonNotManaged, "left alone: this release cannot read its annotation %s; upgrade Bulkhead, or set it to %q",
			keysAnnotation, keysVersion)
		return false
	}
	return !o.terminating()
}

func (p *plan) warn(o object, reason api.Reason, format string, args ...any) {
	p.warnings = append(p.warnings, live.Warning(o.reference(), reason, fmt.Sprintf(format, args...)))
}
