package planner

import (
	"fmt"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/members"
)

// breach says whether the members that are down break a limit. Grants that are not used yet do not count.
func (p *planner) breach(g *guard) api.Cause {
	before := g.Status.Condition(api.ConditionBreached)
	switch {
	case g.unknown:
		return api.Cause{Reason: api.ReasonUnknown, Message: "its members cannot be read"}
	case g.check.vets && g.check.unanswered() && before.Reason != "": // the store may yet excuse what looks down
		return api.Cause{Reason: api.Reason(before.Reason), Message: before.Message}
	}
	broken := g.Limits.Broken(g.count.Only((*members.Member).Down))
	if broken == "" || len(g.members) == 0 {
		return api.Cause{Reason: api.ReasonWithinLimits, Message: "no more is down than its limits allow"}
	}
	what := fmt.Sprintf("only %d members are known", g.count.Members)
	if len(g.down) > 0 {
		what = g.down.DescribeDown()
	}
	// A store that is being installed or scaled up has lost nothing, unless that takes too long.
	served := g.count.Only(func(m *members.Member) bool { return m.Down() && !m.Starting && !m.NodeForgotten() })
	served.Members = max(served.Members, g.Limits.Size)
	certain := before.Reason == string(api.ReasonBreached) || g.Limits.Broken(served) != ""
	if !certain && !p.lasted(state{what: brokenWhileStarting, of: g.UID}, readyWithin) {
		return api.Cause{Reason: api.ReasonStarting, Message: what + ", and may be starting for the first time"}
	}
	return api.Cause{Reason: api.ReasonBreached, Message: fmt.Sprintf("its limit (%s) is broken: %s", broken, what)}
}
