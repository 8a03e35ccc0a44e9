package limit

import (
	"slices"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/remedy"
)

// lastReady keeps one member up in a guard of two or more. Every guard has it, beside the limits in its spec.
type lastReady struct{}

func (lastReady) Traits() Traits { return Traits{Description: "one member up at the least"} }

func (lastReady) Fault(*Count) *api.Cause { return nil }

// Portion leaves the last one that is up behind, when all the members ask.
func (lastReady) Portion(c *Count, asking members.List) members.List {
	if len(asking) < max(c.Members, 2) {
		return asking
	}
	for i, m := range slices.Backward(asking) {
		if !m.Down() {
			return slices.Concat(asking[:i], asking[i+1:])
		}
	}
	return asking
}

// Allows lets members go that are down already, unless all others have left: one that stays may be Ready again sooner.
func (lastReady) Allows(c *Count, asking members.List) bool {
	if c.Members+c.Exempt < 2 || c.LostWith(asking) < c.Members {
		return true
	}
	stays := func(m *members.Member) bool { return !m.Leaving && !m.Left() && !slices.Contains(asking, m) }
	return !asking.Any(func(m *members.Member) bool { return !m.Down() }) && (len(asking) == c.Members || c.Lost.Any(stays))
}

func (lastReady) Holds(c *Count) bool {
	return c.Members+c.Exempt < 2 || len(c.Lost) < max(c.Members, 1)
}

func (lastReady) InTheWay(lost *members.Member, asking members.List) bool {
	return !slices.Contains(asking, lost)
}

func (lastReady) Explain(r *Refused) (message, command string) {
	message = "the node has the last Ready member; add another"
	if len(r.Broken) > 0 {
		message = "the node has the last member that can serve, since " + r.Broken.DescribeDown() + "; repair that"
	}
	return message + ", or accept the outage with kubectl delete pod", remedy.DeleteMembers(r.Guard, r.Asking)
}
