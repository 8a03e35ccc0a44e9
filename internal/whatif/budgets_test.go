package whatif

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/planner"
	"bulkhead.dev/bulkhead/internal/record"
)

func TestBudgetsAreJudgedAsTheEvictionAPIDoes(t *testing.T) {
	type world struct {
		pod   corev1.Pod
		pdb   policyv1.PodDisruptionBudget
		guard planner.Guard
	}
	for name, c := range map[string]struct {
		edit   func(*world)
		blocks bool
	}{
		"at its limit":        {func(*world) {}, true},
		"with one to spare":   {func(w *world) { w.pdb.Status.DisruptionsAllowed = 1 }, false},
		"not yet counted":     {func(w *world) { w.pdb.Status.DisruptionsAllowed, w.pdb.Generation = 1, 1 }, true},
		"another namespace":   {func(w *world) { w.pod.Namespace = "other" }, false},
		"no selector":         {func(w *world) { w.pdb.Spec.Selector = nil }, false},
		"a pending pod":       {func(w *world) { w.pod.Status.Phase = corev1.PodPending }, false},
		"a terminating pod":   {func(w *world) { w.pod.DeletionTimestamp = &metav1.Time{} }, false},
		"a mirror pod":        {func(w *world) { w.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }, false},
		"unready, and needed": {func(w *world) { w.pod.Status.Conditions, w.pdb.Status.CurrentHealthy = nil, 1 }, true},
		"unready, and spare":  {func(w *world) { w.pod.Status.Conditions = nil }, false},
		"unready, always allowed": {func(w *world) {
			w.pod.Status.Conditions, w.pdb.Status.CurrentHealthy, w.pdb.Spec.UnhealthyPodEvictionPolicy = nil, 0, ptr.To(policyv1.AlwaysAllow)
		}, false},
		"a DaemonSet's pod": {func(w *world) {
			w.pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Controller: ptr.To(true)}}
		}, false},
		"a guard's":          {func(w *world) { w.guard.Name = w.pdb.Name }, false},
		"an invalid guard's": {func(w *world) { w.guard.Name, w.guard.SpecError = w.pdb.Name, errors.New("invalid") }, true},
	} {
		w := world{guard: planner.Guard{DrainGuard: &api.DrainGuard{}, Rules: &planner.Rules{}}}
		w.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		w.pdb.Name, w.pdb.Spec.Selector = "budget", &metav1.LabelSelector{}
		w.pdb.Status.CurrentHealthy, w.pdb.Status.DesiredHealthy = 2, 2
		c.edit(&w)
		a := &Answer{}
		a.judgeBudgets([]corev1.Pod{w.pod}, []*policyv1.PodDisruptionBudget{&w.pdb},
			&planner.Plan{Guards: []*planner.Outcome{{Guard: &w.guard, Change: planner.Change{Record: &record.Record{}}}}})
		if len(a.Obstacles) > 0 != c.blocks {
			t.Errorf("%s: got %v", name, a.Obstacles)
		}
	}
}
