package admission

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// openTurn carries over the grants that are used, or that a draining node may
// still use. The rest are taken back.
func (p *planner) openTurn(g *guard) {
	turn := g.prior.Turn
	standing := g.standingPods(g.prior.Excluded())
	told := map[string]bool{}
	turn.Grants = slices.DeleteFunc(slices.Clone(turn.Grants), func(grant Grant) bool {
		if g.Fault == "" && (standing[grant.Pod] == nil || p.backs(g, grant)) {
			return false
		}
		g.tookBack = true
		if g.trusted && !told[grant.Node] {
			told[grant.Node] = true
			g.notify(grant.Node, false, "AdmissionRevoked", fmt.Sprintf("Guard %s took back its admission of node %s: %s", g.Key(), grant.Node, g.whyUnbacked()))
		}
		return true
	})
	g.next.Turn = turn

	for _, uid := range g.prior.Yielded {
		if _, still := slices.BinarySearch(g.next.Yielded, uid); !still && standing[uid] != nil {
			g.tookBack = true
		}
	}
}

// backs tells whether a drain's stake accounts for a grant, so that retest will judge it.
func (p *planner) backs(g *guard, grant Grant) bool {
	d := p.drains[grant.Node]
	return d != nil && d.draining && slices.ContainsFunc(d.stakes, func(s *stake) bool {
		return s.guard == g && slices.ContainsFunc(s.granted, func(m *member) bool { return m.pod.UID == grant.Pod })
	})
}

func (g *guard) whyUnbacked() string {
	if g.blocked != nil {
		return g.blocked.message
	}
	return "it is no longer draining"
}

// over tells whether a grant's pod has left, and its member is back or no longer counts.
func (g *guard) over(grant Grant) bool {
	m := g.member(grant.Member)
	return m == nil || !m.down() && !holds(m, grant.Pod)
}

func holds(m *member, pod types.UID) bool {
	return m.pod != nil && m.pod.UID == pod && m.pod.standing()
}

// turnPlaces are the places that the open turn has a right to make dirty.
func (g *guard) turnPlaces() []string {
	if g.Spec.Quorum == nil {
		return []string{g.prior.Turn.Domain}
	}
	return grantNodes(g.prior.Turn.Grants)
}

func grantNodes(grants []Grant) []string {
	nodes := make([]string, len(grants))
	for i, grant := range grants {
		nodes[i] = grant.Node
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// closeTurn ends the turn if its members are back, none is left on its nodes, and the check passes.
func (p *planner) closeTurn(g *guard) {
	turn := &g.next.Turn
	if len(turn.Grants) == 0 {
		*turn = Turn{}
		return
	}
	if g.Fault != "" || !g.check.passes() {
		return
	}
	for _, grant := range turn.Grants {
		if !g.over(grant) || p.stillWaits(g, grant.Node) {
			return
		}
	}
	nodes := grantNodes(turn.Grants)
	g.notify("", false, "TurnEnded", fmt.Sprintf("The members that left %s are back", list(nodes)))
	*turn = Turn{}
}

func (p *planner) stillWaits(g *guard, node string) bool {
	d := p.drains[node]
	return d != nil && d.draining && !d.backingOff(p.Now) &&
		slices.ContainsFunc(d.stakes, func(s *stake) bool { return s.guard == g && len(s.waiting) > 0 })
}
