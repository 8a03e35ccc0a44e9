package informers

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
)

// guardedBudget is a PodDisruptionBudget, ours or not, in a namespace with guards.
type guardedBudget struct {
	metav1.ObjectMeta
	state *admission.Budget
	// record is the annotation's text.
	record string
}

func trimGuardedBudget(object *unstructured.Unstructured) *guardedBudget {
	pdb, err := budget.Decode(object)
	if err != nil {
		utilruntime.HandleError(err) // the server has checked it against this very type
	}
	return &guardedBudget{ObjectMeta: identity(object), state: budget.Read(pdb), record: pdb.Annotations[api.RecordAnnotation]}
}

// guardedBudgetChanged passes the spec, the record, the owner and allowed
// evictions; not the counts in status, nor the creation of one that we made.
func guardedBudgetChanged(before, after *guardedBudget) bool {
	if before == nil || after == nil {
		return after == nil || !after.state.Intact || after.state.Owner == "" || len(after.state.Disrupted) > 0
	}
	was, is := before.state, after.state
	return was.UID != is.UID || was.Generation != is.Generation || was.Owner != is.Owner ||
		before.record != after.record || !maps.Equal(was.Disrupted, is.Disrupted)
}
