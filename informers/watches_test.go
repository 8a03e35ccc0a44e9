package informers

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"bulkhead.dev/bulkhead/test/canned"
)

func TestWatchesAreSharedAndStopWithTheirOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &canned.Server{}
		watches := NewWatches(server.Clients(t), 0, nil)
		expect := func(when string, want ...string) {
			t.Helper()
			if synctest.Wait(); !slices.Equal(server.Watches(), want) {
				t.Errorf("%s the watches are %q, want %q", when, server.Watches(), want)
			}
		}
		if first := watches.Nodes(); first != watches.Nodes() {
			t.Error("nodes have two caches")
		}
		expect("before Run")

		ctx, stop := context.WithCancel(t.Context())
		go watches.Run(ctx) //nolint:errcheck // it never fails
		one := watches.Members(Scope{Namespace: "ns", Labels: "app=one"})
		watches.Members(Scope{Namespace: "ns", Labels: "app=two"})
		time.Sleep(time.Second)
		expect("in Run", "/api/v1/namespaces/ns/pods app=one", "/api/v1/namespaces/ns/pods app=two", "/api/v1/nodes")
		one.Close()
		expect("after Close", "/api/v1/namespaces/ns/pods app=two", "/api/v1/nodes")
		stop()
		expect("after Run")
	})
}

func TestAWatchWaitsForItsCRD(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var installed atomic.Bool
		server := &canned.Server{Fail: func(*http.Request) int { return map[bool]int{false: http.StatusNotFound}[installed.Load()] }}
		watches := NewWatches(server.Clients(t), 0, nil)
		guards := watches.Guards()
		go watches.Run(t.Context()) //nolint:errcheck // it never fails
		if time.Sleep(time.Minute); guards.Filled() || guards.failing.Load() != nil {
			t.Fatal("it has tried to list a resource that is not there")
		}
		installed.Store(true)
		if time.Sleep(2 * discoveryInterval); !guards.Filled() {
			t.Error("it has not noticed the CRD")
		}
	})
}

func TestAWatchThatHangsStaysHungWhenOthersOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &canned.Server{Fail: func(r *http.Request) int { return map[bool]int{true: canned.Hang}[r.URL.Path == "/api/v1/nodes"] }}
		watches := NewWatches(server.Clients(t), 0, nil)
		nodes := watches.Nodes()
		go watches.Run(t.Context()) //nolint:errcheck // it never fails
		time.Sleep(hangAfter + time.Second)
		before := nodes.Failure()
		watches.StatefulSets("ns")
		if time.Sleep(time.Second); before == nil || nodes.Failure() == nil {
			t.Errorf("before: %v; after: %v", before, nodes.Failure())
		}
	})
}
