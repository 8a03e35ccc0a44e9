package planner

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

var last = api.Spec{FailureDomain: zones.FailureDomain, LeaveLast: true, Idle: api.Open}

func granted(g *Guard) int { return len(g.Budget.Record.Turn.Grants) }

func TestLastMemberStaysUntilTheOthersHaveLeft(t *testing.T) {
	s := newScene()
	store, manager := s.add("store", zones, "a1", "a1", "b1"), s.add("manager", last, "a1")
	s.ask("a1", "b1")
	for left := range 2 {
		if granted(store) != 2 || granted(manager) != 0 || manager.Budget.Record.Allowance != record.Closed {
			t.Fatalf("with %d members gone the store has %d grants, and the manager %+v", left, granted(store), manager.Budget.Record)
		}
		store.Pods[left].Terminating = true
		s.after(0)
	}
	if granted(manager) != 1 {
		t.Errorf("the manager has %d grants, and the queue is %q", granted(manager), s.queue())
	}
}

func TestLastGuardHasItsSayInTheAdmission(t *testing.T) {
	s := newScene()
	store := s.add("store", zones, "a1", "b1")
	s.add("manager", last, "a1").Spec.Hold = "backup"
	s.ask("a1")
	if got := s.queue(); granted(store) != 0 || !slices.Equal(got, []string{"a1:Hold"}) {
		t.Errorf("the store has %d grants, and the queue is %q", granted(store), got)
	}
}

func TestLastGuardIsOpenOnlyAwayFromOtherMembers(t *testing.T) {
	for node, want := range map[string]record.Allowance{"a1": record.Closed, "z1": record.Open} {
		s := newScene()
		voters := s.add("voters", api.Spec{Quorum: &api.Quorum{}, Idle: api.Open}, "a1", "b1", "c1")
		manager := s.add("manager", last, node)
		s.after(0)
		if got := manager.Budget.Record.Allowance; got != want || voters.Budget.Record.Allowance != record.Open {
			t.Errorf("on %s its budget is %s, want %s; the voters' is %s", node, got, want, voters.Budget.Record.Allowance)
		}
		if meta.IsStatusConditionTrue(voters.Status.Conditions, api.ConditionAtRisk) {
			t.Errorf("on %s the voters are %v", node, voters.Status.Conditions)
		}
	}
}
