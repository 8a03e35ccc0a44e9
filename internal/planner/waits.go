package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/limit"
	"bulkhead.dev/bulkhead/internal/members"
)

// Wait is one guard's reason to keep a departure waiting.
type Wait struct {
	// Guard is namespace/name.
	Guard   string
	Reason  api.WaitReason
	Message string
}

func (w Wait) String() string { return "guard " + w.Guard + ": " + w.Message }

// brief waits end by themselves. A departure with no other kind keeps its place ahead of later ones.
func (w Wait) brief() bool {
	return w.Reason == api.WaitTurn || w.Reason == api.WaitCheck || w.Reason == api.WaitSettling
}

var weightiestFirst = []api.WaitReason{
	api.WaitDeadlock, api.WaitHold, api.WaitBlocked, api.WaitRepair, api.WaitHealth, api.WaitTurn, api.WaitSettling, api.WaitCheck,
}

func byWeight(a, b Wait) int {
	return slices.Index(weightiestFirst, a.Reason) - slices.Index(weightiestFirst, b.Reason)
}

func (g *guard) wait(reason api.WaitReason, message string) *Wait {
	return &Wait{Guard: g.Key(), Reason: reason, Message: message}
}

// stop says why the guard admits nothing at all, or is nil.
func (g *guard) stop() *Wait {
	switch {
	case g.Spec.Hold != "":
		return g.wait(api.WaitHold, fmt.Sprintf("on hold (%s); clear spec.hold to go on", g.hold))
	case g.hold != "":
		return g.wait(api.WaitHold, fmt.Sprintf("all guards are on hold (%s); remove BULKHEAD_HOLD from the ConfigMap bulkhead-config to go on",
			g.hold))
	case g.blocked != nil:
		return g.wait(api.WaitBlocked, g.blocked.Message)
	}
	return nil
}

// explainRefusal says why a limit refuses a departure, and what would change that.
func (p *planner) explainRefusal(d *departure, g *guard, refusal *limit.Refusal) *Wait {
	var broken, own members.List
	var inTurn []string
	for _, m := range refusal.Obstacles {
		switch other := p.departures[m.Node]; {
		case m.Node == "":
			return g.wait(api.WaitRepair, describeUnplaced(m))
		case m.Node == d.Node && !m.Leaving:
			own = append(own, m)
		case m.Leaving || other != nil && other.asks || g.next.Turn.Names(m.ID):
			inTurn = append(inTurn, m.Node)
		default:
			broken = append(broken, m)
		}
	}
	switch {
	case len(broken) == 0 && len(inTurn) > 0:
		slices.Sort(inTurn)
		holder := members.Enumerate(slices.Compact(inTurn))
		if g.Limits.Placement.HasDomains() {
			holder = members.DescribeDomain(refusal.Obstacles[0].Domain) + " (" + holder + ")"
		}
		return g.wait(api.WaitTurn, fmt.Sprintf("it is the turn of %s, until its members are Ready again; "+
			"if they cannot move, finish there and uncordon", holder))
	case len(broken) == 0 && len(own) > 0:
		return g.wait(api.WaitRepair, fmt.Sprintf(
			"the node has more members than can be down together, and %s; it must run on another node before the next may leave",
			own.DescribeDown()))
	}
	return g.wait(api.WaitRepair, refusal.Explain(g.count, broken))
}

// explainCheck finds the way out for a node that is half drained, when a fault
// calls for a pass that members kept out by a cordon may prevent.
func (g *guard) explainCheck(d *departure, reason api.WaitReason, message string) *Wait {
	switch unplaced := g.down.First(1, func(m *members.Member) bool { return m.Node == "" }); {
	case reason != api.WaitHealth:
	case len(unplaced) > 0:
		message += "; " + describeUnplaced(unplaced[0])
	case d.begun:
		d.await(g.down)
		if g.down.Any(func(m *members.Member) bool { return m.Node == d.Node && m.Left() }) {
			message += "; if it needs the members that have left this node, uncordon the node, and drain it again once the check passes"
		}
	}
	return g.wait(reason, message)
}

// await notes the other nodes that members in d's way have left.
func (d *departure) await(inTheWay members.List) {
	for _, m := range inTheWay.First(limit.MaxObstacles, func(m *members.Member) bool { return m.Down() && m.Left() && m.Node != d.Node }) {
		d.awaits = append(d.awaits, m.Node)
	}
}

// nameDeadlocks finds departures that each wait for a member that left the other's node.
// Only Open budgets, and pods that left without a grant, can bring that about.
func (p *planner) nameDeadlocks() {
	for _, d := range p.queue {
		if !d.begun || len(d.awaits) == 0 {
			continue
		}
		cycle := p.pathTo(d, d, map[*departure]bool{})
		if cycle == nil {
			continue
		}
		var nodes []string
		for _, other := range cycle {
			nodes = append(nodes, other.Node)
		}
		slices.Sort(nodes)
		last := slices.MaxFunc(cycle, func(a, b *departure) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Node, b.Node)) })
		d.waits = slices.Insert(d.waits, 0, Wait{Guard: d.waits[0].Guard, Reason: api.WaitDeadlock, Message: fmt.Sprintf(
			"%s each wait for a member that has left the other; stop the drain of %s and uncordon it", members.Enumerate(nodes), last.Node)})
	}
}

func (p *planner) pathTo(goal, from *departure, seen map[*departure]bool) []*departure {
	seen[from] = true
	for _, node := range from.awaits {
		next := p.departures[node]
		if next == goal {
			return []*departure{from}
		}
		if next != nil && !seen[next] {
			if path := p.pathTo(goal, next, seen); path != nil {
				return append(path, from)
			}
		}
	}
	return nil
}

func describeArriving(m *members.Member) string {
	origin := "has moved here from " + members.DescribeDomain(m.Domain)
	if m.NodeForgotten() {
		origin = "may have moved here while the guard's record was lost"
	}
	return fmt.Sprintf("member %s %s, and must be Ready before it leaves again; if it cannot be, delete pod %s", m.ID, origin, m.Pod.Name)
}

func describeUnplaced(m *members.Member) string {
	return members.List{m}.DescribeDown() + ", and no node is known for it; " +
		"repair that, or if it needs a cordoned node, uncordon that one until it is Ready"
}
