package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// bySeniority puts first the guards that win a contested pod: those that have
// a budget already, then the older.
func bySeniority(a, b *guard) int {
	if a.hasBudget != b.hasBudget {
		if a.hasBudget {
			return -1
		}
		return 1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// apportion decides which guards get a budget. Kubernetes refuses to evict a
// pod that two budgets select, with an error that ends kubectl drain.
func apportion(guards []*guard) {
	inNamespace, names := map[string]int{}, map[types.NamespacedName]bool{}
	for _, g := range guards {
		inNamespace[g.Namespace]++
		names[types.NamespacedName{Namespace: g.Namespace, Name: g.Name}] = true
	}
	claimed := map[types.UID]*guard{}
	for _, g := range guards {
		if g.Fault != "" {
			g.block("Invalid", g.Fault)
			g.enforced = g.hasBudget
			continue
		}
		if g.tooSmall() {
			continue
		}
		g.checkForeignBudgets(names)
		redundant := g.yield(claimed)
		g.enforced = !redundant && (g.hasBudget || g.blocked == nil)
		if g.enforced && inNamespace[g.Namespace] > 1 {
			for _, pod := range g.Pods {
				claimed[pod.UID] = cmp.Or(claimed[pod.UID], g)
			}
		}
	}
}

func (g *guard) tooSmall() bool {
	return g.Spec.Quorum != nil && (g.Spec.Quorum.Size == 1 || g.Spec.Quorum.Size == 2)
}

func (g *guard) checkForeignBudgets(guards map[types.NamespacedName]bool) {
	if g.Budget != nil && !g.hasBudget {
		g.block("ForeignBudget", fmt.Sprintf("someone else's PodDisruptionBudget has the name %s; delete it, or rename the guard", g.Name))
		return
	}
	for _, budget := range g.Budgets {
		if budget.Name == g.Name || budget.Ours && guards[types.NamespacedName{Namespace: g.Namespace, Name: budget.Name}] {
			continue
		}
		if slices.ContainsFunc(g.Pods, func(pod *Pod) bool { return budget.Selector.Matches(labels.Set(pod.Labels)) }) {
			g.block("ForeignBudget", fmt.Sprintf("PodDisruptionBudget %s also selects its members; delete that budget, or narrow either selector", budget.Name))
		}
	}
}

// yield leaves contested pods to the senior guard, once that one's budget
// covers them. It reports whether no pod remains.
func (g *guard) yield(claimed map[types.UID]*guard) (redundant bool) {
	if len(claimed) == 0 {
		return false
	}
	var rival *guard
	for _, pod := range g.Pods {
		senior := claimed[pod.UID]
		if senior == nil {
			continue
		}
		if rival == nil || senior.Name < rival.Name {
			rival = senior
		}
		if senior.trusted {
			g.next.Yielded = append(g.next.Yielded, pod.UID)
		}
	}
	if rival == nil {
		return false
	}
	slices.Sort(g.next.Yielded)
	g.block("OtherGuard", fmt.Sprintf("DrainGuard %s already guards some of its members; delete one of the two, or narrow a selector", rival.Name))
	return len(g.next.Yielded) == len(g.Pods)
}
