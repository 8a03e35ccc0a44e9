//go:build e2e

// Package released_test lets the first release begin work of every kind, and the present binary finish it.
package released_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/released"
	"bulkhead.dev/bulkhead/test/rooklab"
)

var capture = flag.Bool("capture", false, "rewrite the fixtures in test/released")

// aWhile is how long something must stay as it is. It outlasts a guard's settling.
const aWhile = 2 * time.Second

func TestUpgradeFromTheRelease(t *testing.T) {
	lab.ReleasedBinary(t) // which may skip the test
	s := newScenario(t)
	release := s.RunReleased(t, s.env, s.flags...).WaitReady(t)
	s.mistypeSetting()
	s.beginStoreTurn()
	s.beginCephTurn()
	s.setCSI("3")
	s.beginWipe()
	if *capture {
		s.capture()
		return
	}

	for name, command := range commands {
		if err := released.Compare(released.Output(t, name), s.output(lab.Binary(t), name), command.typeOnly...); err != nil {
			t.Errorf("the JSON of %s has changed:\n%v", name, err)
		}
	}

	release.Stop(t)
	before, csi, calls := s.underWay(), contents(s.csiObjects()), len(s.sim.Calls())
	s.RunControllerEnv(t, s.env, s.flags...).WaitReady(t)
	s.provePlanning()
	lab.Consistently(t, "the release's work to stand", aWhile, func() error {
		diff := cmp.Diff(before, s.underWay())
		return lab.Expect(diff == "", diff)
	})
	if flagged := slices.DeleteFunc(s.sim.Calls()[calls:], func(call string) bool { return !strings.Contains(call, "noout") }); len(flagged) > 0 {
		t.Errorf("it ran %q", flagged)
	}

	s.finishTurns()
	s.finishWipe()
	if diff := cmp.Diff(csi, contents(s.csiObjects())); diff != "" {
		t.Errorf("the CSI objects have changed:\n%s", diff)
	}
	s.setCSI("4") // its controller was at work
}

// underWay is what the next controller must leave as it is.
type underWay struct {
	Budgets      map[string]budget
	Noout        []string
	NooutRecords map[types.UID]content
	Jobs         map[types.UID]content
	WipesPerNode string
}

func (s *scenario) underWay() underWay {
	return underWay{
		Budgets: s.budgets(), Noout: s.sim.Noout(), NooutRecords: contents(s.nooutRecords()), Jobs: contents(s.get(s.disks, "jobs")),
		WipesPerNode: s.system.ConfigMapData(settingsState)["configmap.BULKHEAD_WIPES_PER_NODE"],
	}
}

type content struct {
	Generation int64
	Spec, Data any
}

func contents(objects []unstructured.Unstructured) map[types.UID]content {
	found := map[types.UID]content{}
	for _, object := range objects {
		found[object.GetUID()] = content{object.GetGeneration(), object.Object["spec"], object.Object["data"]}
	}
	return found
}

// provePlanning lets a third node join each queue and leave it, since a controller that did nothing would also change nothing.
func (s *scenario) provePlanning() {
	for _, step := range []struct {
		change func(node string)
		queued int32
	}{{s.ask, 2}, {s.withdraw, 1}} {
		step.change(s.storage.Node("c1"))
		step.change(s.rook.Node("c"))
		for site, guards := range s.guards() {
			for _, guard := range guards {
				site.WaitGuard(guard, "the third node", func(g *api.DrainGuard) bool { return g.Status.Queued == step.queued })
			}
		}
	}
}

func (s *scenario) finishTurns() {
	// Each grant is as good as it was, so the first try succeeds.
	for _, granted := range []struct{ namespace, selector string }{
		{s.storage.Namespace, "statefulset.kubernetes.io/pod-name=store-1"},
		{s.storage.Namespace, "statefulset.kubernetes.io/pod-name=voters-1"},
		{s.ceph.Namespace, "osd=1"},
		{s.ceph.Namespace, "mon=a"},
	} {
		lab.Must(s.t, s.Evict(s.t.Context(), &s.WaitPodsReady(s.t, granted.namespace, granted.selector, 1)[0]))
	}
	for site := range s.guards() {
		site.NeverTold(lab.AnyObject, "AdmissionRevoked")
	}

	for _, node := range []string{s.storage.Node("a1"), s.rook.Node("a"), s.storage.Node("b1"), s.rook.Node("b")} {
		s.QuickDrain(s.t, node).Wait(s.t)
		s.withdraw(node)
	}
	s.storage.WaitRest("store")
	s.storage.WaitRest("voters")
	s.WaitPodsReady(s.t, s.ceph.Namespace, rooklab.Daemons, 3*len(rooklab.Hosts))
	s.rook.AwaitRest(s.t)
	s.waitNoout()
}

func (s *scenario) finishWipe() {
	s.waitClaim("next", ndm.Pending)
	close(s.endWipe)
	s.waitClaim("next", ndm.Bound)
	if begun := s.wipesBegun.Load(); begun != 1 {
		s.t.Errorf("%d wipes began, want only the release's", begun)
	}
}
