package admission

import (
	"fmt"
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/api"
)

// Wait is one guard's reason to keep a node waiting.
type Wait struct {
	// Guard is namespace/name.
	Guard   string
	Reason  api.WaitReason
	Message string
}

func (w Wait) String() string { return "guard " + w.Guard + ": " + w.Message }

// brief waits end by themselves. A node with no other kind keeps its place ahead of later ones.
func (w Wait) brief() bool {
	return w.Reason == api.WaitTurn || w.Reason == api.WaitCheck || w.Reason == api.WaitSettling
}

var weightiestFirst = []api.WaitReason{
	api.WaitDeadlock, api.WaitHold, api.WaitBlocked, api.WaitRepair, api.WaitHealth, api.WaitTurn, api.WaitSettling, api.WaitCheck,
}

func byWeight(a, b Wait) int {
	return slices.Index(weightiestFirst, a.Reason) - slices.Index(weightiestFirst, b.Reason)
}

func (g *guard) wait(reason api.WaitReason, message string) Wait {
	return Wait{Guard: g.Key(), Reason: reason, Message: message}
}

// stopped tells whether the guard admits nothing at all.
func (g *guard) stopped() (Wait, bool) {
	switch {
	case g.Spec.Hold != "":
		return g.wait(api.WaitHold, fmt.Sprintf("on hold (%s); clear spec.hold to go on", g.hold)), true
	case g.hold != "":
		return g.wait(api.WaitHold, fmt.Sprintf("all guards are on hold (%s); remove BULKHEAD_HOLD from the ConfigMap bulkhead-config to go on", g.hold)), true
	case g.blocked != nil:
		return g.wait(api.WaitBlocked, g.blocked.message), true
	}
	return Wait{}, false
}

// explainRule says why the rule refuses a node, and what would change its mind.
func (p *planner) explainRule(d *drain, g *guard, inTheWay []*member) Wait {
	var broken, own []*member
	var nodes []string
	for _, m := range inTheWay {
		home := p.drains[m.Node]
		switch {
		case m.Node == "":
			broken = slices.Insert(broken, 0, m)
		case m.Node == d.Node && !m.leaving:
			own = append(own, m)
		case m.leaving || home != nil && home.draining || slices.ContainsFunc(g.next.Turn.Grants, func(grant Grant) bool { return grant.Member == m.ID }):
			nodes = append(nodes, m.Node)
		default:
			broken = append(broken, m)
		}
	}
	quorum, _ := g.rule.(*quorumRule)
	switch {
	case len(broken) > 0 && broken[0].Node == "":
		return g.wait(api.WaitRepair, describeUnplaced(broken[0]))
	case len(broken) > 0 && quorum != nil:
		return g.wait(api.WaitRepair, fmt.Sprintf("%d of %d members must stay up, and %s; repair that first", quorum.size-quorum.spare, quorum.size, describeDown(broken)))
	case len(broken) > 0:
		return g.wait(api.WaitRepair, fmt.Sprintf("in %s, %s; repair that, or list in spec.excused what is gone for good", domainName(broken[0].Place), describeDown(broken)))
	case len(nodes) > 0:
		slices.Sort(nodes)
		holder := list(slices.Compact(nodes))
		if quorum == nil {
			holder = domainName(inTheWay[0].Place) + " (" + holder + ")"
		}
		return g.wait(api.WaitTurn, fmt.Sprintf("it is the turn of %s, until its members are Ready again; if they cannot move, finish there and uncordon", holder))
	case len(own) > 0:
		return g.wait(api.WaitRepair, fmt.Sprintf("the node has more members than can be down together, and %s; it must run on another node before the next may leave", describeDown(own)))
	case quorum != nil && quorum.unaccounted > 0:
		return g.wait(api.WaitRepair, fmt.Sprintf("quorum.size is %d, but only %d members are known; start the others, or correct the size", quorum.size, quorum.size-quorum.unaccounted))
	}
	return g.wait(api.WaitRepair, "the members on this node cannot be down together")
}

