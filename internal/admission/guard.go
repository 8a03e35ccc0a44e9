package admission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
)

// guard is one Guard's working state in one pass.
type guard struct {
	*Guard
	// prior is the record that the pass starts from, and next the one that it ends with.
	prior *Record
	next  Record
	// hasBudget says that the budget of its name is its own.
	hasBudget bool
	// trusted says that the budget is as we left it, under the present terms.
	trusted      bool
	termsChanged bool
	// enforced says that the guard is to have a budget. Others take no part in admission.
	enforced bool
	hold     string
	blocked  *cause

	members []*member
	down    []*member
	// unplaced is a member that is down, and has never been seen on a node.
	unplaced  *member
	disrupted map[string]bool
	// leaky says that maxUnavailable cannot be trusted to count these pods.
	leaky bool
	rule  rule
	check check

	// settledAt is when no eviction from before the last change can still be in flight.
	settledAt time.Time
	// tookBack says that this pass withdraws a pod that has not left.
	tookBack bool
	// reservedBy is the first waiter that holds this guard back from later ones.
	reservedBy string
	admitted   []string
	waiters    []*drain
	notices    []Notice
	// openNeighbour is another Open guard on the same nodes.
	openNeighbour string
}

// cause is a condition's reason and message.
type cause struct{ reason, message string }

func newGuard(s *Snapshot, in *Guard) *guard {
	g := &guard{Guard: in, prior: cmp.Or(in.LastRecord, &Record{}), hold: in.Spec.Hold}
	if g.hold == "" {
		g.hold = s.Settings.Hold
	}
	g.next.Terms = digest(struct {
		Selector, Member string
		Domain           *api.FailureDomain
	}{selectorText(in), in.Spec.MemberLabel, in.Spec.FailureDomain})

	budget := in.Budget
	g.hasBudget = budget != nil && (budget.Ours || api.IsTrue(in.Annotations[api.AdoptAnnotation]))
	if g.hasBudget {
		g.prior, g.disrupted = cmp.Or(budget.Record, g.prior), budget.Disrupted
	}
	g.termsChanged = g.prior.Terms != g.next.Terms
	g.trusted = g.hasBudget && budget.Intact && budget.Owner == in.UID && !g.termsChanged
	if g.prior.Settling {
		g.settledAt = in.Unchanged.Add(time.Duration(in.Spec.SettleSeconds) * time.Second)
	}
	return g
}

func selectorText(g *Guard) string {
	if g.Selector == nil {
		return ""
	}
	return g.Selector.String()
}

// digest is stored in records: what it is given, and how, is part of their format.
func digest[T any](value T) uint64 {
	sum := fnv.New64a()
	_ = json.NewEncoder(sum).Encode(value) // plain structs into a hash cannot fail
	return sum.Sum64()
}

// block stops admissions. Of several causes it keeps one that does not depend
// on the order of the pods, so that status stays still.
func (g *guard) block(reason, message string) {
	if g.blocked == nil || g.blocked.reason == reason && message < g.blocked.message ||
		g.blocked.reason == "DuplicateID" && reason == "MissingID" {
		g.blocked = &cause{reason, message}
	}
}

// assess works out who is down, and what the guard can spare.
func (g *guard) assess(s *Snapshot) {
	if g.Fault != "" {
		return
	}
	g.takeCensus(s.Nodes)
	g.applyExcuses()
	for _, m := range g.members {
		if !m.down() {
			continue
		}
		if g.down = append(g.down, m); m.Node == "" && g.unplaced == nil {
			g.unplaced = m
		}
	}
	g.check = newCheck(g)
	if g.Spec.Quorum != nil {
		g.rule = newQuorumRule(g)
	} else {
		g.rule = newDomainRule(g)
	}
	if g.WriteError != "" {
		g.block("WriteFailed", g.WriteError)
	}
}

// applyExcuses adds what the store and spec.excused say about the members.
func (g *guard) applyExcuses() {
	var found Finding
	if g.Spec.Health != nil && g.Evidence != nil {
		found = g.Evidence.Finding
	}
	if g.Spec.Quorum != nil && len(found.Voters) > 0 {
		g.applyVoters(&found)
	}
	for _, id := range found.Down {
		if m := g.member(id); m != nil {
			m.unserving = true
		}
	}
	if g.Spec.Quorum != nil {
		return
	}
	for _, id := range g.Spec.Excused {
		m := g.member(id)
		if slices.Contains(g.prior.Lapsed, id) || m != nil && m.up && !m.unserving {
			g.next.Lapsed = append(g.next.Lapsed, id)
		} else if m != nil {
			m.exempt = true
		}
	}
	for _, id := range found.Excused {
		if m := g.member(id); m != nil {
			m.exempt = true
		}
	}
}

func (g *guard) applyVoters(found *Finding) {
	for _, m := range g.members {
		m.exempt = !slices.Contains(found.Voters, m.ID)
	}
	for _, id := range found.Voters {
		if i, ok := g.position(id); !ok {
			voter := &member{Entry: Entry{ID: id, Place: unknownMember + id}, outside: true, up: slices.Contains(found.Outside, id)}
			g.members = slices.Insert(g.members, i, voter)
		}
	}
}

// checkLimits blocks a guard that is past what Bulkhead supports. rank is its place by age.
func (g *guard) checkLimits(rank, nodes int) {
	switch {
	case len(g.members) > MaxMembers:
		g.next.Overflow = MaxMembers + 1
		g.block("OverLimit", fmt.Sprintf("it has more than %d members; split it into several guards", MaxMembers))
	case g.prior.Overflow > 0 && len(g.members) >= g.prior.Overflow && !g.termsChanged:
		g.next.Overflow = g.prior.Overflow
		g.block("OverLimit", "its members' names do not fit in the budget's record; split it into several guards")
	case rank >= MaxGuards:
		g.block("OverLimit", fmt.Sprintf("the cluster has more than %d guards; delete some", MaxGuards))
	case nodes > MaxNodes:
		g.block("OverLimit", fmt.Sprintf("the cluster has more than %d nodes, which is not supported", MaxNodes))
	}
}

// settled tells whether the budget may be loosened.
func (g *guard) settled(now time.Time) bool {
	return g.trusted && !g.tookBack && !now.Before(g.settledAt)
}

// standingPods returns those of the given pods that have not left.
func (g *guard) standingPods(uids []types.UID) map[types.UID]*Pod {
	if len(uids) == 0 {
		return nil
	}
	standing := map[types.UID]*Pod{}
	for _, pod := range g.Pods {
		if _, ok := slices.BinarySearch(uids, pod.UID); ok && !pod.Terminating && !pod.Finished {
			standing[pod.UID] = pod
		}
	}
	return standing
}

func (g *guard) notify(node string, warning bool, reason, message string) {
	g.notices = append(g.notices, Notice{Node: node, Warning: warning, Reason: reason, Message: message})
}
