package lab

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// WaitChange reads a watch until an object of type T satisfies done. Unlike Eventually it adds no delay.
func WaitChange[T any](t TB, changes watch.Interface, done func(T) bool) {
	t.Helper()
	limit := time.After(Patience)
	for {
		select {
		case change, open := <-changes.ResultChan():
			if !open {
				t.Fatalf("the watch has ended")
			}
			if object, ok := change.Object.(T); ok && done(object) {
				return
			}
		case <-limit:
			t.Fatalf("the change did not come within %s%s", Patience, servers.logs())
		}
	}
}

// Latencies are the times that a benchmark has measured.
type Latencies []time.Duration

// Report gives the median and the worst time in place of ns/op.
func (l Latencies) Report(b interface{ ReportMetric(float64, string) }) {
	slices.Sort(l)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(l[len(l)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(l[len(l)-1].Seconds()*1000, "max-ms")
}
