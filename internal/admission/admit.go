package admission

import (
	"cmp"
	"fmt"
	"slices"

	"bulkhead.dev/bulkhead/internal/api"
)

// request is the part of a stake that is asked for now.
type request struct {
	*stake
	// members are the counted ones; exempt members ride along.
	members []*member
	partial bool
}

// retest keeps or withdraws, as one, all of a node's grants that are not used yet.
func (p *planner) retest(d *drain) {
	var why string
	abandoned := false
	for _, s := range d.stakes {
		if len(s.granted) == 0 {
			continue
		}
		abandoned = abandoned || p.due(s.grantedAt.Add(p.Settings.AbandonAfter))
		why = cmp.Or(why, p.objection(d, s))
	}
	switch {
	case abandoned:
		p.abandon(d)
		p.takeBack(d, "DrainAbandoned", fmt.Sprintf("its pods were not evicted within %s", p.Settings.AbandonAfter))
	case why != "":
		p.takeBack(d, "AdmissionRevoked", why)
	default:
		for _, s := range d.stakes {
			if len(s.granted) > 0 {
				s.guard.rule.take(counted(s.granted))
			}
		}
	}
}

// objection says why a stake's grants no longer hold; "" if they do.
func (p *planner) objection(d *drain, s *stake) string {
	g, members := s.guard, counted(s.granted)
	if wait, stopped := g.stopped(); stopped {
		return wait.String()
	}
	if d.backingOff(p.Now) {
		return "its turn went unused"
	}
	if len(members) == 0 {
		return ""
	}
	if inTheWay, ok := g.rule.obstacles(members); !ok {
		return p.explainRule(d, g, inTheWay).String()
	}
	if !g.check.stillHolds(g.turnPlaces()) {
		if g.check.fails() {
			return g.wait(api.WaitHealth, g.check.failure()).String()
		}
		return g.wait(api.WaitCheck, "members have changed elsewhere since the last health check").String()
	}
	return ""
}

// takeBack withdraws a node's unused grants. closeTurn then leaves them out of the record.
func (p *planner) takeBack(d *drain, reason, why string) {
	for _, s := range d.stakes {
		if len(s.granted) == 0 {
			continue
		}
		g := s.guard
		g.next.Turn.Grants = slices.DeleteFunc(g.next.Turn.Grants, func(grant Grant) bool {
			return slices.ContainsFunc(s.granted, func(m *member) bool { return m.pod.UID == grant.Pod })
		})
		g.tookBack = true
		g.notify(d.Node, true, reason, fmt.Sprintf("Guard %s took back %s on node %s: %s", g.Key(), ids(s.granted), d.Node, why))
		s.granted, s.waiting = nil, slices.SortedFunc(slices.Values(append(s.waiting, s.granted...)), byID)
	}
}

// serve admits a node in every guard that has members on it, or in none.
func (p *planner) serve(d *drain) {
	requests := requestsOf(d)
	if len(requests) == 0 {
		return
	}
	if d.waits = p.waitsOf(d, requests); len(d.waits) == 0 {
		for _, r := range requests {
			if !d.keeps(r.guard) {
				p.grant(d, r)
			}
		}
		return
	}
	// Holding one guard's turn while waiting for another's is how drains deadlock.
	p.takeBack(d, "AdmissionRevoked", d.waits[0].String())
	reserves := !slices.ContainsFunc(d.waits, func(w Wait) bool { return !w.brief() })
	for _, s := range d.stakes {
		if len(s.waiting) > 0 {
			s.guard.waiters = append(s.guard.waiters, d)
			if reserves {
				s.guard.reservedBy = cmp.Or(s.guard.reservedBy, d.Node)
			}
		}
	}
}

func requestsOf(d *drain) (requests []request) {
	for _, s := range d.stakes {
		if len(s.waiting) == 0 {
			continue
		}
		r := request{stake: s, members: counted(s.waiting)}
		if all := slices.Concat(counted(s.granted), r.members); len(r.members) > 0 {
			portion := s.guard.rule.portion(all)
			if r.partial = len(portion) < len(all); r.partial && len(all) > len(r.members) {
				continue // one portion at a time
			} else if r.partial {
				r.members = portion
			}
		}
		requests = append(requests, r)
	}
	return requests
}

// waitsOf asks in rounds, so that no check is run for a node that must wait anyway.
func (p *planner) waitsOf(d *drain, requests []request) (waits []Wait) {
	if d.backingOff(p.Now) {
		p.wakeAt(d.Since)
		return []Wait{requests[0].guard.wait(api.WaitBackoff, fmt.Sprintf(
			"its last turn went unused, and it is offered another at %s; uncordon it if the drain is over", d.Since.Format("15:04:05 MST")))}
	}
	mayPass := d.holds || slices.ContainsFunc(requests, func(r request) bool { return r.joins(d) })
	for _, r := range requests {
		if wait, ok := p.ruleWait(d, r, mayPass); ok {
			waits = append(waits, wait)
		}
	}
	if len(waits) == 0 {
		for _, r := range requests {
			if reason, message := r.guard.check.consult(r.departure((*member).isLost), d.Since, p.Now); reason != "" {
				waits = append(waits, r.guard.explainCheck(d, reason, message))
			} else if wait, ok := p.budgetWait(r.guard); ok {
				waits = append(waits, wait)
			}
		}
	} else if isNext(requests, waits) {
		// The check that finds them caught up then vets this node too, which spares a second one.
		for _, r := range requests {
			if r.guard.check.vetted {
				r.guard.check.propose(r.departure((*member).isLeaving))
			}
		}
	}
	slices.SortStableFunc(waits, byWeight)
	return waits
}

