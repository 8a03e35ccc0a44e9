package pdb

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/record"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/metrics"
	"bulkhead.dev/bulkhead/internal/settings"
	"bulkhead.dev/bulkhead/internal/snapshot"
	"bulkhead.dev/bulkhead/test/canned"
	"bulkhead.dev/bulkhead/test/released"
	"bulkhead.dev/bulkhead/workqueue"
)

// newController is for the guards that the first release had in the namespace storage, in the middle of a turn.
func newController(t *testing.T) (c *Controller, server *canned.Server, run func()) {
	time.Sleep(time.Until(released.CapturedAt))
	server = &canned.Server{Objects: slices.DeleteFunc(released.Objects(t, "turn"), func(o *unstructured.Unstructured) bool { return o.GetNamespace() == "rook-ceph" })}
	env := &kube.Env{
		Clients: server.Clients(t), Events: event.Recorder{Sink: &record.FakeRecorder{}}, Metrics: prometheus.NewRegistry(),
		Settings: settings.NewStore(), Namespace: kube.DefaultNamespace, Workers: 1,
	}
	watches := informers.NewWatches(env.Clients, 0, nil)
	source, err := snapshot.New(t.Context(), env, watches)
	if err != nil {
		t.Fatal(err)
	}
	checks, err := health.NewChecks(env, nil)
	if err != nil {
		t.Fatal(err)
	}
	c = New(env, source, Options{Checks: checks, Progress: metrics.NewProgress(nil)})
	return c, server, func() {
		stopped := make(chan error)
		go func() { stopped <- workqueue.RunAll(t.Context(), watches.Run, source.Run, c.Run) }()
		t.Cleanup(func() { <-stopped })
		time.Sleep(2 * time.Second)
	}
}

func budgetWrites(server *canned.Server) []string {
	return slices.DeleteFunc(server.Writes(), func(write string) bool { return !strings.Contains(write, "/poddisruptionbudgets/") })
}

func TestARestartInATurnWritesNoBudgetAndAHoldShutsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server, run := newController(t)
		values := settings.Defaults()
		c.env.Settings.Set(values)
		run()
		settled := len(server.Writes())
		c.replan()
		if time.Sleep(time.Second); len(budgetWrites(server)) > 0 || len(server.Writes()) != settled || c.options.Progress.Stalled() > 0 {
			t.Fatalf("it writes %q", server.Writes())
		}

		values.Hold = "backup"
		c.env.Settings.Set(values)
		synctest.Wait()
		if got := budgetWrites(server); len(got) < 2 || !strings.HasPrefix(got[0], "PUT ") {
			t.Errorf("at the moment of a hold it writes %q", got)
		}
	})
}

func TestNothingIsPlannedBeforeTheSettingsAreKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server, run := newController(t)
		if run(); len(server.Writes()) > 0 || c.options.Progress.Stalled() != 2*time.Second {
			t.Errorf("it writes %q, and has stalled for %s", server.Writes(), c.options.Progress.Stalled())
		}
	})
}

func TestAPlannerThatPanicsOnEveryTryHasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, run := newController(t)
		c.env.Settings.Set(settings.Defaults())
		c.committer = nil
		if run(); c.options.Progress.Stalled() < time.Second {
			t.Errorf("it has stalled for %s", c.options.Progress.Stalled())
		}
	})
}
