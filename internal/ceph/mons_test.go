package ceph

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
)

func (f *fixture) addVoters(withPods bool, names ...string) {
	for _, name := range names {
		f.sim.Edit(func(s *cephsim.State) { s.Mons[name] = &cephsim.Mon{Listed: true, Voting: true} })
		if withPods {
			f.addMember(name, "node-"+name)
		}
	}
}

// scaleDown is the first step of Rook's failover.
func (f *fixture) scaleDown(mon string) {
	f.dropMembers(mon)
	f.must(f.core.Tracker().Add(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Name: mon, Namespace: namespace, Labels: map[string]string{"app": MonApp, "mon": mon},
	}}))
}

func TestMonCheck(t *testing.T) {
	const same = "the reason"
	for name, c := range map[string]struct {
		setUp           func(*fixture)
		reason, refusal string
		down, outside   []string
	}{
		"in quorum": {setUp: func(*fixture) {}},
		"Ready, but not yet in quorum": {
			setUp:  func(f *fixture) { f.sim.SetRunning("mon", "a", false) },
			reason: "mon a is not in quorum", refusal: same, down: []string{"a"},
		},
		"listed after it has stopped": {
			setUp:  func(f *fixture) { f.sim.Edit(func(s *cephsim.State) { s.Mons["a"].Voting = false }) },
			reason: "mon a is not in quorum", refusal: same, down: []string{"a"},
		},
		"listed, and frozen": {
			setUp: func(f *fixture) {
				f.answer("tell mon.*", cephsim.Answer{Hang: true})
				f.answer("tell mon.a", cephsim.Answer{Hang: true})
			},
			reason: "mon a is not in quorum", refusal: same, down: []string{"a"},
		},
		"one of three drained": {setUp: func(f *fixture) { f.setRunning(false, "a") }, refusal: "1 of 3 mons", down: []string{"a"}},
		"one of five drained":  {setUp: func(f *fixture) { f.addVoters(true, "d", "e"); f.setRunning(false, "a") }, down: []string{"a"}},
		"two of five drained": {
			setUp:   func(f *fixture) { f.addVoters(true, "d", "e"); f.setRunning(false, "a", "c") },
			refusal: "2 of 5 mons", down: []string{"a", "c"},
		},
		"a pod that is not in the monmap": {setUp: func(f *fixture) { f.addMember("z", "node-z") }},
		"an external mon":                 {setUp: func(f *fixture) { f.dropMembers("c") }, outside: []string{"c"}},
		"an external mon that is down": {
			setUp: func(f *fixture) { f.setRunning(false, "c"); f.dropMembers("c") }, reason: "mon c is not in quorum", refusal: same,
		},
		"a failover that has just begun": {setUp: func(f *fixture) { f.scaleDown("a") }, reason: "failover is under way (mon a)", refusal: same},
		"a failover among five": {
			setUp:  func(f *fixture) { f.addVoters(true, "d", "e"); f.setRunning(false, "a"); f.scaleDown("a") },
			reason: "failover is under way (mon a)", refusal: same,
		},
		"a new mon that does not run yet": {
			setUp: func(f *fixture) {
				f.must(f.core.Tracker().Add(&corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Name: EndpointsName, Namespace: namespace},
					Data:       map[string]string{EndpointsKey: "a=10.0.0.1:3300,b=10.0.0.2:3300,c=10.0.0.3:3300, d=[::1]:3300"},
				}))
			},
			reason: "failover is under way (mon d)", refusal: same,
		},
		"no quorum": {setUp: func(f *fixture) { f.setRunning(false, "a", "c") }, reason: "no quorum", refusal: same},
		"an election": {
			setUp: func(f *fixture) {
				f.answer("quorum_status", cephsim.Answer{Stdout: `{"quorum_names":[],"monmap":{"mons":[{"name":"a"}]}}`})
			},
			reason: "holding an election", refusal: same,
		},
		"a name that is an option": {
			setUp: func(f *fixture) {
				f.answer("quorum_status", cephsim.Answer{Stdout: `{"quorum_names":["-a"],"monmap":{"mons":[{"name":"-a"}]}}`})
			},
			reason: "not understood", refusal: same,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, api.CephMon)
				c.setUp(f)
				if c.refusal == same {
					c.refusal = c.reason
				}
				result := f.expect(leave("node-b", "b"), c.reason, c.refusal)
				f.equal("down", result.Down, c.down...)
				f.equal("outside", result.Outside, c.outside...)
			})
		})
	}
}

func TestVotersOutlastAnElection(t *testing.T) {
	f := newFixture(t, api.CephMon)
	f.addMember("z", "node-z")
	f.equal("voters", f.check().Voters, "a", "b", "c")
	f.answer("quorum_status", cephsim.Answer{Status: 1})
	f.equal("voters with no answer", f.check().Voters, "a", "b", "c")
}

func TestAMonThatIsOutOfQuorumMayLeave(t *testing.T) {
	f := newFixture(t, api.CephMon)
	f.sim.SetRunning("mon", "a", false)
	f.expect(finish("node-a", "a"), "mon a is not in quorum", "")
}

func TestAMonIsNotWaitedForPastAnElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, api.CephMon)
		f.answer("tell mon.", cephsim.Answer{Hang: true})
		f.before = func(line string) {
			if strings.HasPrefix(line, "tell mon.") {
				f.answer("quorum_status", cephsim.Answer{Stdout: `{"election_epoch":10,"quorum_names":["a"],"monmap":{"mons":[{"name":"a"}]}}`})
			}
		}
		began := time.Now()
		f.expect(leave("node-b", "b"), "holding an election", "holding an election")
		if took := time.Since(began); took != lookAgainAfter {
			t.Errorf("on the test's clock it took %s", took)
		}
	})
}
