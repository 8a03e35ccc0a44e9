//go:build e2e

package ceph_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

const (
	underRook = `
metadata: {name: ceph, annotations: {bulkhead.dev/manage: "true"}, finalizers: [cephcluster.ceph.rook.io]}
spec: {disruptionManagement: {managePodBudgets: true}}`
	toBulkhead = "spec: {disruptionManagement: {managePodBudgets: false}}"
	toRook     = "spec: {disruptionManagement: {managePodBudgets: true}}"
	store      = "{metadata: {name: s3}, spec: {gateway: {instances: 2}}}"
	rgw        = "rook-ceph-rgw-s3"
	mgrs       = rooklab.MgrBudget
)

// rooksBudgets takes each budget's name, its limit and its selector.
func (s *site) rooksBudgets(budgets ...[3]string) {
	var text strings.Builder
	for _, b := range budgets {
		fmt.Fprintf(&text, "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: %s}, spec: {%s, selector: {matchLabels: {%s}}}}\n",
			b[0], s.Namespace, b[1], b[2])
	}
	cluster.Apply(s.t, text.String())
}

// It is not parallel, and so runs before the tests that are.
func TestARestartWritesNothing(t *testing.T) {
	s, rooks := newSite(t), newSite(t)
	s.sim.Edit(func(c *cephsim.State) { c.Pools[0].Level = "zone" })
	s.Create(t, "CephObjectStore", store)
	rooks.Create(t, "CephCluster", underRook)
	s.deploy()
	s.handOver()
	s.awaitLevel("zone")
	s.AwaitRest(t)
	s.awaitBudget(mons, open)
	s.awaitBudget(rgw, "min 1 CephObjectStore")
	rooks.awaitWarnings("RookManagesBudgets", 1)
	for line := range strings.Lines(controller.Log()) {
		if strings.HasPrefix(line, "E") && strings.Contains(line, "ceph.rook.io") {
			t.Errorf("before Rook's CRDs existed, the controller logged %s", line)
		}
	}

	controller.Kill()
	mark, calls := cluster.Mark(t), len(s.sim.Calls())
	startController()
	lab.Eventually(t, "a survey", func() error {
		if !slices.Contains(s.sim.Calls()[calls:], "osd crush rule dump") {
			return errors.New("none yet")
		}
		return nil
	})
	cluster.NoWrites(t, mark, moment)
}

func TestHandoverInPlaceAndBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.Create(t, "CephObjectStore", store)
	s.rooksBudgets([3]string{mons, "maxUnavailable: 1", "app: rook-ceph-mon"}, [3]string{osds, "maxUnavailable: 1", "app: rook-ceph-osd"},
		[3]string{rgw, "minAvailable: 1", "rgw: s3"})
	before := s.Budgets(t)
	s.Create(t, "CephCluster", underRook)
	s.awaitWarnings("RookManagesBudgets", 1)
	if calls := s.sim.Calls(); s.Site(t).Guard(osds) != nil || len(calls) > 0 {
		t.Fatalf("Bulkhead acts on Rook's cluster; it ran %q", calls)
	}

	s.patchCluster(toBulkhead)
	s.awaitBudget(osds, shut)
	s.awaitBudget(mons, open)
	s.awaitBudget(rgw, "min 1 CephObjectStore")
	s.AwaitRest(t)
	s.drain("a").Wait(t)
	s.awaitNoout("a")

	s.patchCluster(toRook)
	s.awaitNoGuards()
	s.awaitBudget(osds, "max 1 CephCluster")
	s.awaitBudget(mons, "max 1 CephCluster")
	s.awaitBudget(rooklab.MgrGuard, "")
	s.expectRefused("osd=2")
	s.awaitNoout()
	after := s.Budgets(t)
	for name, was := range before {
		if now := after[name]; now == nil || now.UID != was.UID || len(now.Labels) > 0 || now.Annotations[api.RecordAnnotation] != "" {
			t.Errorf("budget %s was replaced, or is still marked as ours: %v", name, now)
		} else if diff := cmp.Diff(was.Spec, now.Spec); diff != "" {
			t.Errorf("budget %s is not as Rook had it:\n%s", name, diff)
		}
	}
}

