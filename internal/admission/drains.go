package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
)

const (
	hintAfter  = time.Minute
	maxBackoff = time.Hour
)

// drain is a node that is cordoned or asks for a turn, across all guards.
type drain struct {
	Ticket
	node *Node
	// draining is false for a bare cordon.
	draining bool
	// holds says that members are down or admitted on its account.
	holds bool
	// oversized says that some guard can never spare all of its members here at once.
	oversized bool
	stakes    []*stake
	// waits is what keeps it out, the weightiest first.
	waits []Wait
	// awaits are nodes whose departed members are in its way.
	awaits []string
}

// stake is what one guard has on one node.
type stake struct {
	guard *guard
	// granted have a grant that they have not used; waiting have none.
	granted, waiting []*member
	grantedAt        time.Time
}

func (d *drain) stake(g *guard) *stake {
	if n := len(d.stakes); n == 0 || d.stakes[n-1].guard != g {
		d.stakes = append(d.stakes, &stake{guard: g})
	}
	return d.stakes[len(d.stakes)-1]
}

// backingOff is true between an abandoned turn and the next offer.
func (d *drain) backingOff(now time.Time) bool { return d.Unused > 0 && now.Before(d.Since) }

// findDrains lists the nodes under maintenance, with each guard's stake in them.
func (p *planner) findDrains() {
	p.drains = map[string]*drain{}
	for name, node := range p.Nodes {
		asks := node.Requested || slices.ContainsFunc(node.TaintKeys, func(key string) bool { return slices.Contains(p.Settings.DrainTaints, key) })
		if asks || node.Cordoned {
			p.drains[name] = &drain{node: node, draining: asks || !p.Settings.Canaries || !p.HasCanary(name)}
		}
	}
	if len(p.drains) == 0 {
		return
	}
	for _, g := range p.enforced {
		p.readTickets(g)
		p.readStakes(g)
	}
	for _, name := range slices.Sorted(maps.Keys(p.drains)) {
		d := p.drains[name]
		d.Left = d.Left && d.node.Cordoned
		if d.draining = d.draining || d.Left; !d.draining {
			p.hint(d)
			continue
		}
		if d.UID == "" {
			d.Node, d.UID, d.Since = name, d.node.UID, p.now
		}
		if len(d.stakes) > 0 {
			p.queue = append(p.queue, d)
		}
	}
}

// readTickets merges a guard's queue with those of the others. They differ only
// after a crash between two writes.
func (p *planner) readTickets(g *guard) {
	for _, t := range g.prior.Queue {
		d := p.drains[t.Node]
		if d == nil || d.node.UID != t.UID {
			continue
		}
		d.stake(g)
		left := d.Left || t.Left
		if d.UID == "" || t.Unused > d.Unused || t.Unused == d.Unused && t.Since.Before(d.Since) {
			d.Ticket = t
		}
		d.Left = left
	}
}

func (p *planner) readStakes(g *guard) {
	grants := make(map[string]Grant, len(g.prior.Turn.Grants))
	for _, grant := range g.prior.Turn.Grants {
		grants[string(grant.Pod)] = grant
		if d := p.drains[grant.Node]; d != nil {
			d.holds = true
		}
	}
	for _, m := range g.members {
		if home := p.drains[m.Node]; home != nil && m.down() {
			home.holds = true
			// A drain that has shown itself otherwise needs no such mark, nor the write that it costs.
			home.Left = home.Left || !home.draining && (m.left() || g.disrupted[m.pod.Name])
		}
		if m.pod == nil || !m.pod.standing() {
			continue
		}
		d := p.drains[m.pod.Node]
		if d == nil {
			continue
		}
		s := d.stake(g)
		if grant, ok := grants[string(m.pod.UID)]; ok && g.trusted {
			s.granted = append(s.granted, m)
			if s.grantedAt.IsZero() || grant.At.Before(s.grantedAt) {
				s.grantedAt = grant.At
			}
		} else {
			s.waiting = append(s.waiting, m)
		}
	}
}

// order sorts the queue: nodes that hold something, then by arrival, and last those that can never fit.
func (p *planner) order() {
	class := func(d *drain) int {
		switch {
		case d.holds:
			return 0
		case d.oversized:
			return 2
		}
		return 1
	}
	for _, d := range p.queue {
		for _, s := range d.stakes {
			if members := counted(s.waiting); len(members) > 0 && len(s.guard.rule.portion(members)) < len(members) {
				d.oversized = true
			}
		}
	}
	slices.SortFunc(p.queue, func(a, b *drain) int {
		return cmp.Or(class(a)-class(b), a.Since.Compare(b.Since), strings.Compare(a.Node, b.Node))
	})
}

// abandon sends a node to the back of the queue, for longer each time.
func (p *planner) abandon(d *drain) {
	backoff := min(p.Settings.AbandonAfter/5<<min(d.Unused, 8), maxBackoff)
	d.Unused, d.Since, d.holds = d.Unused+1, recordTime(p.Now.Add(backoff)), false
}

// fileTickets writes the queue into each guard's record.
func (p *planner) fileTickets() {
	for _, d := range p.queue {
		for _, s := range d.stakes {
			s.guard.next.Queue = append(s.guard.next.Queue, d.Ticket)
		}
	}
	for _, g := range p.enforced {
		slices.SortFunc(g.next.Queue, func(a, b Ticket) int { return strings.Compare(a.Node, b.Node) })
	}
}

// hint tells a node, once, that its cordon alone opens nothing.
func (p *planner) hint(d *drain) {
	var first *guard
	for _, s := range d.stakes {
		if slices.Contains(s.guard.prior.Hinted, d.node.UID) {
			s.guard.next.Hinted = append(s.guard.next.Hinted, d.node.UID)
			return
		}
		if first == nil && len(s.waiting) > 0 {
			first = s.guard
		}
	}
	since, seen := p.Cordons[d.node.UID]
	if first == nil || !seen || !p.due(since.Add(hintAfter)) {
		return
	}
	first.next.Hinted = append(first.next.Hinted, d.node.UID)
	first.notify(d.node.Name, false, "CordonedNotDraining", fmt.Sprintf(
		"Node %s is cordoned, but its canary is still there, so no drain is assumed. If one is waiting, ask for a turn: kubectl annotate node %s %s=true",
		d.node.Name, d.node.Name, api.DrainAnnotation))
}

// counted leaves out the exempt members, which go with their node for free.
func counted(members []*member) []*member {
	if !slices.ContainsFunc(members, func(m *member) bool { return m.exempt }) {
		return members
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.exempt })
}
