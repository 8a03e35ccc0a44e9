package ceph

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/test/cephsim"
)

// inTurn returns a fixture in which host a has been admitted, and has stopped.
func inTurn(t *testing.T) *fixture {
	f := newFixture(t, api.CephOSD)
	f.beginTurn()
	f.expectNoout("a")
	return f
}

func (f *fixture) beginTurn() {
	f.t.Helper()
	f.expect(leave("a", "0", "1"), "", "")
	f.request.Turn = &check.Turn{Domain: "a", Began: f.clock.Now()}
	f.setRunning(false, "0", "1")
	f.check()
}

func (f *fixture) endTurn() {
	f.setRunning(true, "0", "1")
	f.request.Turn = nil
	f.check()
}

// stored returns the record's text, or "" if there is none.
func (f *fixture) stored() string {
	list, err := f.core.CoreV1().ConfigMaps(f.env.Namespace).List(f.t.Context(), metav1.ListOptions{})
	if f.must(err); len(list.Items) == 0 {
		return ""
	}
	return list.Items[0].Data[StateKey]
}

func (f *fixture) expectNoTrace() {
	f.t.Helper()
	if f.expectNoout(); f.stored() != "" {
		f.t.Errorf("the record is left: %s", f.stored())
	}
}

func (f *fixture) sweep() time.Duration {
	f.t.Helper()
	next, err := f.client.Sweep(f.t.Context(), namespace)
	f.must(err)
	return next
}

func (f *fixture) deleteGuard() {
	f.must(f.env.Dynamic.Resource(api.DrainGuards).Namespace(namespace).Delete(f.t.Context(), "guard", metav1.DeleteOptions{}))
}

func TestNooutLastsForTheTurn(t *testing.T) {
	f := inTurn(t)
	writes := len(f.writes())
	f.restart()
	f.check()
	f.sweep()
	if f.expectNoout("a"); len(f.writes()) != writes {
		t.Errorf("a restart wrote: %q", f.writes()[writes:])
	}
	f.endTurn()
	f.expectNoTrace()
	f.equal("calls", f.callsOf("osd set-group"), "osd set-group noout a")
}

func TestTheNextDomainIsFlaggedWhileTheLastCatchesUp(t *testing.T) {
	next := leave("b", "2", "3")
	catchingUp := func() *fixture {
		f := inTurn(t)
		f.setRunning(false, "4")
		f.check(next)
		f.expectNoout("a")
		f.setRunning(true, "4")
		f.advance(time.Minute)
		f.expect(next, "osd.0, osd.1 down", "osd.0, osd.1 down")
		f.expectNoout("a", "b")
		return f
	}

	f := catchingUp()
	f.check()
	f.expectNoout("a")

	f = catchingUp()
	f.advance(29 * time.Minute)
	f.check(next)
	f.check(next)
	if f.expectNoout(); strings.Contains(f.stored(), `"b"`) {
		t.Errorf("a domain that had no turn is recorded as overdue: %s", f.stored())
	}
}

func TestNooutComesOffWhenTheCandidateGivesUp(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.expect(leave("a", "0", "1"), "", "")
	f.check()
	f.expectNoTrace()
}

func TestNooutFollowsATurnThatHadNoVerdict(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.request.Turn = &check.Turn{Domain: "c", Began: f.clock.Now()}
	f.check()
	f.expectNoout("c")
}

func TestNooutIsRecordedBeforeItIsSet(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	var recorded string
	f.before = func(line string) {
		if strings.HasPrefix(line, "osd set-group") {
			recorded = f.stored()
		}
	}
	if f.expect(leave("a", "0", "1"), "", ""); !strings.Contains(recorded, `"target":"a"`) {
		t.Errorf("when the flag was set, the record was %q", recorded)
	}
}

func TestNothingLeavesWithoutNoout(t *testing.T) {
	t.Run("the record cannot be written", func(t *testing.T) {
		f := newFixture(t, api.CephOSD)
		f.core.PrependReactor("create", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("quota")
		})
		f.expect(leave("a", "0", "1"), "quota", "cannot keep noout")
		f.expectNoTrace()
	})
	t.Run("the call takes effect, and seems to fail", func(t *testing.T) {
		f := newFixture(t, api.CephOSD)
		f.answer("osd set-group", cephsim.Answer{Status: 110})
		f.expect(leave("a", "0", "1"), "cannot keep noout", "cannot keep noout")
		f.sim.Edit(func(s *cephsim.State) { s.Noout.Insert("a") })
		f.restart()
		f.check()
		f.expectNoTrace()
	})
	for _, text := range []string{"{", `{"version":2}`} {
		t.Run("the record is "+text, func(t *testing.T) {
			f := newFixture(t, api.CephOSD)
			f.must(f.core.Tracker().Add(&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: statePrefix + namespace, Namespace: f.env.Namespace}, Data: map[string]string{StateKey: text},
			}))
			f.expect(leave("a", "0", "1"), "damaged", "damaged")
			f.equal("writes", f.writes())
		})
	}
}