// The manual's wait names the mgr's guard, which such a cluster never had.
func TestHandbackWithTwoMgrs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.Create(t, "CephCluster", underRook)
	s.rooksBudgets([3]string{mgrs, "maxUnavailable: 1", "app: rook-ceph-mgr"})
	before := s.Budgets(t)[mgrs]
	s.patchCluster("spec: {mgr: {count: 2}}")
	s.patchCluster(toBulkhead)
	s.AwaitRest(t)
	if s.Site(t).Guard(rooklab.MgrGuard) != nil {
		t.Error("the mgrs have a guard")
	}

	s.patchCluster(toRook)
	cluster.Kubectl(t, "-n", s.Namespace, "wait", "--for=delete", "--timeout=1m", "drainguard/"+mons, "drainguard/"+osds, "drainguard/"+rooklab.MgrGuard)
	if s.Site(t).Guard(mons) != nil || s.Site(t).Guard(osds) != nil {
		t.Error("kubectl did not wait for the other guards")
	}
	s.awaitBudget(osds, "max 1 CephCluster")
	if now := s.Budgets(t)[mgrs]; now == nil || now.UID != before.UID || now.Generation != before.Generation {
		t.Errorf("Rook's budget for the mgrs is now %v", now)
	}
}

func TestHandoverInTheMiddleOfADrain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.rooksBudgets([3]string{"rook-ceph-osd-host-b", "maxUnavailable: 0", "topology-location-host: b"},
		[3]string{"rook-ceph-osd-host-c", "maxUnavailable: 0", "topology-location-host: c"}, [3]string{mons, "maxUnavailable: 1", "app: rook-ceph-mon"})
	cluster.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: rook-ceph-pdbstatemap, namespace: %s}