// explainCheck finds the way out for a node that is half drained, when a fault
// calls for a pass that members kept out by a cordon may prevent.
func (g *guard) explainCheck(d *drain, reason api.WaitReason, message string) Wait {
	if reason == api.WaitHealth && g.unplaced != nil {
		message += "; " + describeUnplaced(g.unplaced)
	} else if reason == api.WaitHealth && d.holds {
		d.await(g.down)
		if slices.ContainsFunc(g.down, func(m *member) bool { return m.Node == d.Node && m.left() }) {
			message += "; if it needs the members that have left this node, uncordon the node, and drain it again once the check passes"
		}
	}
	return g.wait(reason, message)
}

// await notes the other nodes that members in d's way have left.
func (d *drain) await(inTheWay []*member) {
	for _, m := range firstFew(inTheWay, func(m *member) bool { return m.down() && m.left() && m.Node != d.Node }) {
		d.awaits = append(d.awaits, m.Node)
	}
}

// nameDeadlocks finds nodes that each wait for a member that left the other.
// Only Open budgets, and pods that left without a grant, can bring that about.
func (p *planner) nameDeadlocks() {
	for _, d := range p.queue {
		if !d.holds || len(d.awaits) == 0 {
			continue
		}
		cycle := p.pathTo(d, d, map[*drain]bool{})
		if cycle == nil {
			continue
		}
		var nodes []string
		last := d
		for _, other := range cycle {
			nodes = append(nodes, other.Node)
			if other.Since.After(last.Since) || other.Since.Equal(last.Since) && other.Node > last.Node {
				last = other
			}
		}
		slices.Sort(nodes)
		d.waits = slices.Insert(d.waits, 0, Wait{Guard: d.waits[0].Guard, Reason: api.WaitDeadlock, Message: fmt.Sprintf(
			"%s each wait for a member that has left the other; stop the drain of %s and uncordon it", list(nodes), last.Node)})
	}
}

func (p *planner) pathTo(goal, from *drain, seen map[*drain]bool) []*drain {
	seen[from] = true
	for _, node := range from.awaits {
		next := p.drains[node]
		if next == goal {
			return []*drain{from}
		}
		if next != nil && !seen[next] {
			if path := p.pathTo(goal, next, seen); path != nil {
				return append(path, from)
			}
		}
	}
	return nil
}

func describeDown(members []*member) string {
	if len(members) > 1 {
		return "members " + ids(members) + " are down"
	}
	m := members[0]
	switch {
	case m.pod == nil:
		return "member " + m.ID + " has no pod"
	case m.up:
		return "member " + m.ID + " is Ready but not serving"
	}
	return "member " + m.ID + " is down"
}

func describeArriving(m *member) string {
	origin := "has moved here from " + domainName(m.Place)
	if m.homeLost() {
		origin = "may have moved here while the guard's record was lost"
	}
	return fmt.Sprintf("member %s %s, and must be Ready before it leaves again; if it cannot be, delete pod %s", m.ID, origin, m.pod.Name)
}

func describeUnplaced(m *member) string {
	return describeDown([]*member{m}) + ", and no node is known for it; repair that, or if it needs a cordoned node, uncordon that one until it is Ready"
}

func domainName(place string) string {
	if strings.HasPrefix(place, UnknownDomain) {
		return "the unknown domain of " + strings.Replace(place[len(UnknownDomain):], "/", " ", 1)
	}
	return "domain " + place
}

func byID(a, b *member) int { return strings.Compare(a.ID, b.ID) }

func ids(members []*member) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.ID
	}
	return list(names)
}

// list keeps a message short whatever the number of names.
func list(names []string) string {
	const most = 4
	switch n := len(names); {
	case n <= 1:
		return strings.Join(names, "")
	case n <= most:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
	return strings.Join(names[:most-1], ", ") + " and others"
}
