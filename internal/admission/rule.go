package admission

import (
	"fmt"
	"slices"
)

// rule keeps count of what a guard has lost and promised, and says what more it can lose.
type rule interface {
	// portion returns those of one node's members that may be asked for together.
	// It is fewer than all when the node can never fit.
	portion(members []*member) []*member
	// obstacles returns members, down or leaving, that forbid the loss; ok if it is allowed.
	obstacles(members []*member) (inTheWay []*member, ok bool)
	// take counts members as leaving.
	take(members []*member)
}

// domainRule lets members be down in one place at a time.
type domainRule struct {
	lost []*member
	// spread holds one lost member for each of the first two places: a third changes no answer.
	spread []*member
}

func newDomainRule(g *guard) *domainRule {
	r := &domainRule{}
	r.lose(g.down)
	return r
}

func (r *domainRule) lose(members []*member) {
	for _, m := range members {
		r.lost = append(r.lost, m)
		if len(r.spread) == 0 || len(r.spread) == 1 && r.spread[0].Place != m.Place {
			r.spread = append(r.spread, m)
		}
	}
}

func (r *domainRule) portion(members []*member) []*member {
	place := members[0].Place
	if len(r.spread) > 0 && slices.ContainsFunc(members, func(m *member) bool { return m.Place == r.spread[0].Place }) {
		place = r.spread[0].Place
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.Place != place })
}

func (r *domainRule) obstacles(members []*member) ([]*member, bool) {
	place := members[0].Place
	elsewhere := func(m *member) bool { return m.Place != place }
	if !slices.ContainsFunc(r.spread, elsewhere) {
		return nil, !slices.ContainsFunc(members, elsewhere)
	}
	return firstFew(r.lost, elsewhere), false
}

func (r *domainRule) take(members []*member) { r.lose(markLeaving(members)) }

// quorumRule keeps a majority up.
type quorumRule struct {
	size, spare int
	// unaccounted is the part of an explicit size that no member fills.
	unaccounted int
	lost        []*member
}

func newQuorumRule(g *guard) *quorumRule {
	voters := 0
	for _, m := range g.members {
		if !m.exempt {
			voters++
		}
	}
	// A size that is too small must not make a minority look like a majority.
	size := max(voters, int(g.Spec.Quorum.Size))
	if size == 1 || size == 2 {
		g.block("CannotSpare", fmt.Sprintf("a quorum of %d can spare no member; scale it to 3, or set quorum.size to %d to accept the outage", size, size))
	}
	return &quorumRule{size: size, spare: (size - 1) / 2, unaccounted: size - voters, lost: slices.Clone(g.down)}
}

func (r *quorumRule) portion(members []*member) []*member {
	if len(members) <= r.spare {
		return members
	}
	first := max(0, slices.IndexFunc(members, (*member).down))
	return members[first : first+1]
}

func (r *quorumRule) obstacles(members []*member) ([]*member, bool) {
	loss := r.unaccounted + len(r.lost)
	for _, m := range members {
		if !m.down() && !m.leaving {
			loss++
		}
	}
	if loss <= r.spare {
		return nil, true
	}
	return firstFew(r.lost, func(m *member) bool { return !slices.Contains(members, m) }), false
}

func (r *quorumRule) take(members []*member) { r.lost = append(r.lost, markLeaving(members)...) }

// markLeaving returns the members that were not counted as lost before.
func markLeaving(members []*member) (fresh []*member) {
	for _, m := range members {
		if !m.down() && !m.leaving {
			fresh = append(fresh, m)
		}
		m.leaving = true
	}
	return fresh
}

// firstFew keeps a pass linear when thousands of nodes wait on thousands of members.
func firstFew(members []*member, match func(*member) bool) (few []*member) {
	const enough = 16
	for _, m := range members {
		if match(m) {
			if few = append(few, m); len(few) == enough {
				break
			}
		}
	}
	return few
}
