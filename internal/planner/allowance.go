package planner

import (
	"slices"
	"time"

	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/record"
)

// chooseAllowances reads each guard's turn, waiters and health, and those of the guards on the same
// nodes. It decides what each budget allows the pods that it selects.
func (p *planner) chooseAllowances() {
	n := neighbours{restless: map[string]bool{}, unanswered: map[string]bool{}, open: map[string]*guard{}}
	if slices.ContainsFunc(p.enforced, p.opensAtRest) {
		for _, g := range p.enforced {
			n.add(g, p.opensAtRest(g))
		}
	}
	for _, g := range p.enforced {
		g.next.Allowance = p.allowance(g, &n)
	}
}

// busy tells whether a drain or a person has a hand on the guard.
func (g *guard) busy() bool {
	return g.hold != "" || g.blocked != nil || len(g.next.Turn.Grants) > 0 || len(g.waiters) > 0
}

func (g *guard) healthy() bool {
	return len(g.down) == 0 && len(g.check.dirty) == 0 && !g.check.fails()
}

// neighbours is what Open guards need to know of the guards on their nodes, by node.
type neighbours struct {
	// restless nodes have a guard that is busy or unhealthy; unanswered ones, a guard whose check has yet to answer.
	restless, unanswered map[string]bool
	// open has the first guard that opens at rest.
	open map[string]*guard
}

// add also pairs up the Open guards that share a node.
func (n *neighbours) add(g *guard, opens bool) {
	// The check may excuse what looks down, so a restart must not close anything before it answers.
	restless := g.busy() || !g.check.unanswered() && !g.healthy()
	for _, m := range g.members {
		if m.Node == "" {
			continue
		}
		if restless {
			n.restless[m.Node] = true
		} else if g.check.unanswered() {
			n.unanswered[m.Node] = true
		}
		if other := n.open[m.Node]; opens && other == nil {
			n.open[m.Node] = g
		} else if opens && other != g && (g.openNeighbour == "" || other.openNeighbour == "") {
			g.openNeighbour, other.openNeighbour = other.Key(), g.Key()
		}
	}
}

func (p *planner) allowance(g *guard, n *neighbours) record.Allowance {
	switch {
	case g.uncountable || g.unknown:
		return record.Sealed
	// Kubernetes knows no excuses, and would count an exempt member against the one allowed.
	case !p.opensAtRest(g), g.busy(), !g.healthy(), g.members.Any(func(m *members.Member) bool { return m.Exempt || n.restless[m.Node] }):
	case g.trusted && g.prior.Allowance == record.Open:
		return record.Open
	case p.Incomplete || g.members.Any(func(m *members.Member) bool { return n.unanswered[m.Node] }):
	case !g.settled(p.Now) && g.needsSettling():
		p.wakeAt(g.SettledAt())
	case !g.check.passes() || !g.check.fresh(time.Time{}, p.Now):
		g.opensOnPass = true
	default:
		return record.Open
	}
	return record.Closed
}
