package sim_test

import (
	"slices"
	"strings"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/commit"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/planner"
	"bulkhead.dev/bulkhead/internal/record"
)

// affordable tells whether a store can spare members in these zones, one entry a member.
func (s *store) affordable(zones []string) bool {
	if s.guard.Spec.Quorum != nil {
		return len(zones) <= s.spare
	}
	return !slices.ContainsFunc(zones, func(zone string) bool { return zone != zones[0] })
}

// checkSafe counts what evictions alone have taken, until it is whole again.
func (w *world) checkSafe() {
	for _, s := range w.stores {
		zones := make([]string, 0, 8)
		for _, m := range s.members {
			if m.lost != "" && m.returned == nil {
				zones = append(zones, m.lost)
			}
		}
		if len(zones) == 0 {
			continue
		}
		for _, m := range s.members {
			// One that catches up in a new zone may count there.
			if m.lost != "" && slices.Contains(m.returned, zones[0]) {
				zones = append(zones, zones[0])
			} else if m.lost != "" && m.returned != nil {
				zones = append(zones, m.lost)
			}
		}
		if !s.affordable(zones) {
			w.failf("not Safe: evictions have taken members of %s from zones %v", s.name, slices.Clone(zones))
		}
	}
}

// checkShut lets a leader that sees everything take its urgent steps alone. Within a second all must be
// shut that should be, whatever else it has to write. After a request of its has failed it may back off.
func (l *leader) checkShut() {
	if l.stuck != 0 || l.paused || l.dead {
		return
	}
	deadline := l.now.Add(time.Second)
	if l.unanswered {
		deadline = l.now.Add(3 * time.Second)
	}
	for {
		l.plan()
		if l.takeIn(commit.Urgent) {
			continue
		}
		s := l.wronglyOpen()
		switch {
		case s == nil:
			return
		case l.wake.IsZero() || l.wake.After(deadline):
			l.failf("not Safe: %s stays open despite a hold, or failures", s.name)
			return
		}
		l.sleep(l.wake.Sub(l.now))
	}
}

// wronglyOpen returns a store in which what may still leave is not affordable on top of the pods that have failed where
// they stand. A step that is under way cannot return in the middle of this one, so its store is left to checkCurrent.
func (l *leader) wronglyOpen() *store {
	w := l.world
	for i, s := range w.stores {
		var zones []string
		mayLeave := false
		for _, m := range s.wanted() {
			if s.budget == nil || m.pod == nil || m.pod.Node == "" || m.pod.Terminating {
				continue
			}
			failed, free := !w.nodeView[m.pod.Node].Ready || !m.pod.Ready && m.pod.Restarts > 0, !w.selects(s.budget, m.pod)
			// A member that has moved counts in its old zone until it is seen Ready.
			if (failed || free) && (m.pod.Ready || !s.portable) {
				zones, mayLeave = append(zones, w.node(m.pod.Node).zone), mayLeave || free
			}
		}
		if mayLeave && !l.views[i].busy && (!s.affordable(zones) || s.guard.Spec.Hold != "") {
			return s
		}
	}
	return nil
}

// checkCurrent sees a write arrive that its leader has not called off.
func (l *leader) checkCurrent(i int, r *record.Record) {
	if s := l.stores[i]; s.budget != nil && r.Loosens(s.budget.spec) && r.Loosens(l.views[i].latest) {
		l.failf("not Safe: %s is opened from a plan that a newer one has overtaken", s.name)
	}
}

// checkMoving follows a plan: what it wants written must be under way, or have a time.
func (l *leader) checkMoving(plan *planner.Plan) {
	wants := slices.ContainsFunc(plan.Guards, func(out *planner.Outcome) bool { return out.Changed })
	if wants && len(l.tasks) == 0 && plan.Wake.IsZero() && !slices.ContainsFunc(l.views, func(v view) bool { return v.busy }) {
		l.failf("not Live: %s wants a write, and nothing will lead to it", l.name)
	}
}

func (w *world) checkExplained(plan *planner.Plan) {
	for _, out := range plan.Guards {
		if out.Status != nil && (out.Status.Message == "" || slices.ContainsFunc(out.Status.Waiting, func(w api.Waiter) bool { return w.Reason == "" })) {
			w.failf("not Explained: %s has the status %v", out.Guard.Name, out.Status)
		}
	}
}

