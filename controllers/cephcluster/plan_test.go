package cephcluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
)

type terms = informers.RookTerms

var (
	annotated = terms{Manage: "true", Operated: true, Mons: 3}
	stores    = services[1]

	writeGuards = []string{"write guard " + monGuard, "write guard " + osdGuard, "write guard " + mgrGuard}
)

func newView(clusters ...terms) *view {
	v := &view{guards: map[string]*api.DrainGuard{}, budgets: map[string]*pdb{}, services: map[*service][]*informers.RookService{}}
	for _, t := range clusters {
		v.clusters = append(v.clusters, &informers.RookCluster{ObjectMeta: metav1.ObjectMeta{Name: "ceph", UID: "1"}, RookTerms: t})
	}
	return v
}

func (v *view) addBudget(name string, selects map[string]string) *pdb {
	b := &pdb{ObjectMeta: metav1.ObjectMeta{Name: name}}
	b.Spec.Selector, v.budgets[name] = &metav1.LabelSelector{MatchLabels: selects}, b
	return b
}

func (v *view) setStore(name string, minAvailable int64) {
	v.services[stores] = []*informers.RookService{{ObjectMeta: metav1.ObjectMeta{Name: name}, MinAvailable: minAvailable}}
}

// settle carries a plan out, and returns its writes and then the reasons of its warnings.
func (v *view) settle(t *testing.T) (steps []string) {
	t.Helper()
	p := decide(v)
	for _, w := range p.writes {
		steps = append(steps, w.String())
		switch object := w.object.(type) {
		case *pdb:
			if v.budgets[object.Name] = object; w.verb != put {
				delete(v.budgets, object.Name)
			}
		case *api.DrainGuard:
			if v.guards[object.Name] = object; w.verb != put {
				delete(v.guards, object.Name)
			}
		}
	}
	for _, w := range p.warnings {
		steps = append(steps, string(w.reason))
	}
	if again := decide(v).writes; len(again) > 0 {
		t.Errorf("a second sync would %s", again)
	}
	return steps
}

func (v *view) expect(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, v.settle(t), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
}

func TestHandoverTable(t *testing.T) {
	withdraws := []string{"delete guard " + monGuard, "delete guard " + osdGuard, "delete guard " + mgrGuard, "delete budget rook-ceph-rgw-s3"}
	handsBack := []string{"orphan guard " + monGuard, "orphan guard " + osdGuard, "delete guard " + mgrGuard, "write budget rook-ceph-rgw-s3"}
	manages := slices.Concat(writeGuards, []string{"write budget rook-ceph-rgw-s3"})
	for name, c := range map[string]struct {
		clusters    []terms
		rooksBudget string
		// fresh is for a namespace with nothing of ours, and managed for one that was handed over.
		fresh, managed []string
	}{
		"annotated":          {clusters: []terms{annotated}, fresh: manages},
		"annotated as typed": {clusters: []terms{{Manage: " True\r\n", Mons: 3}}, fresh: manages},
		"Rook's":             {clusters: []terms{{RookBudgets: true, Operated: true}}, managed: handsBack},
		"Rook's, annotated": {
			clusters: []terms{{Manage: "true", RookBudgets: true, Operated: true}},
			fresh:    []string{"RookManagesBudgets"}, managed: append(slices.Clone(handsBack), "RookManagesBudgets"),
		},
		"no operator":            {clusters: []terms{{RookBudgets: true, Mons: 3}}, fresh: manages, managed: writeGuards},
		"an operator's budget":   {clusters: []terms{{RookBudgets: true}}, rooksBudget: mgrBudget, managed: handsBack},
		"someone else's budget":  {clusters: []terms{{RookBudgets: true, Mons: 3}}, rooksBudget: "rook-ceph-tools", fresh: manages, managed: writeGuards},
		"neither":                {clusters: []terms{{Operated: true}}, rooksBudget: mgrBudget, managed: withdraws},
		"annotated false":        {clusters: []terms{{Manage: "False"}}, managed: withdraws},
		"being deleted":          {clusters: []terms{{Manage: "true", Deleting: true}}, managed: withdraws},
		"gone":                   {managed: withdraws},
		"external":               {clusters: []terms{{Manage: "true", RookBudgets: true, External: true}}, managed: withdraws},
		"two":                    {clusters: []terms{annotated, {}}, fresh: []string{"DuplicateCluster"}, managed: []string{"DuplicateCluster"}},
		"an annotation mistyped": {clusters: []terms{{Manage: "yes"}}, fresh: []string{"InvalidAnnotation"}, managed: []string{"InvalidAnnotation"}},
		"a spec unreadable":      {clusters: []terms{{Fault: "bad"}}, fresh: []string{"InvalidSpec"}, managed: []string{"InvalidSpec"}},
	} {
		t.Run(name, func(t *testing.T) {
			fresh, managed := newView(), newView(annotated)
			fresh.setStore("s3", 1)
			managed.setStore("s3", 1)
			managed.settle(t)
			for v, want := range map[*view][]string{fresh: c.fresh, managed: c.managed} {
				if v.clusters = newView(c.clusters...).clusters; c.rooksBudget != "" {
					v.addBudget(c.rooksBudget, nil)
				}
				v.expect(t, want...)
			}
		})
	}
}

