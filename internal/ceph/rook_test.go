package ceph

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/check"
	"bulkhead.dev/bulkhead/test/cephsim"
)

const updating = "Rook is updating"

func (f *fixture) setProgress(status, message string) {
	patch := fmt.Appendf(nil, `{"status":{"phase":"Ready","conditions":[{"type":"Progressing","status":%q,"message":%q}]}}`, status, message)
	_, err := f.env.Dynamic.Resource(api.CephClusters).Namespace(namespace).Patch(f.t.Context(), "ceph", types.MergePatchType, patch, metav1.PatchOptions{})
	f.must(err)
}

func underUpdate(t *testing.T, daemon api.CephDaemon) *fixture {
	f := newFixture(t, daemon)
	f.addCluster(namespace, false)
	f.setProgress("True", "Configuring Ceph OSDs")
	return f
}

// keepWaiting checks a departure every ten seconds for a time, and expects it to wait for Rook.
func (f *fixture) keepWaiting(d check.Departure, period time.Duration) {
	f.t.Helper()
	for range period / (10 * time.Second) {
		f.expect(d, "", updating)
		f.advance(10 * time.Second)
	}
}

func TestNoNewTurnWhileRookUpdates(t *testing.T) {
	for daemon, d := range map[api.CephDaemon]check.Departure{api.CephOSD: leave("b", "2", "3"), api.CephMon: leave("node-b", "b")} {
		f := underUpdate(t, daemon)
		f.expect(d, "", updating)
		f.expectNoout()
		f.setProgress("False", "it failed")
		f.expect(d, "", "")
	}
}

func TestAnOSDThatRookRestartsOpensNoTurnForItsHost(t *testing.T) {
	f := underUpdate(t, api.CephOSD)
	f.setRunning(false, "0")
	f.expect(finish("a", "0", "1"), "osd.0 down", updating)
	f.request.Turn = &check.Turn{Domain: "a", Began: f.clock.Now()}
	f.expect(finish("a", "0", "1"), "osd.0 down", "")
}

func TestAnOperatorThatCannotRunUpdatesNothing(t *testing.T) {
	f := underUpdate(t, api.CephOSD)
	f.addPod(namespace, "pending", "False", map[string]string{"app": operatorApp})
	f.expect(leave("b", "2", "3"), "", "")
	f.addPod(namespace, "running", "True", map[string]string{"app": operatorApp})
	f.expect(leave("b", "2", "3"), "", updating)
}

func TestRookIsWaitedForOnlyWhileItMakesProgress(t *testing.T) {
	f, d := underUpdate(t, api.CephOSD), leave("b", "2", "3")
	f.keepWaiting(d, rookStall)
	f.setProgress("True", "Processing OSD 0")
	f.keepWaiting(d, rookStall)

	// Rook may have been waiting for the same recovery.
	f.sim.Edit(func(s *cephsim.State) { s.OSDs[0].Behind = true })
	f.expect(d, "not clean", "not clean")
	f.advance(time.Hour)
	f.sim.Edit(func(s *cephsim.State) { s.OSDs[0].Behind = false })
	f.keepWaiting(d, rookStall)
	f.expect(d, "", "")
}
