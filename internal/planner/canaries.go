package planner

import (
	"slices"
	"time"

	"bulkhead.dev/bulkhead/internal/members"
)

// canaryWithin is how long a node that takes pods may lack its canary, as after an uncordon.
const canaryWithin = 15 * time.Second

// findMissingCanaries reads the members' nodes, the canaries and the records. It decides p.noCanary, and has each
// guard record its share: once a node is cordoned, nothing else tells a canary that never ran from one that was evicted.
func (p *planner) findMissingCanaries() {
	p.noCanary = map[string]bool{}
	if !p.Settings.Canaries {
		return
	}
	guardsOn := map[*members.Node][]*guard{}
	for _, g := range p.enforced {
		if g.unknown {
			g.next.NoCanary = g.prior.NoCanary
		}
		for _, m := range g.members {
			if !m.Pod.OnNode() || p.HasCanary(m.Pod.Node) {
				continue
			}
			if node := p.Nodes[m.Pod.Node]; node != nil && !node.IsKarpenters() {
				guardsOn[node] = append(guardsOn[node], g)
			}
		}
	}
	for node, guards := range guardsOn {
		p.noCanary[node.Name] = p.neverHadCanary(node, guards)
		for _, g := range slices.Compact(guards) {
			if p.noCanary[node.Name] {
				g.next.NoCanary = append(g.next.NoCanary, node.Name)
			}
		}
	}
	for _, g := range p.enforced {
		if !g.unknown {
			slices.Sort(g.next.NoCanary)
		}
	}
}

// neverHadCanary takes a node that has none now, and the guards with members on it.
func (p *planner) neverHadCanary(node *members.Node, guards []*guard) bool {
	lacks := state{what: lacksCanary, of: node.UID}
	recorded := slices.ContainsFunc(guards, func(g *guard) bool {
		_, found := slices.BinarySearch(g.prior.NoCanary, node.Name)
		return found
	})
	switch {
	case recorded:
		return true
	case !SignalOn(node, p.Settings.DrainTaints).Repels:
		return node.Ready && (p.lasted(lacks, canaryWithin) || p.CanaryRefusal(node.Name) != "")
	case p.noted(lacks): // the cordon came before the canary, and its refusal may come after both
		p.note(lacks)
		return p.CanaryRefusal(node.Name) != ""
	}
	// In doubt it is a drain: an idle cordon then costs a turn, where a drain that is missed would never end.
	return !p.Incomplete && !slices.ContainsFunc(guards, func(g *guard) bool { return !g.isNew() })
}

// isNew tells whether the guard has yet to be seen, and takes over no budget.
func (g *guard) isNew() bool { return !g.hasBudget && g.LastRecord == nil && g.Status.Phase == "" }
