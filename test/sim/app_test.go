package sim_test

import (
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/budget"
)

// slowClient is the longest pause between two tries that the planner allows for.
const slowClient = 25 * time.Second

// app is someone else's, on local disks, under a budget with maxUnavailable: 1.
type app struct {
	homes []*node
	// missing are the homes that lack their pod.
	missing []*node
}

func (w *world) addApp() {
	w.app = &app{}
	for _, n := range w.nodes {
		if !w.dice.oneIn(3) {
			w.app.homes = append(w.app.homes, n)
			w.log("there is an app on", n.name)
		}
	}
}

func (a *app) runsOn(n *node) bool {
	return a != nil && slices.Contains(a.homes, n) && !slices.Contains(a.missing, n)
}

// evictApp reports whether the node is free of it.
func (w *world) evictApp(n *node) bool {
	if w.app.runsOn(n) && len(w.app.missing) == 0 {
		w.removeApp(n)
	}
	return !w.app.runsOn(n)
}

func (w *world) removeApp(n *node) {
	w.log("the app leaves", n.name)
	w.app = &app{w.app.homes, append(slices.Clone(w.app.missing), n)}
	w.changes++
}

func (w *world) progressApp() {
	if w.app == nil {
		return
	}
	if i := slices.IndexFunc(w.app.missing, func(n *node) bool { return w.view(n).Ready && !w.view(n).Cordoned }); i >= 0 {
		w.log("the app returns to", w.app.missing[i].name)
		w.app = &app{w.app.homes, slices.Delete(slices.Clone(w.app.missing), i, i+1)}
		w.changes++
	}
}

// evictionsOn is what the watches of a node show.
func (a *app) evictionsOn(n *node) *budget.Evictions {
	if !a.runsOn(n) {
		return &budget.Evictions{}
	}
	size, healthy := int32(len(a.homes)), int32(len(a.homes)-len(a.missing))
	b := &budget.Budget{Selector: labels.Everything()}
	b.Namespace, b.Name = "apps", "app"
	b.Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: size, DesiredHealthy: size - 1, CurrentHealthy: healthy, DisruptionsAllowed: max(0, healthy-size+1),
	}
	return &budget.Evictions{Pods: []*budget.Pod{{Namespace: "apps", Name: "app-" + n.name, Ready: true}}, Budgets: []*budget.Budget{b}}
}
