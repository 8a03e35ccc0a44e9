package budget

import (
	"fmt"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestBudgetsAreJudgedAsTheEvictionAPIDoes(t *testing.T) {
	type world struct {
		pod    Pod
		pdb    policyv1.PodDisruptionBudget
		second bool
	}
	for name, c := range map[string]struct {
		edit func(*world)
		want []Verdict
	}{
		"whole, and at its limit": {func(*world) {}, []Verdict{Forbidden}},
		"missing a pod":           {func(w *world) { w.pdb.Status.ExpectedPods = 3 }, []Verdict{Spent}},
		"just spent":              {func(w *world) { w.pdb.Status.DisruptedPods = map[string]metav1.Time{"other": {}} }, []Verdict{Spent}},
		"with one to spare":       {func(w *world) { w.pdb.Status.DisruptionsAllowed = 1 }, []Verdict{Allowed}},
		"not yet counted":         {func(w *world) { w.pdb.Status.DisruptionsAllowed, w.pdb.Generation = 1, 1 }, []Verdict{Forbidden}},
		"one of two":              {func(w *world) { w.pdb.Status.DisruptionsAllowed, w.second = 1, true }, []Verdict{Forbidden, Allowed, Allowed}},
		"another namespace":       {func(w *world) { w.pod.Namespace = "other" }, nil},
		"no selector":             {func(w *world) { w.pdb.Spec.Selector = nil }, nil},
		"unready, and needed":     {func(w *world) { w.pod.Ready, w.pdb.Status.CurrentHealthy = false, 1 }, []Verdict{Spent}},
		"unready, and spare":      {func(w *world) { w.pod.Ready = false }, nil},
		"unready, always allowed": {func(w *world) {
			w.pod.Ready, w.pdb.Status.CurrentHealthy, w.pdb.Spec.UnhealthyPodEvictionPolicy = false, 0, ptr.To(policyv1.AlwaysAllow)
		}, nil},
	} {
		w := world{pod: Pod{Name: "pod", Ready: true}}
		w.pdb.Name, w.pdb.Spec.Selector = "budget", &metav1.LabelSelector{}
		w.pdb.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, ExpectedPods: 2}
		c.edit(&w)
		evictions := Evictions{Pods: []*Pod{&w.pod}, Budgets: []*Budget{Read(&w.pdb)}}
		if w.second {
			evictions.Budgets = append(evictions.Budgets, Read(&w.pdb))
		}
		var got []Verdict
		for _, demand := range evictions.Demands(func(*Budget) bool { return true }) {
			got = append(got, demand.Verdict)
		}
		if fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
