//go:build e2e

package settings_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/lab"
)

// BenchmarkEditToHold times an edit of the ConfigMap until a watch shows the hold in a guard's status.
func BenchmarkEditToHold(b *testing.B) {
	s := runningStore(b)
	changes, err := s.Client(api.DrainGuards).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0"})
	lab.Must(b, err)
	defer changes.Stop()

	var times lab.Latencies
	for i := 0; b.Loop(); i++ {
		set(b, nil)
		s.WaitPhase("store", api.Idle)
		s.staysIdle() // or the client's rate limit would be measured
		began, reason := time.Now(), fmt.Sprintf("hold-%d-", i)
		set(b, data{"BULKHEAD_HOLD": reason})
		lab.WaitChange(b, changes, func(guard *unstructured.Unstructured) bool {
			message, _, _ := unstructured.NestedString(guard.Object, "status", "message")
			return strings.Contains(message, reason)
		})
		times = append(times, time.Since(began))
	}
	times.Report(b)
}
