//go:build e2e

package ceph_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

func (s *site) hostOf(selector string) string {
	node := s.pod(selector).Spec.NodeName
	return rooklab.Hosts[slices.IndexFunc(rooklab.Hosts, func(host string) bool { return s.Node(host) == node })]
}

func TestDrainsAtOnceKeepTheOnlyMgrUntilItsNodeHasHadItsTurn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.DeployHelpers(t, s.sim.SetRunning)
	s.handOver()
	s.awaitBudget(rooklab.MgrGuard, shut)
	s.awaitBudget(mons, open)
	s.Patch(t, api.Kind, osds, "spec: {hold: until all have asked}")
	s.awaitBudget(mons, shut)

	first := s.hostOf(rooklab.Mgr)
	drains := map[string]*lab.Drain{}
	for _, host := range rooklab.Hosts {
		drains[host] = s.drain(host)
	}
	s.AwaitWaiting(t, rooklab.MgrGuard, first, "on hold")
	s.expectRefused(rooklab.Mgr)
	s.Patch(t, api.Kind, osds, "spec: {hold: null}")
	s.finish(drains)

	s.patchCluster("spec: {mgr: {count: 2}}")
	s.awaitBudget(rooklab.MgrGuard, "")
}

// finish uncordons each host as soon as its drain has ended.
func (s *site) finish(drains map[string]*lab.Drain) {
	s.t.Helper()
	for len(drains) > 0 {
		lab.Eventually(s.t, "the next drain to end", func() error {
			for host, drain := range drains {
				if drain.Finished() {
					drain.Wait(s.t)
					s.uncordon(host)
					delete(drains, host)
					return nil
				}
			}
			return fmt.Errorf("the OSDs' guard says: %s", s.Site(s.t).Guard(osds).Status.Message)
		})
	}
	s.AwaitRest(s.t)
}

func TestDrainsAtOnceFinishBesideRooksBudgetForTwoMgrs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deploy()
	s.DeployHelpers(t, s.sim.SetRunning)
	s.handOver()
	s.awaitBudget(mons, open)
	s.AddStandbyMgr(t, s.sim.SetRunning)
	s.awaitBudget(rooklab.MgrGuard, "")
	s.awaitBudget(mons, shut)

	drains := map[string]*lab.Drain{}
	for _, host := range rooklab.Hosts {
		drains[host] = s.drain(host)
	}
	s.finish(drains)
}

func TestPortableOSDsLeaveTheirNodeTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Deploy(t, s.sim.SetRunning)
	s.sim.Edit(func(c *cephsim.State) {
		for id, osd := range c.OSDs {
			osd.Host = rooklab.Claim(id)
		}
		c.Pools = []cephsim.Pool{{Name: "data", Level: "zone", Size: 3, MinSize: 2}, {Name: ".mgr", Level: "host", Size: 3, MinSize: 2, PGs: 1}}
	})
	s.MakePortable(t)
	cluster.Judge(t, lab.Rule{Namespace: s.Namespace, Selector: "app=rook-ceph-osd", MemberLabel: "osd", TopologyKey: corev1.LabelHostname})
	s.Create(t, "CephCluster", rooklab.HandedOver)
	s.patchCluster(rooklab.PortableSpec)
	s.Site(t).WaitGuard(osds, "the node as the domain", func(g *api.DrainGuard) bool { return g.Spec.FailureDomain.TopologyKey != "" })
	s.AwaitRest(t)

	s.drain("b").Wait(t)
	s.awaitNoout("osd.2", "osd.3")
	s.uncordon("b")

	// The one PG of .mgr lies on the OSDs 0, 1 and 2.
	drain := s.drain("a")
	s.expectWaiting(drain, osds, "a", "pool .mgr keeps several of their copies there")
	s.sim.Edit(func(c *cephsim.State) { c.Pools[1].Level = "zone" })
	drain.Wait(t)
}

func TestNoTurnBeginsWhileRookUpdates(t *testing.T) {
	t.Parallel()
	s := managedSite(t)
	s.awaitBudget(mons, open)
	s.patchCluster("metadata: {annotations: {bulkhead.dev/mon-idle: Closed}}")
	s.awaitBudget(mons, shut)
	setConditions := func(list string) {
		cluster.Kubectl(t, "-n", s.Namespace, "patch", "cephcluster", "ceph", "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":`+list+`}}`)
	}
	setConditions(`[{"type":"Progressing","status":"True","message":"Configuring Ceph OSDs","lastTransitionTime":"2027-01-01T00:00:00Z"}]`)
	drain := s.drain("a")
	s.expectWaiting(drain, osds, "a", "Rook is updating")
	s.expectRefused("osd=0")
	s.awaitNoout()
	setConditions(`[{"type":"Ready","status":"True"}]`)
	drain.Wait(t)
}

// rook#17614
func TestABareInfHoldsNoDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sim.Edit(func(c *cephsim.State) { c.ReadBalance = "inf" })
	s.deploy()
	s.handOver()
	s.drain("a").Wait(t)
	s.awaitNoout("a")
	s.patchCluster("metadata: {annotations: null}")
	s.awaitNoout()
}

// It is not parallel, because it replaces the controller of all tests.
func TestATurnThatTheReleaseBeganIsFinished(t *testing.T) {
	controller.Kill()
	defer startController()
	released := cluster.RunReleased(t, nil, "--ceph-command="+server.Command, "--leader-elect=false")
	s := newSite(t)
	s.deploy()
	s.DeployHelpers(t, s.sim.SetRunning)
	s.handOver()
	s.drain("a").Wait(t)
	s.awaitNoout("a")
	next := s.drain("b")
	s.expectWaiting(next, osds, "b", s.Node("a"))
	before := s.Site(t).Guard(osds).Status
	released.Kill()

	current := cluster.RunController(t, "--ceph-command="+server.Command, "--leader-elect=false")
	defer current.Kill()
	s.awaitBudget(rooklab.MgrGuard, shut)
	s.expectWaiting(next, osds, "b", s.Node("a"))
	s.awaitNoout("a")
	if now := s.Site(t).Guard(osds).Status; now.Turn == nil || !now.Turn.Began.Equal(&before.Turn.Began) || !now.Waiting[0].Since.Equal(&before.Waiting[0].Since) {
		t.Errorf("the status was %+v, and is %+v", before, now)
	}
	s.uncordon("a")
	next.Wait(t)
	s.awaitNoout("b")
	for _, warning := range s.Site(t).Events(lab.AnyObject, ": Warning ") {
		if strings.HasPrefix(warning, api.Kind+" ") && !strings.Contains(warning, ": Warning DrainWaiting: ") {
			t.Errorf("the upgrade warned: %s", warning)
		}
	}
}
