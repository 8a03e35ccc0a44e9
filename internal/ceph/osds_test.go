package ceph

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/test/cephsim"
)

// Each case runs in a bubble, where a call that hangs takes no time.
func TestOSDCheck(t *testing.T) {
	edit := func(change func(*cephsim.State)) func(*fixture) { return func(f *fixture) { f.sim.Edit(change) } }
	answer := func(prefix string, a cephsim.Answer) func(*fixture) { return func(f *fixture) { f.answer(prefix, a) } }
	state := func(pg string) func(*fixture) { return edit(func(s *cephsim.State) { s.FirstPG = pg }) }
	regex := func(pattern string) func(*fixture) {
		return func(f *fixture) {
			f.request.Guard.Spec.Health.Ceph.PGHealthyRegex = pattern
			state("active+remapped+backfilling")(f)
		}
	}
	for name, c := range map[string]struct {
		setUp  func(*fixture)
		reason string
	}{
		"clean":                      {func(*fixture) {}, ""},
		"trimming snapshots":         {state("active+clean+snaptrim_wait"), ""},
		"scrubbing":                  {state("active+clean+scrubbing+deep"), ""},
		"an OSD with no PGs":         {edit(func(s *cephsim.State) { s.OSDs[2].Empty = true }), ""},
		"a mon down":                 {func(f *fixture) { f.sim.SetRunning("mon", "c", false) }, ""},
		"an id that was never used":  {edit(func(s *cephsim.State) { s.OSDs[9] = &cephsim.OSD{Host: "a", Zone: "zone-a"} }), ""},
		"a regex that allows more":   {regex(" ^active\\+(clean|remapped)\r\n"), ""},
		"a regex that allows less":   {regex(`^active\+clean$`), "remapped"},
		"a regex that is none":       {regex(`(`), "mend pgHealthyRegex"},
		"stale":                      {state("stale+active+clean"), "not clean (stale)"},
		"inconsistent":               {state("active+clean+inconsistent"), "not clean (inconsistent)"},
		"degraded behind Ready pods": {edit(func(s *cephsim.State) { s.OSDs[0].Behind = true }), "not clean (degraded)"},
		"down behind a Ready pod":    {func(f *fixture) { f.sim.SetRunning("osd", "0", false) }, "Ceph has osd.0 down"},
		"down and parked at zero":    {func(f *fixture) { f.setRunning(false, "0"); f.dropMembers("0") }, "Ceph has osd.0 down"},
		"gone but still marked up":   {edit(func(s *cephsim.State) { s.OSDs[0].Silent = true }), "osd.0 is marked up but does not answer"},
		"frozen":                     {answer("tell osd.", cephsim.Answer{Hang: true}), "stuck or cut off"},
		"clean from before a restart": {func(f *fixture) {
			f.sim.Edit((*cephsim.State).FreezeReports)
			f.setRunning(false, "0")
			f.setRunning(true, "0")
		}, "have not reported since osd.0"},
		"no mgr":                {edit(func(s *cephsim.State) { s.NoMgr = true }), "no mgr is running"},
		"a new mgr":             {edit(func(s *cephsim.State) { s.NewMgr = true }), "not yet heard from every PG"},
		"no quorum":             {edit(func(s *cephsim.State) { s.Mons["a"].Listed, s.Mons["b"].Listed = false, false }), "no quorum"},
		"ceph gives up":         {answer("osd dump", cephsim.Answer{Status: 1, Stderr: "timed out"}), "no quorum"},
		"a member Ceph lacks":   {func(f *fixture) { f.addMember("7", "a") }, "Ceph has no osd.7"},
		"a member that is text": {func(f *fixture) { f.addMember("--help", "a") }, "not the number of an OSD"},
		"garbage":               {answer("osd dump", cephsim.Answer{Stdout: "<html>"}), "not understood"},
		"nothing":               {answer("pg dump", cephsim.Answer{}), "not understood"},
		"an empty map":          {answer("osd dump", cephsim.Answer{Stdout: "{}"}), "no OSD map"},
		"an empty dump":         {answer("pg dump", cephsim.Answer{Stdout: "{}"}), "no pg_ready"},
		"a dump that is cut":    {answer("pg dump", cephsim.Answer{Stdout: `{"pg_ready":true,"pg_stats":[{"pgid":"1.0"}`}), "not understood"},
		"a dump with no PGs":    {answer("pg dump", cephsim.Answer{Stdout: `{"pg_ready":true,"pg_stats":[]}`}), "not yet heard from every PG"},
		"an oversized map":      {answer("osd dump", cephsim.Answer{Stdout: "{}" + strings.Repeat(" ", maxAnswer+1<<16)}), "too large"},
		"an oversized dump":     {answer("pg dump", cephsim.Answer{Stdout: `{"pg_stats":[{"x":"` + strings.Repeat("x", maxAnswer)}), "too large"},
		"a refusal with a log line": {
			answer("osd dump", cephsim.Answer{Status: 13, Stderr: "noise\n2026-01-01T12:00:00.000+0000 7f00 -1 bad key\n"}), "exit status 13: bad key",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, api.CephOSD)
				c.setUp(f)
				if f.expect(leave("b", "2", "3"), c.reason, c.reason); c.reason == "" {
					f.expectNoout("b")
				} else {
					f.expectNoout()
				}
			})
		})
	}
}