func TestBlockersGoOnlyBehindAShutBudget(t *testing.T) {
	v := newView(annotated)
	v.addBudget("rook-ceph-osd-host-b", map[string]string{"topology-location-host": "b"})
	v.addBudget("rook-ceph-osd-prepare", map[string]string{"app": "rook-ceph-osd-prepare"})
	v.expect(t, writeGuards[0], "write budget "+osdGuard, "delete budget rook-ceph-osd-host-b", writeGuards[1], writeGuards[2])
	if spec := v.budgets[osdGuard].Spec; spec.MaxUnavailable.String() != "0" || metav1.FormatLabelSelector(spec.Selector) != "app=rook-ceph-osd" {
		t.Errorf("the budget is %v", spec)
	}
}

func TestAPersonsGuardIsLeftAlone(t *testing.T) {
	v := newView(annotated)
	v.guards[osdGuard] = &api.DrainGuard{}
	v.addBudget("rook-ceph-osd-host-b", map[string]string{"topology-location-host": "b"})
	v.expect(t, writeGuards[0], writeGuards[2], "GuardExists")
	v.clusters = nil
	v.expect(t, "delete guard "+monGuard, "delete guard "+mgrGuard)
}

func TestAGuardWithNoMembersLeavesRookNoBudget(t *testing.T) {
	v := newView(terms{RookBudgets: true, Mons: 3})
	v.settle(t)
	v.guards[monGuard].Status, v.guards[osdGuard].Status = api.Status{Phase: api.Idle, Members: 1}, api.Status{Phase: api.Idle}
	v.clusters[0].Operated = true
	v.expect(t, "orphan guard "+monGuard, "delete guard "+osdGuard, "delete guard "+mgrGuard)
}

func TestMonQuorumSize(t *testing.T) {
	for name, c := range map[string]struct {
		spec    int
		monmaps []string
		want    int32
	}{
		"three":                  {3, []string{"a b c"}, 0},
		"one, before any answer": {1, []string{""}, 1},
		"two":                    {2, []string{"a b"}, 2},
		"scaling down":           {1, []string{"", "a b c"}, 0},
		"a restart meanwhile":    {1, []string{"a b c", ""}, 0},
		"scaled down":            {1, []string{"a b c", "a"}, 1},
		"a mon lost":             {3, []string{"a b"}, 0},
	} {
		v := newView(terms{Manage: "true", Mons: c.spec})
		for _, monmap := range c.monmaps {
			v.layout.Mons = strings.Fields(monmap)
			v.settle(t)
		}
		if got := v.guards[monGuard].Spec.Quorum.Size; got != c.want {
			t.Errorf("%s: size = %d, want %d", name, got, c.want)
		}
	}
}

func TestTheLevelOutlastsARestart(t *testing.T) {
	v := newView(annotated)
	for _, step := range []struct{ surveyed, want string }{{"", "host"}, {"zone", "zone"}, {"", "zone"}, {"rack", "rack"}} {
		v.layout = ceph.Layout{Level: step.surveyed}
		v.settle(t)
		if got := v.guards[osdGuard].Spec.FailureDomain.PodLabel; got != "topology-location-"+step.want {
			t.Errorf("after the answer %q the label is %s, want %s", step.surveyed, got, step.want)
		}
	}
}

func TestPostures(t *testing.T) {
	v := newView(annotated)
	for _, step := range []struct {
		monIdle, osdIdle string
		mon, osd         api.Posture
		warns            bool
	}{
		{"", "", api.Open, api.Closed, false},
		{" closed\r\n", "OPEN", api.Closed, api.Open, false},
		{"shut", "Open", api.Closed, api.Open, true},
		{"", "", api.Open, api.Closed, false},
	} {
		v.clusters[0].MonIdle, v.clusters[0].OSDIdle = step.monIdle, step.osdIdle
		v.settle(t)
		mon, osd, warns := v.guards[monGuard].Spec.Idle, v.guards[osdGuard].Spec.Idle, len(decide(v).warnings) > 0
		if mon != step.mon || osd != step.osd || warns != step.warns {
			t.Errorf("got %s, %s, warns = %t; want %+v", mon, osd, warns, step)
		}
	}
}

