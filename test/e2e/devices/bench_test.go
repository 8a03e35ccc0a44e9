package devices_test

import (
	"fmt"
	"slices"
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
	r := newRig(b)
	g := r.gate(lab.PodHooks{})
	r.addDevice("disk")
	r.addClaim("claim-0")
	r.run()
	r.awaitBound("claim-0", "disk")

	var times []time.Duration
	for i := 1; b.Loop(); i++ {
		waiting := fmt.Sprint("claim-", i)
		r.addClaim(waiting)
		r.remove(ndm.Claims, fmt.Sprint("claim-", i-1))
		g.await(i)
		jobs, err := cluster.Core.BatchV1().Jobs(r.name).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + r.awaitJobs(1)[0].Name})
		r.must(err)
		claims, err := cluster.Dynamic.Resource(ndm.Claims).Namespace(r.name).Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + waiting})
		r.must(err)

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
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}
