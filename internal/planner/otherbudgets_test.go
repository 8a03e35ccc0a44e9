package planner

import (
	"slices"
	"strings"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/budget"
)

var (
	allowing   = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 3, DesiredHealthy: 2, DisruptionsAllowed: 1}
	spent      = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 2, DesiredHealthy: 2}
	forbidding = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 3, DesiredHealthy: 3}
)

// runApp gives each of the nodes a pod under someone else's budget.
func (s *scene) runApp(status policyv1.PodDisruptionBudgetStatus, nodes ...string) {
	b := &budget.Budget{Selector: labels.Everything()}
	b.Namespace, b.Name, b.Status = "apps", "web", status
	for _, node := range nodes {
		s.Evictions[node] = &budget.Evictions{Pods: []*budget.Pod{{Namespace: "apps", Name: "web-" + node, Ready: true}}, Budgets: []*budget.Budget{b}}
	}
}

// drain is ask with a cordon.
func (s *scene) drain(nodes ...string) {
	s.after(0)
	for _, node := range nodes {
		s.Nodes[node].Cordoned = true
		s.ask(node)
	}
}

func TestOtherPeoplesBudgets(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*scene)
		want string
	}{
		"the node that has spent it goes": {func(s *scene) {
			s.runApp(spent, "a1", "b1")
			s.drain("a1", "b1", "c1")
		}, "c1:in a1:Turn b1:Turn"},
		"until one has, none does": {func(s *scene) {
			s.runApp(allowing, "a1", "b1")
			s.drain("a1", "b1")
		}, "a1:Settling b1:Turn"},
		"unless the drain does not want those pods": {func(s *scene) {
			s.runApp(allowing, "a1")
			s.drain("a1")
			s.after(evictedWithin)
		}, "a1:in"},
		"an unused turn is then taken back for the node that spends it": {func(s *scene) {
			s.runApp(allowing, "a1")
			s.drain("a1")
			s.after(evictedWithin)
			s.runApp(spent, "a1")
			s.drain("b1")
			s.after(5 * time.Second)
		}, "b1:in a1:Turn"},
		"a node that is kept waits, even alone": {func(s *scene) {
			s.runApp(spent, "a1")
			s.drain("a1")
			s.after(time.Hour)
		}, "a1:Budget"},
		"all that are kept are in a deadlock": {func(s *scene) {
			s.runApp(spent, "a1", "b1")
			s.drain("a1", "b1")
			s.after(stuckAfter)
		}, "a1:Deadlock b1:Deadlock"},
		"a node under a budget that spares none goes last": {func(s *scene) {
			s.runApp(forbidding, "a1")
			s.drain("a1", "b1")
		}, "b1:in a1:Turn"},
		"but it goes": {func(s *scene) {
			s.runApp(forbidding, "a1")
			s.drain("a1")
			s.after(othersAskWithin)
		}, "a1:in"},
		"and if it then cannot finish, that is named": {func(s *scene) {
			s.runApp(forbidding, "a1")
			s.drain("a1")
			s.after(othersAskWithin)
			s.Guards[0].Pods = s.Guards[0].Pods[1:]
			s.drain("b1")
			s.after(stuckAfter)
		}, "a1:Deadlock b1:Deadlock"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.add("s", zones, "a1", "b1", "c1")
			c.play(s)
			if got := strings.Join(s.queue(), " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			// `bulkhead check` starts with no memory.
			if s.Carried = (Carried{}); strings.Contains(c.want, "Deadlock") {
				if s.after(0); strings.Join(s.queue(), " ") != c.want {
					t.Errorf("after a restart, got %q", s.queue())
				}
			}
		})
	}
}

func TestOnlyTheNodeThatIsNextIsWatched(t *testing.T) {
	s := newScene()
	g := s.add("s", zones, "a1", "b1", "c1")
	s.drain("a1", "b1", "c1")
	if !slices.Equal(s.plan.Watch, []string{"a1"}) {
		t.Errorf("it watches %v", s.plan.Watch)
	}
	g.Pods = g.Pods[1:]
	if s.after(0); len(s.plan.Watch) > 0 {
		t.Errorf("with a1 empty, it watches %v", s.plan.Watch)
	}
}