func TestOkToStopHasTheLastWord(t *testing.T) {
	for name, c := range map[string]struct {
		answer  cephsim.Answer
		refusal string
	}{
		"refuses":        {cephsim.Answer{Status: 16, Stdout: `{"ok_to_stop":false,"num_not_ok_pgs":1,"bad_become_inactive":["1.0"]}`}, "PGs would go inactive"},
		"refuses mutely": {cephsim.Answer{Status: 16, Stderr: "Error EBUSY"}, "Error EBUSY"},
		"says nothing":   {cephsim.Answer{Stdout: "{}"}, "no ok_to_stop"},
		"hangs":          {cephsim.Answer{Hang: true}, "no mgr"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, api.CephOSD)
				f.answer("osd ok-to-stop", c.answer)
				f.expect(leave("b", "2", "3"), "", c.refusal)
				f.expectNoout()
			})
		})
	}
}

func TestVerdictsStopAtTheFirstAcceptance(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	verdicts := f.check(leave("a", "0", "2"), leave("b", "2", "3"), leave("c", "4", "5")).Verdicts
	if len(verdicts) != 2 || verdicts[0].Refusal == "" || verdicts[1].Refusal != "" {
		t.Errorf("verdicts = %q, want a refusal and an acceptance", verdicts)
	}
	f.expectNoout("b")
}

func TestTheOnlyDirtyDomainMayFinish(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.setRunning(false, "0")
	f.equal("down", f.expect(finish("a", "0", "1"), "osd.0 down", "").Down, "0")
	f.equal("calls", f.callsOf("osd ok-to-stop"), "osd ok-to-stop 0 1")

	f.sim.Edit(func(s *cephsim.State) { s.OSDs[2].Behind = true })
	f.expect(finish("a", "0", "1"), "osd.0 down", "PGs would go inactive")

	// ok-to-stop goes on accepting for seconds after an OSD has stopped.
	f.sim.Edit(func(s *cephsim.State) { s.OSDs[2].Behind = false; s.FreezeReports(); s.OSDs[2].Up = false })
	f.expect(finish("a", "0", "1"), "down", "osd.2, outside a")
	f.sim.Edit(func(s *cephsim.State) { s.OSDs[2].Up = true })
	f.expect(finish("a", "0", "1"), "down", "osd.2, outside a")
}

func TestAnOSDThatIsOutAndRecoveredIsExcused(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.setRunning(false, "0")
	f.sim.Edit(func(s *cephsim.State) { s.OSDs[0].In, s.OSDs[1].Behind = false, true })
	f.equal("excused before recovery", f.expect(leave("b", "2", "3"), "osd.0 down", "osd.0 down").Excused)

	f.sim.Edit(func(s *cephsim.State) { s.OSDs[1].Behind = false })
	f.equal("excused", f.expect(leave("b", "2", "3"), "", "").Excused, "0")

	f.setRunning(false, "2")
	f.restart()
	f.equal("excused during the turn", f.expect(finish("b", "2", "3"), "osd.2 down", "").Excused, "0")
	f.answer("osd dump", cephsim.Answer{Status: 1})
	f.equal("excused with no answer", f.check().Excused, "0")

	f.sim.Edit(func(s *cephsim.State) { clear(s.Answers) })
	f.setRunning(true, "0")
	f.setRunning(false, "0")
	f.equal("excused after it has booted again", f.check().Excused)
}

func TestAPersonsExcuseDoesNotMakeDataClean(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.setRunning(false, "0")
	f.request.Excused = []string{"0"}
	f.expect(leave("b", "2", "3"), "not clean", "not clean")
}

// The planner leaves an excuse out of the request once it has lapsed.
func TestALapsedExcuseCountsForNothing(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.setRunning(false, "0")
	f.request.Guard.Spec.Excused = []string{"0"}
	f.expect(leave("b", "2", "3"), "Ceph has osd.0 down", "Ceph has osd.0 down")
}

