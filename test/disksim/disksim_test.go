// Package disksim_test runs the device controllers, whole, through seeded histories on a
// model of physical disks that they cannot see. The seed fixes the machine and the dice; the
// order of the controllers' goroutines is Go's, so a failure may take several runs to repeat.
package disksim_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/ndm"
)

var (
	histories = flag.Uint64("histories", 100, "how many histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // one of them keeps a time, which means nothing in the next history
	watch.DefaultChanSize = 2000    // a fake watch panics when it is full
	m.Run()
}

// safeguard is something that a history can take away from the controllers.
type safeguard string

const (
	nothing safeguard = ""
	// ledger drops every write to it.
	ledger safeguard = "the ledger"
	// slots has a wipe follow a by-id link alone.
	slots safeguard = "by-path links"
	// names has a second device for a disk say nothing of which disk that is.
	names safeguard = "the names on a second device"
)

// act takes one step, lets time pass, and restarts controllers that have crashed.
func (w *world) act(step func(), pause time.Duration) {
	w.Lock()
	step()
	w.interrupted = false
	w.Unlock()
	time.Sleep(pause)
	synctest.Wait()
	if w.crashed {
		w.stop()
		processes := 1 + w.dice.IntN(2)
		w.crashed = false
		w.start(processes)
		synctest.Wait()
	}
}

// bindAsTheReleaseDid leaves a binding that no ledger knows of.
func (w *world) bindAsTheReleaseDid(d *ndm.Device) {
	claim := w.add(ndm.Claims, fmt.Sprintf(`
apiVersion: openebs.io/v1alpha1
kind: BlockDeviceClaim
metadata: {name: old, namespace: %s, finalizers: [%s]}
spec: {blockDeviceName: %s}
status: {phase: Bound}`, namespace, ndm.ClaimFinalizer, d.Name))
	w.edit(ndm.Devices, d.Name, fmt.Sprintf("{spec: {claimRef: {name: old, uid: %s}}, status: {claimState: Claimed}}", claim.GetUID()))
	w.taken[claim.GetUID()] = w.meant[d.UID]
	w.observe(claim)
}

func runHistory(t *testing.T, seed uint64, without safeguard) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed, without)
		withOne(w, w.devices(), w.bindAsTheReleaseDid)
		w.start(1)
		w.act(func() {}, time.Second)
		w.act(func() { w.faulty = true }, 0)
		for i := 0; i < 60 && len(w.violations) == 0; i++ {
			w.act(w.step, []time.Duration{0, 20 * time.Millisecond, time.Second, 4 * time.Second}[(seed+uint64(i*i/3))%4])
		}
		w.act(func() { w.faulty = false }, 0)
		if len(w.violations) == 0 {
			w.comeToRest()
		}
		w.stop()
		time.Sleep(time.Minute) // for the watches that lag
	})
	return w
}

// comeToRest ends every tenancy. With a person who does what the devices say, all must then be free.
func (w *world) comeToRest() {
	w.act(func() {
		w.tell("faults stop")
		for len(w.chores) > 0 {
			w.doChores()
		}
		for _, c := range w.claims() {
			w.moveOut(c)
		}
		for _, d := range w.devices() {
			if w.abandoned[d.UID] {
				w.forceDelete(d)
			}
		}
		w.rediscover()
	}, time.Minute)
	busy := func(d *ndm.Device) bool { return d.ClaimState != ndm.Unclaimed || d.Waiting != "" || d.Wipe != nil }
	for round := 0; slices.ContainsFunc(w.devices(), busy); round++ {
		if round == 100 {
			for _, d := range slices.DeleteFunc(w.devices(), func(d *ndm.Device) bool { return !busy(d) }) {
				w.failf("never free: %s is %s, and says %q", d.Name, d.ClaimState, d.Waiting)
			}
			return
		}
		w.act(w.runJobs, 10*time.Second)
		w.act(w.followAdvice, 10*time.Second)
	}
	for _, d := range w.disks {
		if d.data != [2]string{} {
			w.failf("handed on unwiped: %s is on offer with the data of %q", d.name, d.data)
		}
	}
}

func TestOnlyTheReleasedDiskIsErasedAndNoneIsSharedOrHandedOnUnwiped(t *testing.T) {
	if testing.Short() {
		*histories /= 5
	}
	var bindings, wipes uint64
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		w := runHistory(t, seed, nothing)
		if len(w.violations) > 0 {
			t.Fatalf("with -seed=%d -histories=1:\n%s", seed, strings.Join(w.story, "\n"))
		}
		bindings, wipes = bindings+uint64(w.bindings), wipes+uint64(w.wipes)
	}
	t.Logf("%d histories had %d bindings and %d wipes", *histories, bindings, wipes)
	if *histories >= 100 && min(bindings, wipes) < 2**histories {
		t.Error("that is too few to prove anything")
	}
}

func TestEachJudgeCanFail(t *testing.T) {
	if testing.Short() {
		t.Skip("make test runs it")
	}
	for without, want := range map[safeguard]string{ledger: "handed on unwiped", slots: "wrong disk", names: "two tenants"} {
		found := false
		for seed := uint64(1); seed <= 500 && !found; seed++ {
			found = slices.ContainsFunc(runHistory(t, seed, without).violations, func(v string) bool { return strings.HasPrefix(v, want) })
		}
		if !found {
			t.Errorf("without %s, no history found %q", without, want)
		}
	}
}

// Random histories seldom end this way.
func TestTheAdviceFreesADiskWithNoLinkAndTwoReleasedDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(1, nothing)
		bare := area{disk: w.machine.add("", false)}
		bare.kernel, bare.size, bare.partitioned = "/dev/sdz", 1<<28, false
		w.discover(bare, bare.String())
		w.discover(bare, "second")
		w.start(1)
		w.act(func() {
			for _, name := range []string{bare.String(), "second"} {
				w.edit(ndm.Devices, name, "status: {claimState: Released}")
			}
		}, time.Minute)
		w.comeToRest()
		w.stop()
		time.Sleep(time.Minute) // for the watches that lag
		if story := strings.Join(w.story, "\n"); len(w.violations) > 0 || !strings.Contains(story, "a person deletes") || w.wipes != 1 {
			t.Errorf("want one device deleted and one wipe, and got:\n%s", story)
		}
	})
}
