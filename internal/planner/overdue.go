package planner

import (
	"fmt"
	"slices"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/limit"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/remedy"
)

const (
	// newPodWithin is how long an owner that we cannot read gets to give a member a new pod.
	newPodWithin = 10 * time.Second
	// readyWithin is how long a member gets to be Ready once nothing keeps it from its node.
	readyWithin = 5 * time.Minute
)

// markOverdue finds the members that maintenance took, and that no uncordon will bring back.
func (p *planner) markOverdue(g *guard) {
	for _, m := range g.down {
		node := p.Nodes[m.Node]
		var signal Signal
		if node != nil {
			signal = SignalOn(node, p.Settings.DrainTaints)
		}
		// The status in place counts too, so that neither a restart nor `bulkhead check` starts the time anew.
		told := slices.ContainsFunc(g.Status.DownMembers, func(down api.DownMember) bool { return down.ID == m.ID && down.Overdue })
		switch {
		case m.Node == "" || signal == Signal{} && !g.prior.Turn.Names(m.ID):
		case node == nil && (!m.Pod.OnNode() || p.Nodes[m.Pod.Node] == nil):
			m.Overdue = true
		case m.Pod == nil && !m.HasOwner():
			m.Overdue = told || p.lasted(state{lacksPodAndOwner, g.UID, m.ID}, newPodWithin)
		case !signal.Repels || m.Pod.OnNode() && m.Left():
			m.Overdue = told || p.lasted(state{slowToReturn, g.UID, m.ID}, readyWithin)
		}
	}
	g.notComingBack = g.members.First(limit.MaxObstacles, func(m *members.Member) bool {
		return !m.Up && (m.Exempt || m.Overdue || m.Node != "" && p.Nodes[m.Node] == nil && !m.Pod.OnNode())
	})
}

// orderWait returns nil unless an OrderedReady StatefulSet would give one of the members no
// new pod, because a member before it is not expected back.
func (g *guard) orderWait(later members.List) *Wait {
	for _, gone := range g.notComingBack {
		for _, m := range later {
			if set := m.StartsAfter(gone); set != "" {
				wait := g.wait(api.WaitRepair, fmt.Sprintf("StatefulSet %s has podManagementPolicy OrderedReady, so it gives %s no new pod "+
					"while %s is down; repair that, or make the policy Parallel", set, m.ID, gone.ID))
				return wait.remedied(remedy.MakeParallel(g.Namespace, set))
			}
		}
	}
	return nil
}
