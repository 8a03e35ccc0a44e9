package admission

import (
	"slices"
	"time"
)

// busy tells whether a drain or a person has a hand on the guard.
func (g *guard) busy() bool {
	return g.hold != "" || g.blocked != nil || len(g.next.Turn.Grants) > 0 || len(g.waiters) > 0
}

func (g *guard) healthy() bool {
	return len(g.down) == 0 && len(g.check.dirty) == 0 && !g.check.fails()
}

// neighbourhood is what Open guards need to know of the guards on their nodes.
type neighbourhood struct {
	// restless nodes have a guard that is busy or unhealthy; doubtful ones, a
	// guard whose check has yet to answer.
	restless, doubtful map[string]bool
}

// surveyNeighbours also pairs up the Open guards that share a node.
func (p *planner) surveyNeighbours() (n neighbourhood) {
	if !slices.ContainsFunc(p.enforced, p.opensAtRest) {
		return n
	}
	n = neighbourhood{restless: map[string]bool{}, doubtful: map[string]bool{}}
	open := map[string]*guard{}
	for _, g := range p.enforced {
		// The check may excuse what looks down, so a restart must not close anything before it answers.
		restless := g.busy() || !g.check.unanswered() && !g.healthy()
		opens := p.opensAtRest(g)
		if !restless && !g.check.unanswered() && !opens {
			continue
		}
		for _, m := range g.members {
			if m.Node == "" {
				continue
			}
			if restless {
				n.restless[m.Node] = true
			} else if g.check.unanswered() {
				n.doubtful[m.Node] = true
			}
			if !opens {
				continue
			}
			if other := open[m.Node]; other == nil {
				open[m.Node] = g
			} else if other != g && (g.openNeighbour == "" || other.openNeighbour == "") {
				g.openNeighbour, other.openNeighbour = other.Key(), g.Key()
			}
		}
	}
	return n
}

// chooseLimit sets the budget's limit. It reports whether only a fresh check keeps it from opening.
func (p *planner) chooseLimit(g *guard, n neighbourhood) (wantsToOpen bool) {
	g.next.Limit = LimitClosed
	if g.leaky || g.Fault != "" {
		g.next.Limit = LimitSealed
		return false
	}
	if !p.opensAtRest(g) || g.busy() || !g.healthy() {
		return false
	}
	doubt := p.Incomplete
	for _, m := range g.members {
		// Kubernetes knows no excuses, and would count such a member against the one allowed.
		if n.restless[m.Node] || m.exempt {
			return false
		}
		doubt = doubt || n.doubtful[m.Node]
	}
	switch {
	case g.trusted && g.prior.Limit == LimitOpen:
	case doubt:
		return false
	case !g.settled(p.Now) && p.needsSettling(g):
		p.wakeAt(g.settledAt)
		return false
	case !g.check.passes() || !g.check.fresh(time.Time{}, p.Now):
		return true
	}
	g.next.Limit = LimitOpen
	return false
}

// needsSettling is false only for a guard's very first budget, made while no drain is in sight.
func (p *planner) needsSettling(g *guard) bool {
	return g.hasBudget || g.LastRecord != nil || g.Status.Phase != "" || len(g.next.Queue) > 0
}
