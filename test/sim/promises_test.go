package sim_test

import (
	"slices"
	"strings"
	"time"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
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

// checkShut follows a pass that saw everything: whatever may still leave must
// be affordable on top of the pods that have failed where they stand.
func (w *world) checkShut() {
	for _, s := range w.stores {
		var zones []string
		mayLeave := false
		for _, m := range s.wanted() {
			if m.pod == nil || m.pod.Node == "" || m.pod.Terminating {
				continue
			}
			failed, free := !w.nodeView[m.pod.Node].Ready || !m.pod.Ready && m.pod.Restarts > 0, !w.selects(s.budget, m.pod)
			// A member that has moved counts in its old zone until it is seen Ready.
			if (failed || free) && (m.pod.Ready || !s.portable) {
				zones, mayLeave = append(zones, w.node(m.pod.Node).zone), mayLeave || free
			}
		}
		if mayLeave && (!s.affordable(zones) || s.guard.Spec.Hold != "") {
			w.failf("not Safe: %s stays open despite a hold, or failures in zones %v", s.name, zones)
		}
	}
}

func (w *world) checkExplained(plan *admission.Plan) {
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
		w.editNode(n, func(view *admission.Node) { view.Ready = true })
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
		if v := &l.views[i]; v.question != nil && (v.evidence == nil || v.evidence.Fingerprint != v.question.Fingerprint || w.now.Sub(v.evidence.Ended) >= v.question.Every) {
			l.beginCheck(i)
			l.endCheck(i)
		}
	}
	if l.planned != w.changes || !l.wake.IsZero() && !w.now.Before(l.wake) {
		w.plan(l, false)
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

// atRest tells whether nothing is left to do, and every budget has its posture.
func (w *world) atRest() bool {
	return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.draining }) && w.leaders[0].planned == w.changes &&
		!slices.ContainsFunc(w.stores, func(s *store) bool {
			return s.guard.Status.Phase != api.Idle || len(s.budget.spec.Turn.Grants) > 0 ||
				(s.budget.spec.Limit == admission.LimitOpen) != (s.guard.Spec.Idle == api.Open) ||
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
	w.leaders[0].restart()
	w.round()
	w.round()
	w.sleep(time.Hour)
	w.leaders[0].pass(false)
	if w.writes != before {
		w.failf("not Quiet: %d writes at rest", w.writes-before)
	}
}
