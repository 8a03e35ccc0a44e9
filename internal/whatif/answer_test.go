package whatif

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/planner"
	"bulkhead.dev/bulkhead/internal/record"
)

func TestAShutBudgetIsAnObstacleUnlessThePlannerSpeaksForIt(t *testing.T) {
	for _, c := range []struct {
		guard   string
		healthy api.Reason
		blocks  bool
	}{{"other", api.ReasonMembersUp, true}, {"budget", api.ReasonMembersUp, false}, {"budget", api.ReasonUnknown, true}} {
		b, g := &budget.Budget{Selector: labels.Everything()}, &api.DrainGuard{}
		b.Name, g.Name = "budget", c.guard
		g.Status.Conditions = []metav1.Condition{{Type: api.ConditionHealthy, Reason: string(c.healthy)}}
		a := &Answer{}
		a.judgeBudgets(&budget.Evictions{Pods: []*budget.Pod{{Name: "pod", Ready: true}}, Budgets: []*budget.Budget{b}},
			&planner.Plan{Guards: []*planner.Outcome{{Guard: &planner.Guard{DrainGuard: g}, Change: planner.Change{Record: &record.Record{}}}}})
		if len(a.Obstacles) > 0 != c.blocks {
			t.Errorf("%+v: got %v", c, a.Obstacles)
		}
	}
}
