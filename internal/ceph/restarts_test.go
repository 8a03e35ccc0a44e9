package ceph

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
)

// large returns a cluster with ten OSDs to a host beside a, b and c, and 30 PGs for each OSD.
func large(t testing.TB, osds int) *fixture {
	f := newFixture(t, api.CephOSD)
	f.sim.Edit(func(s *cephsim.State) {
		s.Bulky, s.Pools[0].PGs = true, 30*osds
		for id := len(s.OSDs); id < osds; id++ {
			host := "host-" + strconv.Itoa(id/10)
			s.OSDs[id] = &cephsim.OSD{Host: host, Zone: "zone-z", Up: true, In: true}
			f.addMember(strconv.Itoa(id), host)
		}
	})
	return f
}

func osdIDs(from, to int) (ids []string) {
	for id := from; id < to; id++ {
		ids = append(ids, strconv.Itoa(id))
	}
	return ids
}

func (f *fixture) bounce(ids ...string) {
	f.setRunning(false, ids...)
	f.setRunning(true, ids...)
}

// cost runs a step, and returns the calls that it made and the bytes that they fetched.
func (f *fixture) cost(step func()) (calls []string, bytes int64) {
	before := len(f.sim.Calls())
	f.fetched.Store(0)
	step()
	return f.sim.Calls()[before:], f.fetched.Load()
}

func TestALargeClusterIsAskedOnlyAboutOSDsThatRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := large(t, 1000)
		admit := func() { f.expect(leave("b", "2", "3"), "", "") }
		expect := func(when string, asked int) {
			t.Helper()
			mib := int64(2 + asked) // the map, and at most 300 PGs for an OSD
			calls, bytes := f.cost(admit)
			all := strings.Join(calls, "\n")
			if strings.Count(all, "ls-by-osd") != asked || len(calls) > asked+7 || strings.Contains(all, "pg dump") || bytes > mib<<20 {
				t.Errorf("%s, %d bytes were fetched by %q; want %d OSDs asked about, in %d MiB", when, bytes, calls, asked, mib)
			}
		}
		expect("at the start", witnesses)
		expect("at rest", 0)
		f.bounce(osdIDs(100, 110)...)
		expect("after a host has restarted", 10)
		expect("at rest again", 0)
	})
}

func TestALargeClustersStaleSummaryProvesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		event  func(*fixture)
		reason string
	}{
		"a restart":                   {func(f *fixture) { f.bounce("50") }, "have not reported since osd.50"},
		"a restart while we were off": {func(f *fixture) { f.bounce("50"); f.restart() }, "have not reported since osd.50"},
		"a stop that a person excused": {func(f *fixture) {
			f.setRunning(false, "50")
			f.request.Excused = []string{"50"}
		}, "have not reported since osd.50"},
		"a purge": {func(f *fixture) {
			f.sim.Edit(func(s *cephsim.State) { delete(s.OSDs, 50) })
			f.dropMembers("50")
		}, "have not reported since osd.50"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := large(t, 100)
				f.expect(leave("b", "2", "3"), "", "")
				f.sim.Edit((*cephsim.State).FreezeReports)
				c.event(f)
				for range 2 {
					f.expect(leave("b", "2", "3"), c.reason, c.reason)
				}
			})
		})
	}
}

func TestALargeClusterGoesOnWithoutAnOSDThatHasLeft(t *testing.T) {
	for name, leaves := range map[string]func(*cephsim.State){
		"down and out": func(s *cephsim.State) { s.OSDs[50].Up, s.OSDs[50].In = false, false },
		"purged":       func(s *cephsim.State) { delete(s.OSDs, 50) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := large(t, 100)
				f.check()
				f.sim.Edit(leaves)
				f.dropMembers("50")
				f.sim.Edit(func(s *cephsim.State) { s.NewMgr = true })
				if f.check().Passed {
					t.Error("it passed on the word of a mgr that has not heard from every OSD")
				}
				f.sim.Edit(func(s *cephsim.State) { s.NewMgr = false })
				before := len(f.callsOf("osd ok-to-stop 50"))
				for range 2 {
					f.expect(leave("b", "2", "3"), "", "")
				}
				f.equal("asked", f.callsOf("osd ok-to-stop 50")[before:], "osd ok-to-stop 50")
				f.restart()
				f.expect(leave("b", "2", "3"), "", "")
			})
		})
	}
}

func TestASummaryFromBeforeTheProofDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := large(t, 100)
		f.check()
		f.sim.Edit((*cephsim.State).FreezeReports)
		f.bounce("50")
		f.before = func(line string) {
			if strings.HasPrefix(line, "pg ls-by-osd") {
				f.sim.Edit(func(s *cephsim.State) { s.OSDs[50].Behind = true; s.ThawReports() })
			}
		}
		f.expect(leave("b", "2", "3"), "not clean", "not clean")
	})
}

func TestAZoneThatRestartedIsAskedAboutOverSeveralChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := large(t, 100)
		f.check()
		f.bounce(osdIDs(10, 10+2*askedInACheck+1)...)
		for range 2 {
			f.expect(leave("b", "2", "3"), "still asking", "still asking")
		}
		f.expect(leave("b", "2", "3"), "", "")
	})
}

func TestTheSecondHalfOfADrainAsksOnlyAboutOtherDomains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := large(t, 100)
		f.check()
		before := len(f.callsOf("pg ls-by-osd"))
		f.setRunning(false, "0")
		f.expect(finish("a", "0", "1"), "osd.0 down", "")
		f.sim.Edit((*cephsim.State).FreezeReports)
		f.bounce("50")
		f.expect(finish("a", "0", "1"), "osd.0 down", "osd.50, outside a")
		f.equal("asked", f.callsOf("pg ls-by-osd")[before:], "pg ls-by-osd osd.50")
	})
}

// BenchmarkCheckAt1000OSDs admits a host of a cluster with 30,000 PGs. The time includes the model's,
// but no start of ceph.
func BenchmarkCheckAt1000OSDs(b *testing.B) {
	for _, restarted := range []int{0, 10} {
		b.Run(fmt.Sprint(restarted, " restarted"), func(b *testing.B) {
			f := large(b, 1000)
			f.expect(leave("b", "2", "3"), "", "")
			for b.Loop() {
				f.bounce(osdIDs(100, 100+restarted)...)
				calls, bytes := f.cost(func() { f.expect(leave("b", "2", "3"), "", "") })
				b.ReportMetric(float64(len(calls)), "calls")
				b.ReportMetric(float64(bytes)/1e6, "MB")
			}
		})
	}
}