// endFaults leaves one leader, and clients that finish what was begun.
func (w *world) endFaults() {
	w.log("faults stop")
	w.leaders[0].stuck, w.leaders[0].planned = 0, -1
	for _, n := range w.nodes {
		w.editNode(n, func(view *members.Node) { view.Ready = true })
		n.draining = w.nodeView[n.name].Cordoned
	}
	for _, s := range w.stores {
		w.editGuard(s, func(spec *api.Spec) { spec.Hold = "" })
	}
}

// round lets everything move once. The leader plans only when something would wake it.
func (w *world) round() {
	l := w.leaders[0]
	for i := range l.views {
		if v := &l.views[i]; v.request != nil && (v.evidence == nil || v.evidence.Fingerprint != v.request.Fingerprint || w.now.Sub(v.evidence.Ended) >= v.request.Every) {
			l.beginCheck(i)
			l.endCheck(i)
		}
	}
	if l.planned != w.changes || !l.wake.IsZero() && !w.now.Before(l.wake) {
		l.work(false)
	}
	for _, n := range w.nodes {
		if n.draining && w.drain(n) {
			w.uncordon(n)
			w.seen.drains++
		}
		w.setCanary(n, !n.draining)
	}
	w.sleep(settleSeconds * time.Second)
	w.checkSafe()
	for _, s := range w.stores {
		for _, m := range s.members {
			w.heal(m)
			for range 4 {
				w.progress(s, m)
			}
		}
		if s.budget != nil {
			w.recount(s)
		}
	}
}

// followAdvice uncordons a node when status asks for that. Drains alone must
// never lead there, unless two guards are Open.
func (w *world) followAdvice() {
	for _, s := range w.stores {
		for _, waiter := range s.guard.Status.Waiting {
			for _, n := range w.nodes {
				if n.draining && w.asksToUncordon(waiter, n) {
					if !w.upset && (waiter.Reason != api.WaitDeadlock || w.openGuards() < 2) {
						w.failf("not Live: a person is needed, with no fault to blame: %s", waiter.Message)
					}
					w.uncordon(n)
					w.seen.advised++
				}
			}
		}
	}
}

func (w *world) asksToUncordon(waiter api.Waiter, n *node) bool {
	for _, s := range w.stores {
		for _, m := range s.wanted() {
			if m.home == n && strings.Contains(waiter.Message, m.id) && strings.Contains(waiter.Message, "no node is known for it") {
				return true
			}
		}
	}
	return strings.Contains(waiter.Message, "stop the drain of "+n.name+" and uncordon it") ||
		waiter.Node == n.name && strings.Contains(waiter.Message, "uncordon the node, and drain it again")
}

func (w *world) openGuards() (open int) {
	for _, s := range w.stores {
		if s.guard.Spec.Idle == api.Open {
			open++
		}
	}
	return open
}

// atRest tells whether nothing is left to do, and every budget has its allowance.
func (w *world) atRest() bool {
	return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.draining }) && w.leaders[0].planned == w.changes &&
		!slices.ContainsFunc(w.stores, func(s *store) bool {
			return s.guard.Status.Phase != api.Idle || !s.budget.Intact || len(s.budget.spec.Turn.Grants) > 0 ||
				(s.budget.spec.Allowance == record.Open) != (s.guard.Spec.Idle == api.Open) ||
				slices.ContainsFunc(s.wanted(), func(m *member) bool { return !m.up() || m.behind })
		})
}

// comeToRest allows for the longest back-off of an abandoned drain, and more.
func (w *world) comeToRest() bool {
	changes, moved := w.changes, w.now
	for deadline := w.now.Add(2 * time.Hour); !w.atRest() && w.violation == ""; w.round() {
		switch {
		case w.now.After(deadline):
			return false
		case w.changes != changes:
			changes, moved = w.changes, w.now
		case w.now.Sub(moved) >= 30*time.Second:
			w.followAdvice()
		}
	}
	return true
}

func (w *world) checkLiveAndQuiet() {
	if w.endFaults(); !w.comeToRest() {
		for _, s := range w.stores {
			w.log(s.name, string(s.guard.Status.Phase), s.guard.Status.Message)
		}
		w.failf("not Live: the cluster never comes to rest")
	}
	if w.violation != "" {
		return
	}
	before := w.writes
	w.log("restart at rest")
	w.leaders[0].die()
	w.round()
	w.round()
	w.sleep(time.Hour)
	w.leaders[0].work(false)
	if w.writes != before {
		w.failf("not Quiet: %d writes at rest", w.writes-before)
	}
}
