//go:build e2e

package devices_test

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

// BenchmarkJobCompletionToBound times, through two watches, from a Job's success to the waiting claim's being Bound.
func BenchmarkJobCompletionToBound(b *testing.B) {
	s := newSite(b)
	g := s.gate(lab.PodHooks{})
	s.addDevice("disk")
	s.addClaim("claim-0")
	s.run()
	s.awaitBound("claim-0", "disk")

	var times lab.Latencies
	for i := 1; b.Loop(); i++ {
		waiting := fmt.Sprint("claim-", i)
		s.addClaim(waiting)
		s.Delete(ndm.Claims, fmt.Sprint("claim-", i-1))
		g.await(i)
		jobs, err := cluster.Core.BatchV1().Jobs(s.Namespace).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + s.awaitJobs(1)[0].Name})
		s.Must(err)
		claims, err := s.Client(ndm.Claims).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + waiting})
		s.Must(err)

		g.pass()
		for job := (&batchv1.Job{}); job.Status.Succeeded == 0; {
			job = next(b, jobs).(*batchv1.Job)
		}
		completed := time.Now()
		for claim := (&ndm.Claim{}); claim.Phase != ndm.Bound; {
			claim = ndm.ReadClaim(next(b, claims).(*unstructured.Unstructured))
		}
		times = append(times, time.Since(completed))
		jobs.Stop()
		claims.Stop()
	}
	times.Report(b)
}
