package informers

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Budget is a PodDisruptionBudget, ours or not, in a namespace with guards or with pods on a node in the queue.
type Budget = budget.Budget

func trimBudget(object *unstructured.Unstructured) *Budget {
	pdb, err := kube.DecodeBudget(object)
	if err != nil {
		utilruntime.HandleError(err) // the server has checked it against this very type
	}
	return budget.Read(pdb)
}

// BudgetChanged passes the spec, the record, the owner, and what the eviction API
// reads of the status; not the creation of one that we made.
func BudgetChanged(before, after *Budget) bool {
	if before == nil || after == nil {
		return after == nil || !after.Intact || after.Owner == "" || after.Status.ObservedGeneration > 0
	}
	was, is := &before.Status, &after.Status
	return before.UID != after.UID || before.Generation != after.Generation || before.Owner != after.Owner ||
		before.Annotations[api.RecordAnnotation] != after.Annotations[api.RecordAnnotation] ||
		was.ObservedGeneration != is.ObservedGeneration || was.DisruptionsAllowed != is.DisruptionsAllowed ||
		was.ExpectedPods != is.ExpectedPods || !after.Ours && was.CurrentHealthy != is.CurrentHealthy ||
		before.CountError() != after.CountError() || !maps.Equal(was.DisruptedPods, is.DisruptedPods)
}
