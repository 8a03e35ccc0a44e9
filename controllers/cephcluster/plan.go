package cephcluster

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
)

// view is one namespace. Its guards and budgets are those with Rook's names.
type view struct {
	clusters []*informers.RookCluster
	guards   map[string]*api.DrainGuard
	budgets  map[string]*pdb
	// services lacks the kinds that are not known yet.
	services map[*service][]*informers.RookService
	layout   ceph.Layout
}

// plan is what a namespace needs.
type plan struct {
	mode mode
	// writes stop at the first that fails: a later one may rely on it.
	writes   []write
	warnings []warning
}

// write is a change to a guard or a budget.
type write struct {
	verb   verb
	object metav1.Object
}

type verb string

const (
	put verb = "write"
	// remove takes a guard's budget with it, and orphan does not.
	remove verb = "delete"
	orphan verb = "orphan"
)

func (w write) String() string {
	kind := "guard"
	if _, isBudget := w.object.(*pdb); isBudget {
		kind = "budget"
	}
	return fmt.Sprint(w.verb, " ", kind, " ", w.object.GetName())
}

func (p *plan) add(v verb, object metav1.Object) { p.writes = append(p.writes, write{v, object}) }

func decide(v *view) *plan {
	p := &plan{}
	p.mode, p.warnings = chooseMode(v.clusters, v.budgets)
	switch p.mode {
	case manage, takeOver:
		p.keepGuards(v)
		for _, s := range services {
			if _, known := v.services[s]; known {
				p.keepServiceBudgets(v, s)
			}
		}
	case handBack:
		p.handBack(v)
	case withdraw:
		for _, g := range v.ourGuards() {
			p.add(remove, g)
		}
		for _, b := range sorted(v.budgets) {
			if labelled(b) && !ownedBy(b, api.Kind) {
				p.add(remove, b)
			}
		}
	case standStill:
	}
	return p
}

func sorted[T any](byName map[string]*T) (objects []*T) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects = append(objects, byName[name])
	}
	return objects
}

// ourGuards leaves out those that are going already.
func (v *view) ourGuards() (guards []*api.DrainGuard) {
	for _, name := range guardNames {
		if g := v.guards[name]; g != nil && ownedBy(g, clusterKind) && g.DeletionTimestamp == nil {
			guards = append(guards, g)
		}
	}
	return guards
}

func (p *plan) keepGuards(v *view) {
	b := &blueprint{cluster: v.clusters[0], layout: v.layout, adopt: p.mode == takeOver, mgrBudget: v.budgets[mgrBudget] != nil}
	for _, name := range guardNames {
		now := v.guards[name]
		if now != nil && now.DeletionTimestamp != nil {
			continue
		}
		// With a standby, Rook's own budget keeps one mgr.
		if name == mgrGuard && (b.cluster.StandbyMgr || b.mgrBudget) {
			if now != nil && ownedBy(now, clusterKind) {
				p.add(remove, now)
			}
			continue
		}
		if now != nil && !ownedBy(now, clusterKind) {
			p.warnings = append(p.warnings, warning{reasonGuardExists, fmt.Sprintf(
				"DrainGuard %s was not made for this cluster, and is left as it is. Delete it to have Bulkhead make its own", name)})
			continue
		}
		if name == osdGuard {
			p.replaceBlockers(v)
		}
		g := b.guard(name, now)
		if now == nil || !equality.Semantic.DeepEqual(g.Spec, now.Spec) || !equality.Semantic.DeepEqual(g.ObjectMeta, now.ObjectMeta) {
			p.add(put, g)
		}
	}
	p.warnings = append(p.warnings, b.warnings...)
}

// replaceBlockers has to choose between a gap and an overlap, and keeps the
// overlap to a few requests. A guard's own budget is shut already, since the
// blockers block the guard.
func (p *plan) replaceBlockers(v *view) {
	blockers := slices.DeleteFunc(sorted(v.budgets), func(b *pdb) bool { return !isBlocker(b) })
	if now := v.budgets[osdGuard]; len(blockers) > 0 && (now == nil || !ownedBy(now, api.Kind)) {
		p.add(put, keptBudget(osdGuard, now, appBudget(ceph.OSDApp, 0), clusterKind, &v.clusters[0].ObjectMeta))
	}
	for _, b := range blockers {
		p.add(remove, b)
	}
}

func (p *plan) keepServiceBudgets(v *view, s *service) {
	wanted, exists := map[string]bool{}, map[string]bool{}
	for _, o := range v.services[s] {
		name := s.prefix + o.Name
		exists[name] = true
		if o.MinAvailable < 1 {
			continue
		}
		if len(validation.IsValidLabelValue(o.Name)) > 0 {
			p.warnings = append(p.warnings, warning{
				reasonInvalidSpec, fmt.Sprintf("%s %s gets no budget: its name does not fit in a label", s.kind, o.Name),
			})
			continue
		}
		wanted[name] = true
		now := v.budgets[name]
		if now != nil && ownedBy(now, api.Kind) {
			continue
		}
		spec := policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{s.podLabel: o.Name}},
			MinAvailable: ptr.To(intstr.FromInt32(int32(min(o.MinAvailable, math.MaxInt32)))),
		}
		if b := keptBudget(name, now, spec, s.kind, &o.ObjectMeta); now == nil || !equality.Semantic.DeepEqual(b, now) {
			p.add(put, b)
		}
	}
	for _, b := range sorted(v.budgets) {
		if strings.HasPrefix(b.Name, s.prefix) && !wanted[b.Name] && (labelled(b) || exists[b.Name]) && !ownedBy(b, api.Kind) {
			p.add(remove, b)
		}
	}
}

// keptBudget returns a budget of ours, made from the one in place if there is one.
func keptBudget(name string, now *pdb, spec policyv1.PodDisruptionBudgetSpec, ownerKind string, owner *metav1.ObjectMeta) *pdb {
	b := &pdb{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: owner.Namespace}}
	if now != nil {
		b = now.DeepCopy()
	}
	spec.UnhealthyPodEvictionPolicy = b.Spec.UnhealthyPodEvictionPolicy
	b.Spec = spec
	if !slices.ContainsFunc(b.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }) {
		b.OwnerReferences = controlledBy(ownerKind, owner)
	}
	metav1.SetMetaDataLabel(&b.ObjectMeta, api.CephBudgetLabel, "true")
	return b
}

func appBudget(app string, maxUnavailable int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{Selector: ptr.To(appSelector(app)), MaxUnavailable: ptr.To(intstr.FromInt32(maxUnavailable))}
}