// isNext tells whether a node waits for nothing but the last turn's members, which are Ready, to catch up.
func isNext(requests []request, waits []Wait) bool {
	away := func(m *member) bool { return m.leaving || m.down() && !m.up }
	return !slices.ContainsFunc(waits, func(w Wait) bool { return w.Reason != api.WaitTurn }) &&
		!slices.ContainsFunc(requests, func(r request) bool { return r.guard.reservedBy != "" || slices.ContainsFunc(r.guard.members, away) })
}

// joins tells whether the node belongs to the open domain, and asked before its turn began.
func (r request) joins(d *drain) bool {
	turn := &r.guard.next.Turn
	return len(turn.Grants) > 0 && len(r.members) > 0 && r.guard.Spec.Quorum == nil &&
		r.members[0].Place == turn.Domain && !d.Since.After(turn.Began)
}

func (p *planner) ruleWait(d *drain, r request, mayPass bool) (Wait, bool) {
	g := r.guard
	if wait, stopped := g.stopped(); stopped {
		return wait, true
	}
	// Granted for its old domain, it could turn Ready unseen and then be lost to the new one.
	if i := slices.IndexFunc(r.members, func(m *member) bool { return m.arriving }); i >= 0 {
		return g.wait(api.WaitRepair, describeArriving(r.members[i])), true
	}
	if len(r.members) > 0 {
		if inTheWay, ok := g.rule.obstacles(r.members); !ok {
			d.await(inTheWay)
			return p.explainRule(d, g, inTheWay), true
		}
	}
	if g.reservedBy != "" && !mayPass {
		return g.wait(api.WaitTurn, fmt.Sprintf("node %s is ahead in the queue", g.reservedBy)), true
	}
	return Wait{}, false
}

// budgetWait holds an admission until every eviction that the budget allowed can be seen.
func (p *planner) budgetWait(g *guard) (Wait, bool) {
	switch {
	case p.Incomplete:
		return g.wait(api.WaitSettling, "another guard's pods are still being read"), true
	case g.trusted && g.prior.Limit == LimitOpen:
		return g.wait(api.WaitSettling, "its Open budget is being closed first"), true
	case !g.settled(p.Now):
		p.wakeAt(g.settledAt)
		return g.wait(api.WaitSettling, fmt.Sprintf("an eviction may still be in flight; waiting %ds to be sure", g.Spec.SettleSeconds)), true
	}
	return Wait{}, false
}

// departure is the request's members, and those of the open turn that count as gone.
func (r request) departure(gone func(*member) bool) Departure {
	g := r.guard
	if !g.check.wanted || len(r.members) == 0 {
		return Departure{}
	}
	departure := Departure{Domain: r.members[0].Place}
	// Members that a portion leaves behind may be the very ones that made its node dirty. One that
	// is down may go first, but not past one that this turn took: it could recover before it leaves.
	leavesSuspects := r.partial && g.Spec.Quorum != nil && (!r.members[0].down() || r.leavesReturned())
	departure.NeedsPass = leavesSuspects || !g.check.onlyDirty([]string{departure.Domain})
	for _, m := range r.members {
		departure.Members = append(departure.Members, m.ID)
		// A voter that is moving here still has its old node as its place.
		departure.NeedsPass = departure.NeedsPass || m.Place != departure.Domain
	}
	for _, grant := range g.next.Turn.Grants {
		if m := g.member(grant.Member); m != nil && gone(m) {
			departure.Members = append(departure.Members, m.ID)
		}
	}
	slices.Sort(departure.Members)
	departure.Members = slices.Compact(departure.Members)
	return departure
}

// leavesReturned tells whether a member that stays on the node has been away in the open turn.
func (r request) leavesReturned() bool {
	return slices.ContainsFunc(r.guard.next.Turn.Grants, func(grant Grant) bool {
		m := r.guard.member(grant.Member)
		return slices.Contains(r.waiting, m) && !slices.Contains(r.members, m)
	})
}

func (p *planner) grant(d *drain, r request) {
	g, turn := r.guard, &r.guard.next.Turn
	domain := turn.Domain
	if len(r.members) > 0 && g.Spec.Quorum == nil {
		domain = r.members[0].Place
	}
	// Forget what is over, so that a rolling drain with no pause does not pile up grants.
	turn.Grants = slices.DeleteFunc(turn.Grants, func(grant Grant) bool {
		return g.over(grant) && (domain != turn.Domain || p.drains[grant.Node] == nil && g.check.passes())
	})
	if len(turn.Grants) == 0 || domain != turn.Domain {
		turn.Domain, turn.Began = domain, p.now
	}

	g.rule.take(r.members)
	var granted, rest []*member
	for _, m := range r.waiting {
		if !m.exempt && !m.leaving {
			rest = append(rest, m)
			continue
		}
		granted = append(granted, m)
		turn.Grants = append(turn.Grants, Grant{Node: d.Node, Member: m.ID, Pod: m.pod.UID, At: p.now})
	}
	r.granted, r.waiting = append(r.granted, granted...), rest
	g.admitted = append(g.admitted, d.Node)
	p.wakeAt(p.now.Add(p.Settings.AbandonAfter))
	g.notify(d.Node, false, "DrainAdmitted", fmt.Sprintf("Guard %s lets %s leave node %s", g.Key(), ids(granted), d.Node))
}
