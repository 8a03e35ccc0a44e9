package planner

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/record"
)

// selectApps edits the guard's selector, and gives it those of the pods that it then matches.
func (g *Guard) selectApps(pods []*members.Pod, apps ...string) {
	g.Spec.Selector = metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: apps}},
	}
	g.Pods = slices.DeleteFunc(slices.Clone(pods), func(pod *members.Pod) bool { return !slices.Contains(apps, pod.Labels["app"]) })
}

func (g *Guard) spans(app string) bool { return g.Budget.Spans(labels.Set{"app": app}) }

func TestAnEditOntoAnotherGuardsPodsIsDeferred(t *testing.T) {
	s := newScene()
	older, quorumGuard := s.add("a", zones, "a1", "b1"), s.add("q", quorum, "c1", "d1", "e1")
	s.after(0)
	older.selectApps(slices.Concat(older.Pods, quorumGuard.Pods), "a", "q")
	s.ask("c1", "d1")
	if older.spans("q") || older.Budget.Record.Allowance != record.Sealed || !older.Status.Shows(api.ConditionReady, api.ReasonOtherGuard) {
		t.Errorf("the edited guard has %+v and %+v", older.Budget.Record, older.Status)
	}
	if got := strings.Join(s.queue(), " "); got != "c1:in d1:Turn" {
		t.Errorf("the quorum's queue is %s", got)
	}
}

func TestAMemberThatIsAwayOutlastsADeferredEdit(t *testing.T) {
	s := newScene()
	g, other := s.add("s", zones, "a1", "b1", "c1"), s.add("other", zones, "d1")
	g.operate()
	s.drain("a1", "b1")
	pods := slices.Concat(g.Pods[1:], other.Pods)
	g.selectApps(pods, "s", "other")
	s.after(time.Second)
	g.selectApps(pods, "s")
	s.after(time.Second)
	s.after(time.Minute)
	if got := strings.Join(s.queue(), " "); got != "a1:in b1:Repair" {
		t.Errorf("the queue is %s", got)
	}
}

func TestAMemberThatLeavesUnseenOutlastsAnEdit(t *testing.T) {
	s := newScene()
	g := s.add("s", zones, "a1", "b1", "c1")
	g.operate()
	s.drain("a1")
	s.Nodes["a1"].Cordoned, s.Nodes["a1"].Requested = false, false
	s.after(time.Second)
	g.selectApps(g.Pods[1:], "s")
	if s.after(time.Second); g.Status.Down != 1 {
		t.Errorf("the status is %+v", g.Status)
	}
}

func TestAnEditWaitsForAGuardThatIsNotRead(t *testing.T) {
	for name, hide := range map[string]func(*scene){
		"it is new":       func(s *scene) { s.Incomplete = true },
		"its watch fails": func(s *scene) { s.add("heir", zones).WatchError = errors.New("list pods") },
	} {
		s := newScene()
		g := s.add("s", zones, "a1", "b1")
		s.after(0)
		hide(s)
		g.selectApps(g.Pods, "none")
		if s.after(time.Second); !g.spans("s") {
			t.Errorf("%s: the pods are given up", name)
		}
		s.Incomplete, s.Guards = false, s.Guards[:1]
		if s.after(time.Second); g.spans("s") {
			t.Errorf("%s: the edit is never put in force", name)
		}
	}
}

func TestGuardsExchangePodsAsAdvised(t *testing.T) {
	s := newScene()
	a, b := s.add("a", zones, "a1", "b1"), s.add("b", zones, "a1", "b1")
	pods := slices.Concat(a.Pods, b.Pods)
	s.after(0)
	edit := func(ofA, ofB string) {
		a.selectApps(pods, strings.Fields(ofA)...)
		b.selectApps(pods, strings.Fields(ofB)...)
		s.after(time.Minute)
	}
	if edit("b", "a"); !a.spans("a") || !b.spans("b") || !strings.Contains(a.Status.Message, "select all and the other none") {
		t.Fatalf("status says %s", a.Status.Message)
	}
	edit("a b", "none")
	if edit("b", "a"); !a.spans("b") || !b.spans("a") || a.Status.Phase != api.Idle || b.Status.Phase != api.Idle {
		t.Errorf("status says %s, and %s", a.Status.Message, b.Status.Message)
	}
}