func TestOverride(t *testing.T) {
	for name, c := range map[string]struct {
		ahead   time.Duration
		behind  bool
		refusal string
	}{
		"none":             {refusal: "min_size equals size in pool rigid"},
		"within a day":     {ahead: time.Hour},
		"expired":          {ahead: -time.Second, refusal: "overrideUntil to a time within 24 hours"},
		"too far":          {ahead: 25 * time.Hour, refusal: "more than 24 hours away"},
		"another's danger": {ahead: time.Hour, behind: true, refusal: "PGs would go inactive"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, api.CephOSD)
			f.sim.Edit(func(s *cephsim.State) {
				s.Pools = append(s.Pools, cephsim.Pool{Name: "rigid", Level: "host", Size: 2, MinSize: 2})
				s.OSDs[0].Behind = c.behind
			})
			if c.ahead != 0 {
				f.request.Guard.Spec.Health.Ceph.OverrideUntil = &metav1.Time{Time: f.clock.Now().Add(c.ahead)}
			}
			if got := f.check(finish("b", "2", "3")).Verdicts[0].Refusal; !says(got, c.refusal) {
				t.Errorf("refusal = %q, want %q", got, c.refusal)
			}
		})
	}
}

func TestARollCallIsGivenUpOnceTheMapHasChanged(t *testing.T) {
	for name, answers := range map[string]bool{"it hangs": false, "it is answered late": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, api.CephOSD)
				f.sim.Edit((*cephsim.State).FreezeReports)
				if !answers {
					f.answer("tell osd.", cephsim.Answer{Hang: true})
				}
				f.before = func(line string) {
					if strings.HasPrefix(line, "tell osd.") {
						time.Sleep(1500 * time.Millisecond)
						f.sim.SetRunning("osd", "0", false)
						f.sim.SetRunning("osd", "0", true)
					}
				}
				began := time.Now()
				f.expect(leave("b", "2", "3"), "has just stopped or started", "has just stopped or started")
				if took := time.Since(began); took > 2*lookAgainAfter {
					t.Errorf("on the test's clock it took %s", took)
				}
			})
		})
	}
}

func TestFloatsThatAreNotFiniteAreReadAsAbsent(t *testing.T) {
	for _, word := range []string{"inf", "-inf", "nan", "-nan", "null", "1.5"} {
		f := newFixture(t, api.CephOSD)
		f.sim.Edit(func(s *cephsim.State) { s.ReadBalance = word })
		f.expect(leave("b", "2", "3"), "", "")
		f.expectNoout("b")
		f.deleteGuard()
		f.sweep()
		f.expectNoTrace()
	}
}

func TestAPoolWithSeveralCopiesOnOneNodeIsNamed(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.expect(leave("a", "0", "2"), "", "pool data keeps several of their copies there; give it a rule")
}

// Ceph 20.2.4 overlooks most PGs.
func TestThePGsReportsOverruleAnOkToStopThatAccepts(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.answer("osd ok-to-stop", cephsim.Answer{Stdout: `{"ok_to_stop":true,"num_ok_pgs":4,"num_not_ok_pgs":0}`})
	f.expect(leave("a", "0", "2"), "", "pool data keeps several of their copies there")
	f.expect(leave("a", "0", "1"), "", "")
	f.sim.Edit(func(s *cephsim.State) { s.Pools[0].MinSize = 3 })
	f.expect(leave("a", "0", "1"), "", "min_size equals size in pool data")
}

func TestWhileAnOSDIsDownOneCallIsEnough(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.setRunning(false, "0")
	f.expect(leave("b", "2", "3"), "osd.0 down", "osd.0 down")
	f.request.Members[0].Up = true // its pod is back, and it has yet to boot
	f.expect(leave("b", "2", "3"), "osd.0 down", "osd.0 down")
	f.equal("calls", f.sim.Calls(), "osd dump", "osd dump")
	f.setRunning(true, "0")
	f.expect(leave("b", "2", "3"), "", "")
}

func TestMonsThatGaveNoAnswerGetOneCallAtATime(t *testing.T) {
	f := newFixture(t, api.CephOSD)
	f.answer("", cephsim.Answer{Status: 110})
	f.check()
	calls := len(f.sim.Calls())
	f.expect(finish("b", "2", "3"), "no quorum", "no quorum")
	f.equal("calls", f.sim.Calls()[calls:], "osd dump")
}

func TestReadOnlyChangesNothing(t *testing.T) {
	for name, restrict := range map[string]func(*fixture){
		"request": func(f *fixture) { f.env.DryRun = true },
		"dry run": func(f *fixture) { f.env.DryRun = true },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, api.CephOSD)
			restrict(f)
			f.setRunning(false, "0")
			f.sim.Edit(func(s *cephsim.State) { s.OSDs[0].In = false })
			f.request.Turn = &check.Turn{Domain: "c", Began: f.clock.Now()}
			f.equal("excused", f.expect(leave("b", "2", "3"), "", "").Excused, "0")
			f.expectNoout()
			f.equal("writes", f.writes())
		})
	}
}