func TestAPersonsNooutIsLeftAlone(t *testing.T) {
	t.Run("set before ours", func(t *testing.T) {
		f := newFixture(t, api.CephOSD)
		f.sim.Edit(func(s *cephsim.State) { s.Noout.Insert("a", "c") })
		f.beginTurn()
		f.advance(time.Hour)
		f.sweep()
		f.endTurn()
		f.expectNoout("a", "c")
	})
	t.Run("ours unset, and later set again", func(t *testing.T) {
		f := inTurn(t)
		f.sim.Edit(func(s *cephsim.State) { s.Noout.Delete("a") })
		f.check()
		f.expectNoout()
		f.sim.Edit(func(s *cephsim.State) { s.Noout.Insert("a") })
		f.endTurn()
		f.expectNoout("a")
	})
	t.Run("in a new cluster in the same namespace", func(t *testing.T) {
		f := inTurn(t)
		f.sim.Edit(func(s *cephsim.State) { s.FSID = "another" })
		f.endTurn()
		f.expectNoout("a")
	})
}

func (f *fixture) expiredFlags() float64 {
	return testutil.ToFloat64(f.client.flagCount.WithLabelValues(namespace, string(flagExpired)))
}

func TestNooutExpires(t *testing.T) {
	for name, look := range map[string]func(*fixture){"in a check": func(f *fixture) { f.check() }, "in a sweep": func(f *fixture) { f.sweep() }} {
		t.Run(name, func(t *testing.T) {
			f := inTurn(t)
			f.advance(30*time.Minute - 2*time.Second)
			look(f)
			if f.expectNoout("a"); f.sweep() != 2*time.Second {
				t.Errorf("the next sweep is due in %s, want 2s", f.sweep())
			}
			f.advance(2 * time.Second)
			look(f)
			f.expectNoout()
			f.check()
			f.sweep()
			if f.expectNoout(); len(f.events.Events) != 1 || f.expiredFlags() != 1 {
				t.Errorf("%d Events and %v expired flags, want one of each", len(f.events.Events), f.expiredFlags())
			}
			f.endTurn()
			if f.sweep(); f.expiredFlags() != 0 {
				t.Error("the gauge outlasts the turn")
			}
			f.beginTurn()
			f.expectNoout("a")
		})
	}
}

func TestNooutIsClearedAfterItsHostIsRemoved(t *testing.T) {
	for name, bucketStays := range map[string]bool{"the bucket stays": true, "the bucket goes": false} {
		t.Run(name, func(t *testing.T) {
			f := inTurn(t)
			f.dropMembers("0", "1")
			f.sim.Edit(func(s *cephsim.State) {
				s.OSDs[0].Host, s.OSDs[1].Host = "d", "d"
				if bucketStays {
					s.OSDs[9] = &cephsim.OSD{Host: "a", Zone: "zone-a"}
				} else {
					s.Noout.Delete("a") // as Ceph does
				}
			})
			f.request.Turn = nil
			f.check()
			f.expectNoTrace()
		})
	}
}

func TestSweepClearsTheFlagsOfADeletedGuard(t *testing.T) {
	f := inTurn(t)
	f.deleteGuard()
	f.answer("osd unset-group", cephsim.Answer{Status: 1})
	if _, err := f.client.Sweep(t.Context(), namespace); err == nil || f.stored() == "" {
		t.Fatalf("a flag that could not be unset was forgotten: %v", err)
	}
	f.sim.Edit(func(s *cephsim.State) { clear(s.Answers) })
	f.sweep()
	f.expectNoTrace()

	calls := len(f.sim.Calls())
	if next := f.sweep(); next != 0 || len(f.sim.Calls()) != calls {
		t.Errorf("with nothing to do it ran %q, and is due in %s", f.sim.Calls()[calls:], next)
	}
}

func TestADomainThatCephCannotNameIsFlaggedByOSD(t *testing.T) {
	for _, domain := range []string{"1", "all", "not-a-bucket", members.UnknownDomain + "member/0", "c"} {
		t.Run(domain, func(t *testing.T) {
			f := newFixture(t, api.CephOSD)
			f.sim.Edit(func(s *cephsim.State) { s.OSDs[0].Zone, s.OSDs[1].Zone, s.OSDs[2].Zone = "1", "1", "all" })
			f.dropMembers("4", "5")
			f.request.Members[0].Domain, f.request.Members[1].Domain = domain, domain
			f.expect(leave(domain, "0", "1"), "", "")
			f.expectNoout("osd.0", "osd.1")
			f.check()
			f.expectNoTrace()
		})
	}
}

func TestInheritedNoout(t *testing.T) {
	inherit := func(t *testing.T) *fixture {
		f := newFixture(t, api.CephOSD)
		f.setRunning(false, "0", "1")
		f.sim.Edit(func(s *cephsim.State) { s.Noout.Insert("a") })
		f.must(f.client.Inherit(t.Context(), namespace, "guard", "a", f.clock.Now().Add(-20*time.Minute), 30*time.Minute))
		f.check()
		f.expectNoout("a")
		return f
	}
	t.Run("ends with the drain", func(t *testing.T) {
		f := inherit(t)
		f.endTurn()
		f.expectNoTrace()
	})
	t.Run("keeps Rook's clock", func(t *testing.T) {
		f := inherit(t)
		f.request.Turn = &check.Turn{Domain: "a", Began: f.clock.Now()}
		f.advance(10 * time.Minute)
		f.check()
		f.expectNoout()
	})
}
