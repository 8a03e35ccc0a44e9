package admission

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
)

// status describes the guard as it will be once the plan is carried out.
func (p *planner) status(g *guard) api.Status {
	s := api.Status{
		ObservedGeneration: g.Generation, Conditions: slices.Clone(g.Status.Conditions),
		Members: int32(len(g.members)), Down: int32(len(g.down)), Queued: int32(len(g.waiters)),
	}
	for _, m := range g.members {
		if (m.down() || m.exempt) && len(s.DownMembers) < api.MaxListed {
			s.DownMembers = append(s.DownMembers, api.DownMember{ID: m.ID, Node: m.Node, Domain: g.shownDomain(m), Excused: m.exempt})
		}
	}
	if turn := g.next.Turn; len(turn.Grants) > 0 {
		nodes := grantNodes(turn.Grants)
		s.Turn = &api.Turn{Domain: turn.Domain, Nodes: nodes[:min(len(nodes), api.MaxListed)], Began: statusTime(turn.Began)}
	}
	for _, d := range g.waiters[:min(len(g.waiters), api.MaxListed)] {
		s.Waiting = append(s.Waiting, api.Waiter{Node: d.Node, Since: statusTime(d.Since), Reason: d.waits[0].Reason, Message: d.waits[0].String()})
	}
	s.Phase, s.Message = p.phase(g, &s)

	set := func(kind string, holds bool, why cause) {
		status := metav1.ConditionFalse
		if holds {
			status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: why.reason, Message: why.message,
			ObservedGeneration: g.Generation, LastTransitionTime: statusTime(p.Now),
		})
	}
	set(api.ConditionReady, g.enforced && g.blocked == nil, g.readiness())
	set(api.ConditionHealthy, g.Fault == "" && g.healthy(), g.health())
	risk, found := g.risk()
	set(api.ConditionAtRisk, found, risk)
	return s
}

// statusTime is t as it will read back from a status.
func statusTime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (g *guard) shownDomain(m *member) string {
	if g.Spec.Quorum != nil {
		return ""
	}
	return m.Place
}

func (p *planner) phase(g *guard, s *api.Status) (api.Phase, string) {
	if wait, stopped := g.stopped(); stopped && wait.Reason == api.WaitHold {
		return api.Held, wait.Message
	} else if stopped {
		return api.Blocked, wait.Message
	}
	if !g.enforced {
		return api.Idle, g.readiness().message
	}

	var parts []string
	var draining []string
	if s.Turn != nil {
		draining = slices.DeleteFunc(slices.Clone(s.Turn.Nodes), func(node string) bool {
			d := p.drains[node]
			return d == nil || !d.draining || len(d.waits) > 0
		})
	}
	if len(draining) > 0 {
		parts = append(parts, "admitted: "+list(draining))
	}
	if len(s.Waiting) > 0 {
		first := s.Waiting[0]
		parts = append(parts, fmt.Sprintf("%s waits: %s", first.Node, strings.TrimPrefix(first.Message, "guard "+g.Key()+": ")))
	}
	switch {
	case len(parts) > 0:
		return api.Draining, strings.Join(parts, "; ")
	case !g.healthy():
		return api.Recovering, g.health().message
	case s.Turn != nil:
		return api.Recovering, awaitingCheck
	case len(g.members) == 0:
		return api.Idle, "no pod matches the selector"
	}
	return api.Idle, "ready for a drain"
}

func (g *guard) readiness() cause {
	switch {
	case g.blocked != nil:
		return *g.blocked
	case !g.enforced:
		return cause{"NoBudget", fmt.Sprintf("a quorum of %d can spare no member, so it has no budget and drains are not held back", g.Spec.Quorum.Size)}
	}
	return cause{"Guarding", "its budget is in place"}
}

func (g *guard) health() cause {
	switch {
	case g.Fault != "":
		return cause{"Unknown", "its members cannot be read"}
	case len(g.down) > 0:
		return cause{"MembersDown", describeDown(g.down)}
	case g.check.fails():
		return cause{"CheckFailing", g.check.failure()}
	case len(g.check.dirty) > 0:
		return cause{"CheckPending", awaitingCheck}
	}
	return cause{"MembersUp", "every member that counts is up"}
}

func (g *guard) risk() (why cause, found bool) {
	unplaced := slices.IndexFunc(g.members, func(m *member) bool { return m.Node != "" && strings.HasPrefix(m.Place, UnknownDomain) })
	switch domain := g.Spec.FailureDomain; {
	case unplaced >= 0 && domain != nil && domain.PodLabel != "":
		return cause{"UnknownDomain", fmt.Sprintf("member %s has no label %s, so it can be down only alone; label it", g.members[unplaced].ID, domain.PodLabel)}, true
	case unplaced >= 0 && domain != nil:
		return cause{"UnknownDomain", fmt.Sprintf("node %s has no label %s, so it can be drained only alone; label it", g.members[unplaced].Node, domain.TopologyKey)}, true
	case g.openNeighbour != "":
		return cause{"TwoOpenGuards", fmt.Sprintf("guard %s is Open on the same nodes, so two drains can deadlock; set idle: Closed on one", g.openNeighbour)}, true
	case len(g.next.Lapsed) > 0:
		return cause{"ExcuseLapsed", fmt.Sprintf("the excuse of %s lapsed when it was Ready; remove it from spec.excused", list(g.next.Lapsed))}, true
	case g.leaky && !g.Spec.Sealable():
		return cause{"CannotSeal", "more pods are Ready than their owners ask for, or some have no owner, so Kubernetes may let that many be evicted; remove them, or narrow the selector"}, true
	case g.Spec.Idle == api.Open && g.leaky:
		return cause{"CannotOpen", "Kubernetes cannot count these pods against their owners' replicas, so the budget stays closed at rest"}, true
	}
	return cause{"NoneFound", "nothing to report"}, false
}

// statusNotices are the Events for the step from the guard's status to a new one.
func (g *guard) statusNotices(s *api.Status) (notices []Notice) {
	old := &g.Status
	if (s.Phase == api.Held || s.Phase == api.Blocked) && (s.Phase != old.Phase || s.Message != old.Message) {
		notices = append(notices, Notice{Warning: s.Phase == api.Blocked, Reason: string(s.Phase), Message: s.Message})
	}
	risk, was := meta.FindStatusCondition(s.Conditions, api.ConditionAtRisk), meta.FindStatusCondition(old.Conditions, api.ConditionAtRisk)
	if risk.Status == metav1.ConditionTrue && (was == nil || was.Reason != risk.Reason) {
		notices = append(notices, Notice{Warning: true, Reason: risk.Reason, Message: risk.Message})
	}
	for i, w := range s.Waiting {
		known := slices.ContainsFunc(old.Waiting, func(o api.Waiter) bool { return o.Node == w.Node && o.Reason == w.Reason })
		if known || w.Reason == api.WaitCheck || w.Reason == api.WaitSettling {
			continue
		}
		notice := Notice{Warning: w.Reason != api.WaitTurn, Reason: "DrainWaiting", Message: fmt.Sprintf("Node %s is held back by %s", w.Node, w.Message)}
		// Every guard on the node has the same to say, so one of them tells it.
		d := g.waiters[i]
		if d.stakes[slices.IndexFunc(d.stakes, func(s *stake) bool { return len(s.waiting) > 0 })].guard == g {
			notice.Node = w.Node
		}
		notices = append(notices, notice)
	}
	return notices
}
