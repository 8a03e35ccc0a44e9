//go:build soak

package soak_test

import (
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/lab"
)

const (
	mebibyte = 1 << 20
	// The slack is for idle connections, and for what has a bound but fills slowly, such as
	// the Event recorder's memory. It is less than a wave's drains, and 3 KiB for each guard.
	goroutineSlack = 5
	heapSlack      = 3 * mebibyte

	guardsAtOnce = 100
)

// usage is what a process holds on to.
type usage struct{ goroutines, heap, resident float64 }

func (u usage) String() string {
	return fmt.Sprintf("%.0f goroutines, %.1f MiB of live heap, %.1f MiB resident", u.goroutines, u.heap/mebibyte, u.resident/mebibyte)
}

// usageOf takes the least of a few readings, which leaves out a check or a request that is under way.
func (s *soak) usageOf(replica *lab.Metered) usage {
	if replica.Exited() {
		s.t.Fatalf("the leader has ended, from faults that it should outlive")
	}
	least := usage{math.Inf(1), math.Inf(1), math.Inf(1)}
	for range 5 {
		replica.Profile(s.t, "heap?gc=1")
		least.heap = min(least.heap, replica.Metric(s.t, "go_memstats_heap_alloc_bytes"))
		least.goroutines = min(least.goroutines, replica.Metric(s.t, "go_goroutines"))
		least.resident = min(least.resident, replica.Metric(s.t, "process_resident_memory_bytes"))
		time.Sleep(tick)
	}
	return least
}

// wantUsage waits until the leader holds no more than it did.
func (s *soak) wantUsage(after string, leader *lab.Metered, before usage) {
	var now usage
	for began := time.Now(); time.Since(began) < lab.Patience; {
		if now = s.usageOf(leader); now.goroutines <= before.goroutines+goroutineSlack && now.heap <= before.heap+heapSlack {
			s.t.Logf("after %s: %s", after, now)
			return
		}
	}
	s.t.Errorf("after %s: %s\nbefore: %s\n%s", after, now, before, leader.Profile(s.t, "goroutine?debug=1"))
}

// churnGuards makes guards in batches, and deletes each batch once it is served.
// Each has a selector, and so watches, of its own; each batch has a namespace.
func (s *soak) churnGuards(count int) {
	for made := 0; made < count; made += guardsAtOnce {
		namespace := s.Namespace(s.t, "churn")
		for i := range guardsAtOnce {
			s.AddGuard(s.t, namespace, fmt.Sprint("guard-", made+i), lab.ByZone+healthCheck)
		}
		budgets := func(want int) func() bool {
			return func() bool {
				list, err := s.Core.PolicyV1().PodDisruptionBudgets(namespace).List(s.t.Context(), metav1.ListOptions{})
				lab.Must(s.t, err)
				return len(list.Items) == want
			}
		}
		s.until("the budgets of new guards", budgets(guardsAtOnce))
		s.until("the status of new guards", func() bool {
			return !slices.ContainsFunc(s.Guards(s.t, namespace), func(g api.DrainGuard) bool { return g.Status.Phase == "" })
		})
		lab.Must(s.t, s.Dynamic.Resource(api.DrainGuards).Namespace(namespace).DeleteCollection(s.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		s.until("the budgets to go with their guards", budgets(0))
		if done := made + guardsAtOnce; done == count/2 {
			s.t.Logf("after %d guards: %s", done, s.usageOf(s.leader()))
		}
	}
}
