//go:build e2e

package csi_test

import (
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/test/lab"
)

// BenchmarkEditToDriver times an edit of the ConfigMap until a watch shows it in the Driver that is written last.
func BenchmarkEditToDriver(b *testing.B) {
	s := running(b, data{})
	changes, err := s.client(rbd).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + s.name(rbd)})
	s.Must(err)
	defer changes.Stop()

	var times lab.Latencies
	for i := 0; b.Loop(); i++ {
		s.settle() // an edit that joins an open burst would be served early
		began, want := time.Now(), strconv.Itoa(i)
		s.set(data{"CSI_CLUSTER_NAME": want})
		lab.WaitChange(b, changes, func(driver *unstructured.Unstructured) bool {
			name, _, _ := unstructured.NestedString(driver.Object, "spec", "clusterName")
			return name == want
		})
		times = append(times, time.Since(began))
	}
	times.Report(b)
}