data: {draining-failure-domain: a, set-no-out: "true", a-noout-last-set-at: %q}`, s.Namespace, time.Now().Format(time.RFC3339)))
	s.sim.Edit(func(c *cephsim.State) { c.Noout.Insert("a", "c") })
	cluster.Cordon(t, s.Node("a"))
	lab.Must(t, cluster.Evict(t.Context(), s.pod("osd=0")))

	mark := cluster.Mark(t)
	s.Create(t, "CephCluster", rooklab.HandedOver)
	s.awaitBudget("rook-ceph-osd-host-c", "")
	s.expectRefused("osd=2")
	writes := slices.DeleteFunc(s.Site(t).Written(mark, "poddisruptionbudgets"), func(r lab.Request) bool { return !strings.HasPrefix(r.Name, osds) })
	if writes[0].Verb != "create" || writes[0].Name != osds {
		t.Errorf("a blocker went before its successor came: %q", writes)
	}

	s.drain("a").Wait(t)
	s.awaitNoout("a", "c")
	s.uncordon("a")
	s.awaitNoout("c")
	state, err := cluster.Core.CoreV1().ConfigMaps(s.Namespace).Get(t.Context(), "rook-ceph-pdbstatemap", metav1.GetOptions{})
	lab.Must(t, err)
	if state.Data["draining-failure-domain"] != "" {
		t.Errorf("Rook's state is still %v", state.Data)
	}
}

func TestWithNoOperatorUntilOneAppears(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.Create(t, "CephCluster", "{metadata: {name: ceph}, "+toRook+"}")
	was := s.awaitBudget(osds, shut)
	s.AwaitRest(t)
	s.rooksBudgets([3]string{mgrs, "maxUnavailable: 1", "app: rook-ceph-mgr"})
	s.awaitNoGuards()
	if s.awaitBudget(osds, "max 1 CephCluster").UID != was.UID {
		t.Error("the budget was replaced")
	}
}

func TestWithdrawalLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*site){
		"annotation removed": func(s *site) { s.patchCluster("metadata: {annotations: null}") },
		"cluster deleted":    func(s *site) { cluster.Kubectl(s.t, "-n", s.Namespace, "delete", "cephcluster", "ceph") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := managedSite(t)
			s.Create(t, "CephObjectStore", store)
			s.awaitBudget(rgw, "min 1 CephObjectStore")
			s.drain("a").Wait(t)
			s.awaitNoout("a")
			end(s)
			s.awaitNoGuards()
			for _, name := range []string{mons, osds, rooklab.MgrGuard, rgw} {
				s.awaitBudget(name, "")
			}
			s.awaitNoout()
		})
	}
}

func TestTwoClustersInANamespace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Create(t, "CephCluster", rooklab.HandedOver)
	s.awaitBudget(osds, shut)
	s.Create(t, "CephCluster", "metadata: {name: second}")
	s.awaitWarnings("DuplicateCluster", 2)
	s.awaitBudget(osds, shut)
}

// rook#13926
func TestAnExternalClusterIsMetWithSilence(t *testing.T) {
	t.Parallel()
	s, witness := newSite(t), newSite(t)
	s.Create(t, "CephCluster", `{metadata: {name: ceph, annotations: {bulkhead.dev/manage: "true"}}, spec: {external: {enable: true}}}`)
	s.Create(t, "CephObjectStore", store)
	witness.Create(t, "CephCluster", rooklab.HandedOver)
	witness.awaitBudget(osds, shut)
	if calls, events := s.sim.Calls(), s.Site(t).Events(lab.AnyObject); len(calls)+len(events)+len(s.Budgets(t)) > 0 || s.Site(t).Guard(osds) != nil {
		t.Errorf("calls: %q, Events: %v, budgets: %v", calls, events, s.Budgets(t))
	}
}

func TestServiceBudgets(t *testing.T) {
	t.Parallel()
	const mds = "rook-ceph-mds-fs"
	s := newSite(t)
	s.Create(t, "CephCluster", rooklab.HandedOver)
	s.Create(t, "CephObjectStore", store)
	s.Create(t, "CephFilesystem", "{metadata: {name: fs}, spec: {metadataServer: {activeCount: 2, activeStandby: true}}}")
	for b, want := range map[*metav1.LabelSelector]string{
		s.awaitBudget(rgw, "min 1 CephObjectStore").Spec.Selector: "rgw=s3", s.awaitBudget(mds, "min 2 CephFilesystem").Spec.Selector: "rook_file_system=fs",
	} {
		if got := metav1.FormatLabelSelector(b); got != want {
			t.Errorf("selector = %s, want %s", got, want)
		}
	}
	lab.Must(t, cluster.Core.PolicyV1().PodDisruptionBudgets(s.Namespace).Delete(t.Context(), mds, metav1.DeleteOptions{}))
	s.awaitBudget(mds, "min 2 CephFilesystem")
	s.Patch(t, "CephFilesystem", "fs", "spec: {metadataServer: {activeStandby: false}}")
	s.awaitBudget(mds, "min 1 CephFilesystem")
	// rook#17700
	s.Patch(t, "CephObjectStore", "s3", "spec: {gateway: {instances: 1}}")
	s.awaitBudget(rgw, "")
}

func TestAPersonsEditsSurvive(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Create(t, "CephCluster", rooklab.HandedOver)
	s.awaitBudget(osds, shut)
	s.Patch(t, api.Kind, osds, `spec: {hold: upgrade, excused: ["4"], settleSeconds: 9, memberLabel: wrong, health: {ceph: {overrideUntil: "2030-01-01T00:00:00Z"}}}`)
	s.patchCluster("{metadata: {annotations: {bulkhead.dev/osd-idle: open}}, spec: {disruptionManagement: {osdMaintenanceTimeout: 7, pgHealthyRegex: ^active}}}")
	spec := s.Site(t).WaitGuard(osds, "the cluster's settings", func(g *api.DrainGuard) bool {
		check := g.Spec.Health.Ceph
		return g.Spec.Idle == api.Open && g.Spec.MemberLabel == "osd" && check.MaintenanceTimeoutMinutes == 7 && check.PGHealthyRegex == "^active"
	}).Spec
	if spec.Hold != "upgrade" || !slices.Equal(spec.Excused, []string{"4"}) || spec.SettleSeconds != 9 || spec.Health.Ceph.OverrideUntil == nil {
		t.Errorf("the spec is %+v", spec)
	}
}

func TestAClusterThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for range 6 { // more than --workers
		hung := newSite(t)
		hung.sim.Edit(func(c *cephsim.State) { c.Answers[""] = cephsim.Answer{Hang: true} })
		hung.Create(t, "CephCluster", rooklab.HandedOver)
		hung.awaitBudget(osds, shut)
	}
	managedSite(t).drain("a").Wait(t)
}