func TestValuesPastALimitStillGiveAGuard(t *testing.T) {
	v := newView(terms{Manage: "true", MaintenanceMinutes: 1 << 40, PGHealthyRegex: strings.Repeat("x", api.MaxText+1)})
	v.setStore(strings.Repeat("s", 64), 1)
	v.expect(t, writeGuards[0], writeGuards[1], writeGuards[2], "InvalidSpec", "InvalidSpec")
	if check := v.guards[osdGuard].Spec.Health.Ceph; check.PGHealthyRegex != "" || check.MaintenanceTimeoutMinutes <= 0 {
		t.Errorf("the check is %+v", check)
	}
}

func TestServiceBudgets(t *testing.T) {
	v := newView(annotated)
	v.addBudget("rook-ceph-rgw-s3", nil)
	v.addBudget("rook-ceph-rgw-someones", nil)
	v.setStore("s3", 0)
	v.expect(t, writeGuards[0], writeGuards[1], writeGuards[2], "delete budget rook-ceph-rgw-s3")
	v.setStore("s3", 2)
	v.expect(t, "write budget rook-ceph-rgw-s3")
	delete(v.services, stores) // as before the cache has filled
	v.expect(t)
	v.services[stores] = nil
	v.expect(t, "delete budget rook-ceph-rgw-s3")
}

func TestOnlyASingleMgrGetsAGuard(t *testing.T) {
	v := newView(annotated)
	v.expect(t, writeGuards...)
	if spec := v.guards[mgrGuard].Spec; !spec.LeaveLast || metav1.FormatLabelSelector(&spec.Selector) != "app=rook-ceph-mgr" {
		t.Errorf("the guard is %+v", spec)
	}
	v.clusters[0].StandbyMgr = true
	v.expect(t, "delete guard "+mgrGuard)
	v.addBudget(mgrBudget, nil)
	v.clusters[0].StandbyMgr = false
	v.expect(t, "write guard "+monGuard)
	if idle := v.guards[monGuard].Spec.Idle; idle != api.Closed {
		t.Errorf("beside the mgrs' budget, the mons' guard is %s", idle)
	}
	delete(v.budgets, mgrBudget)
	v.expect(t, "write guard "+monGuard, "write guard "+mgrGuard)
}

func TestPortableOSDsLeaveByNodeOnlyWhereTheLevelIsHost(t *testing.T) {
	v := newView(terms{Manage: "true", Mons: 3, Portable: true})
	byNode, byZone := api.FailureDomain{TopologyKey: "kubernetes.io/hostname"}, api.FailureDomain{PodLabel: "topology-location-zone"}
	for _, step := range []struct {
		surveyed string
		want     api.FailureDomain
	}{{"", byNode}, {"zone", byZone}, {"", byZone}, {"host", byNode}, {"", byNode}} {
		v.layout = ceph.Layout{Level: step.surveyed}
		v.settle(t)
		if got := *v.guards[osdGuard].Spec.FailureDomain; got != step.want {
			t.Errorf("after the answer %q the domain is %+v, want %+v", step.surveyed, got, step.want)
		}
	}
}

func TestHandingBackKeepsASpecThatRookHasWritten(t *testing.T) {
	v := newView(terms{RookBudgets: true, Operated: true})
	rooks := v.addBudget(monGuard, map[string]string{"app": ceph.MonApp})
	rooks.Spec, rooks.Annotations = appBudget(ceph.MonApp, 2), map[string]string{api.RecordAnnotation: "of another spec"}
	v.expect(t, "write budget "+monGuard)
	if b := v.budgets[monGuard]; b.Spec.MaxUnavailable.String() != "2" || recorded(b) {
		t.Errorf("the budget is %v", b)
	}
}

func TestAServiceBudgetKeepsRooksOwnerReference(t *testing.T) {
	v := newView(annotated)
	v.setStore("s3", 1)
	v.services[stores][0].UID = "store"
	rooks := []metav1.OwnerReference{{Kind: "CephObjectStore", UID: "store", BlockOwnerDeletion: new(bool)}}
	v.addBudget("rook-ceph-rgw-s3", nil).OwnerReferences = rooks
	v.settle(t)
	if diff := cmp.Diff(rooks, v.budgets["rook-ceph-rgw-s3"].OwnerReferences); diff != "" {
		t.Error(diff)
	}
}
