package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/members"
)

// assignBudgets reads the specs, the pods and all budgets. It decides which guards are enforced, and
// which pods each leaves to another: Kubernetes refuses to evict a pod that two budgets select, with
// an error that ends kubectl drain.
func (p *planner) assignBudgets() {
	byNamespace := map[string][]*guard{}
	for _, in := range p.Guards {
		p.guards = append(p.guards, newGuard(p.Snapshot, in))
	}
	slices.SortFunc(p.guards, bySeniority)
	for rank, g := range p.guards {
		g.rank = rank
		byNamespace[g.Namespace] = append(byNamespace[g.Namespace], g)
	}
	for _, guards := range byNamespace {
		assignIn(guards)
	}
	slices.SortFunc(p.guards, byName)
	p.enforced = slices.DeleteFunc(slices.Clone(p.guards), func(g *guard) bool { return !g.enforced })
}

// bySeniority puts first the guards that win a contested pod: those that have a budget already, then the older.
func bySeniority(a, b *guard) int {
	switch {
	case a.hasBudget == b.hasBudget:
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), byName(a, b))
	case a.hasBudget:
		return -1
	}
	return 1
}

func byName(a, b *guard) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// assignIn takes the guards of one namespace, by seniority.
func assignIn(guards []*guard) {
	foreign, claimed := foreignBudgets(guards), map[types.UID]*guard{}
	for i, g := range guards {
		if g.unknown {
			g.block(api.ReasonInvalid, g.whyUnknown())
			g.enforced = g.hasBudget
			continue
		}
		if g.Limits.Waiver != "" {
			continue
		}
		g.checkForeignBudgets(foreign)
		redundant := g.yield(claimed)
		g.enforced = !redundant && (g.hasBudget || g.blocked == nil)
		if hasJuniors := i < len(guards)-1; g.enforced && hasJuniors {
			for _, pod := range g.Pods {
				claimed[pod.UID] = cmp.Or(claimed[pod.UID], g)
			}
		}
	}
}

func (g *guard) whyUnknown() string {
	if g.SpecError != nil {
		return "its spec is not valid: " + g.SpecError.Error()
	}
	return "Bulkhead cannot " + g.WatchError.Error()
}

// foreignBudgets returns, sorted by name, those in the guards' namespace that are no guard's own.
func foreignBudgets(guards []*guard) []*budget.Budget {
	names := make(map[string]bool, len(guards))
	for _, g := range guards {
		names[g.Name] = true
	}
	foreign := slices.DeleteFunc(slices.Clone(guards[0].Budgets), func(b *budget.Budget) bool { return b.Ours && names[b.Name] })
	slices.SortFunc(foreign, func(a, b *budget.Budget) int { return strings.Compare(a.Name, b.Name) })
	return foreign
}

func (g *guard) checkForeignBudgets(foreign []*budget.Budget) {
	if g.Budget != nil && !g.hasBudget {
		g.block(api.ReasonForeignBudget, fmt.Sprintf("someone else's PodDisruptionBudget has the name %s; delete it, or rename the guard",
			g.Name))
	}
	for _, b := range foreign {
		if b.Name != g.Name && slices.ContainsFunc(g.Pods, func(pod *members.Pod) bool { return b.Selector.Matches(labels.Set(pod.Labels)) }) {
			g.block(api.ReasonForeignBudget, fmt.Sprintf("PodDisruptionBudget %s also selects its members; "+
				"delete that budget, or narrow either selector", b.Name))
		}
	}
}

// yield leaves contested pods to the senior guard, once that one's budget covers them. It reports whether no pod remains.
func (g *guard) yield(claimed map[types.UID]*guard) (redundant bool) {
	var rivals []string
	for _, pod := range g.Pods {
		senior := claimed[pod.UID]
		if senior == nil {
			continue
		}
		rivals = append(rivals, senior.Name)
		if senior.trusted {
			g.next.Yielded = append(g.next.Yielded, pod.UID)
		}
	}
	if len(rivals) == 0 {
		return false
	}
	slices.Sort(g.next.Yielded)
	g.block(api.ReasonOtherGuard, fmt.Sprintf("DrainGuard %s already guards some of its members; delete one of the two, or narrow a selector",
		slices.Min(rivals)))
	return len(g.next.Yielded) == len(g.Pods)
}
