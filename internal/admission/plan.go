package admission

import (
	"slices"
	"strings"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
)

// Plan is what should be, given a snapshot.
type Plan struct {
	// Guards are sorted by namespace and name.
	Guards []*Outcome
	// Drains are the draining nodes that guards have a stake in, in queue order.
	Drains []Drain
	// Wake is when the plan changes by the clock alone; zero if it does not.
	Wake time.Time
}

// Outcome is the plan for one guard.
type Outcome struct {
	Guard *Guard
	// Record is what the budget should hold; nil if there should be none of ours.
	Record *Record
	// Changed says that the budget has to be written, or deleted.
	Changed bool
	// Admits are the nodes that the write admits.
	Admits []string
	// Unlabelled are pods that the budget leaves out, and that lack the label for it.
	Unlabelled []*Pod
	// Notices are to be told once the budget is written.
	Notices []Notice

	// Status is nil if the one in place should stay for now.
	Status *api.Status
	// StatusNotices are to be told once Status is written.
	StatusNotices []Notice
	// Question is nil for a guard with no check.
	Question *Question
}

// Drain is a node's standing. It is admitted if it has no Waits.
type Drain struct {
	Node string
	// Waits has the weightiest first.
	Waits []Wait
	// Partial says that its members can leave only some at a time.
	Partial bool
}

// Notice is an Event for a guard, and for Node unless that is empty.
type Notice struct {
	Node            string
	Warning         bool
	Reason, Message string
}

// planner is the state of one pass.
type planner struct {
	*Snapshot
	// now is Now as records keep it.
	now              time.Time
	guards, enforced []*guard
	drains           map[string]*drain
	queue            []*drain
	wake             time.Time
}

// Decide plans every guard at once, since a node is admitted by all or by none.
func Decide(s *Snapshot) *Plan {
	p := &planner{Snapshot: s, now: recordTime(s.Now)}
	p.assessGuards()
	p.findDrains()
	for _, g := range p.enforced {
		p.openTurn(g)
	}
	p.order()
	for _, d := range p.queue {
		p.retest(d)
	}
	for _, d := range p.queue {
		p.serve(d)
	}
	p.nameDeadlocks()
	p.fileTickets()
	for _, g := range p.enforced {
		p.closeTurn(g)
	}

	plan := &Plan{}
	neighbours := p.surveyNeighbours()
	for _, g := range p.guards {
		plan.Guards = append(plan.Guards, p.conclude(g, neighbours))
	}
	for _, d := range p.queue {
		plan.Drains = append(plan.Drains, Drain{Node: d.Node, Waits: d.waits, Partial: d.oversized})
	}
	plan.Wake = p.wake
	return plan
}

func (p *planner) assessGuards() {
	for _, in := range p.Guards {
		p.guards = append(p.guards, newGuard(p.Snapshot, in))
	}
	slices.SortFunc(p.guards, bySeniority)
	apportion(p.guards)
	for rank, g := range p.guards {
		g.assess(p.Snapshot)
		g.checkLimits(rank, len(p.Nodes))
		if g.Fault == "" && g.tooSmall() {
			g.blocked = nil // with no budget, nothing can be wrong
		}
	}
	slices.SortFunc(p.guards, func(a, b *guard) int {
		if a.Namespace != b.Namespace {
			return strings.Compare(a.Namespace, b.Namespace)
		}
		return strings.Compare(a.Name, b.Name)
	})
	for _, g := range p.guards {
		if g.enforced {
			p.enforced = append(p.enforced, g)
		}
	}
}

func (p *planner) conclude(g *guard, neighbours neighbourhood) *Outcome {
	out := &Outcome{Guard: g.Guard, Changed: g.hasBudget}
	if g.enforced {
		out.Question = g.question(p.chooseLimit(g, neighbours), p.Now)
		out.Record, out.Changed = &g.next, p.finishRecord(g)
		out.Admits, out.Notices = g.admitted, g.notices
		for uid, pod := range g.standingPods(g.next.Excluded()) {
			if pod.Labels[api.PodLabel] != string(uid) {
				out.Unlabelled = append(out.Unlabelled, pod)
			}
		}
		slices.SortFunc(out.Unlabelled, func(a, b *Pod) int { return strings.Compare(a.Name, b.Name) })
	}
	// After a restart, the status in place is better than one that lacks the check's answer.
	if out.Question == nil || !g.check.unanswered() || out.Changed || g.Status.ObservedGeneration != g.Generation {
		status := p.status(g)
		out.Status, out.StatusNotices = &status, g.statusNotices(&status)
	}
	return out
}

// finishRecord completes g.next, and reports whether it has to be written.
func (p *planner) finishRecord(g *guard) bool {
	next := &g.next
	switch {
	case g.Fault != "":
		// Nothing is known of the members, so forget nothing.
		next.Terms, next.Roster, next.Passed, next.Lapsed = g.prior.Terms, g.prior.Roster, g.prior.Passed, g.prior.Lapsed
	case next.Overflow > 0:
		next.Passed, next.Queue = nil, nil
	default:
		next.Roster = g.roster()
	}
	asWritten := g.trusted || g.Fault != "" && g.Budget.Intact
	// The mark outlives its time until the next write: clearing it is not worth one.
	next.Settling = g.prior.Settling
	if asWritten && next.equal(g.prior) {
		return false
	}
	next.Settling = !g.settled(p.Now) && p.needsSettling(g)
	if !asWritten {
		g.noteRepair()
	}
	return true
}

// noteRepair tells why a budget is being written anew.
func (g *guard) noteRepair() {
	switch budget := g.Budget; {
	case budget == nil && g.LastRecord != nil:
		g.notify("", true, "BudgetRestored", "Its budget was deleted, and is back. To lift the protection, delete the guard")
	case budget == nil:
	case !budget.Ours:
		g.notify("", false, "BudgetAdopted", "Took over the PodDisruptionBudget of the same name")
	case budget.Record == nil:
		g.notify("", true, "RecordDamaged", "The record on its budget could not be read, and is rebuilt. Admissions are taken back, and a missing member whose domain is not known holds every drain until it returns")
	case !budget.Intact || budget.Owner != g.UID:
		g.notify("", true, "BudgetRestored", "Its budget was edited, and is restored. Change the guard instead")
	case len(g.prior.Turn.Grants) > 0:
		g.notify("", true, "AdmissionRevoked", "Its selector or labels changed during a turn. Pods that have not left are taken back, and judged anew")
	}
}

// wakeAt asks for another pass at t, if that lies ahead.
func (p *planner) wakeAt(t time.Time) {
	if t.After(p.Now) && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

// due tells whether t has come, and else asks for a pass when it has.
func (p *planner) due(t time.Time) bool {
	p.wakeAt(t)
	return !p.Now.Before(t)
}
