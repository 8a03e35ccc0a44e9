package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"bulkhead.dev/bulkhead/internal/api"
)

// member is one id in a guard, with or without a pod.
type member struct {
	Entry
	pod *Pod
	// expected says that an owner's template asks for it.
	expected bool
	// up is Kubernetes' word; unserving is the store's.
	up, unserving bool
	// exempt members count for nothing: they are excused, or have no vote.
	exempt bool
	// outside marks a voter that only the store knows of.
	outside bool
	// arriving says that its pod is in another failure domain than its home, and not Ready yet.
	arriving bool
	// leaving says that this plan lets it go.
	leaving bool
}

func (m *member) down() bool { return !m.exempt && (!m.up || m.unserving) }

func (m *member) isLeaving() bool { return m.leaving }

func (m *member) isLost() bool { return m.leaving || m.down() }

// homeLost tells whether the record that knew where the member last served is gone.
func (m *member) homeLost() bool { return m.Node == "" && strings.HasPrefix(m.Place, unknownHome) }

// left tells whether the member has left the node where it last served.
func (m *member) left() bool { return m.pod == nil || !m.pod.standing() || m.pod.Node != m.Node }

// census lists a guard's members, from its roster, its pods and their owners.
type census struct {
	*guard
	nodes  map[string]*Node
	loads  *workloads
	list   []member
	index  map[string]int
	sorted int // the length of the part of list that came from the roster
}

func (g *guard) takeCensus(nodes map[string]*Node) {
	size := max(len(g.prior.Roster), len(g.Pods))
	c := &census{guard: g, nodes: nodes, loads: newWorkloads(g.Guard), list: make([]member, 0, size), index: make(map[string]int, size)}
	for _, entry := range g.prior.Roster {
		if g.termsChanged {
			entry.Place = c.place(entry.ID, entry.Node, nil)
		}
		c.index[entry.ID], c.list = len(c.list), append(c.list, member{Entry: entry})
	}
	c.sorted = len(c.list)

	for _, pod := range g.Pods {
		if !pod.Finished {
			c.seat(pod)
		}
	}
	c.loads.missing(func(podLabels map[string]string) {
		m := c.member(podLabels[g.Spec.MemberLabel])
		m.expected, m.Owner = true, ownerNames
		if m.Place == "" || g.termsChanged {
			m.Place = c.place(m.ID, m.Node, podLabels)
		}
	})
	g.leaky = g.leaky || c.loads.surplus()
	c.close()
}

// member finds or adds an id. The pointer holds until the next call.
func (c *census) member(id string) *member {
	i, ok := c.index[id]
	if !ok {
		i = len(c.list)
		c.index[id], c.list = i, append(c.list, member{Entry: Entry{ID: id, Owner: ownerUnknown}})
	}
	return &c.list[i]
}

func (c *census) seat(pod *Pod) {
	id := pod.Labels[c.Spec.MemberLabel]
	if id == "" {
		if _, counted := c.loads.count(pod, ownerUnknown); !counted {
			c.leaky = true
		}
		if !pod.Terminating {
			c.block("MissingID", fmt.Sprintf("pod %s has no label %s to identify it; label the pods, narrow the selector, or set memberLabel", pod.Name, c.Spec.MemberLabel))
		}
		return
	}
	m := c.member(id)
	owner, counted := c.loads.count(pod, m.Owner)
	c.leaky = c.leaky || !counted
	if m.pod != nil && m.pod.standing() && pod.standing() {
		c.block("DuplicateID", fmt.Sprintf("pods %s and %s both have the id %s; remove one, or set memberLabel to a label that differs",
			min(m.pod.Name, pod.Name), max(m.pod.Name, pod.Name), id))
	}
	if m.pod == nil || precedes(pod, m.pod) {
		m.pod, m.Owner = pod, owner
	}
}

// precedes chooses which of two pods with one id stands for the member.
func precedes(a, b *Pod) bool {
	switch {
	case a.standing() != b.standing():
		return a.standing()
	case a.Terminating != b.Terminating:
		return a.Terminating // it still shows where the member was
	}
	return a.UID < b.UID
}

// close drops the members that nothing asks for, and settles the state of the rest.
func (c *census) close() {
	seated, lost := 0, c.lostHomes()
	for i := range c.list {
		m := &c.list[i]
		if lost {
			m.Place = unknownHome + m.ID
		}
		if m.pod != nil {
			c.locate(m)
			seated++
		}
	}
	c.members = make([]*member, 0, len(c.list))
	for i := range c.list {
		if m := &c.list[i]; m.pod != nil || m.expected || c.remembered(m, seated) {
			c.members = append(c.members, m)
		}
	}
	if len(c.list) > c.sorted {
		slices.SortFunc(c.members, func(a, b *member) int { return strings.Compare(a.ID, b.ID) })
	}
}

// lostHomes tells whether the guard had a roster and has it no more. A pod that is not Ready may then
// have been evicted from any domain. Domains in pod labels, and quorums, do not depend on the node.
func (g *guard) lostHomes() bool {
	hadBudget := g.Budget != nil && g.Budget.Ours || meta.IsStatusConditionTrue(g.Status.Conditions, api.ConditionReady)
	byNode := g.Spec.FailureDomain != nil && g.Spec.FailureDomain.PodLabel == ""
	return byNode && (hadBudget && g.prior.Terms == 0 || g.prior.Overflow > 0)
}

// locate moves a member's home only once it is Ready elsewhere: until then,
// what is missing is the copy that its old domain had.
func (c *census) locate(m *member) {
	pod, node := m.pod, c.nodes[m.pod.Node]
	m.up = pod.Ready && !pod.Terminating && !pod.Disrupted && node != nil && node.Ready && !c.disrupted[pod.Name]
	switch {
	case node != nil && (pod.Ready || m.Node == "" && !m.homeLost() || m.Node == pod.Node):
		m.Node, m.Place = pod.Node, c.placeOn(m.ID, node, pod.Labels)
	case m.Place == "" || c.termsChanged && !m.homeLost():
		m.Place = c.place(m.ID, m.Node, pod.Labels)
	}
	m.arriving = node != nil && m.Node != pod.Node && c.Spec.Quorum == nil && m.Place != c.placeOn(m.ID, node, pod.Labels)
}

// remembered tells whether a member with no pod, that no template names, still counts.
func (c *census) remembered(m *member, seated int) bool {
	switch {
	case m.Owner == ownerNames, slices.Contains(c.Spec.Excused, m.ID) && !slices.Contains(c.prior.Lapsed, m.ID):
		return false
	case c.termsChanged && !slices.ContainsFunc(c.prior.Turn.Grants, func(g Grant) bool { return g.Member == m.ID }):
		return false // the new selector may simply not mean it
	case m.Owner == ownerUnknown:
		quorum := c.Spec.Quorum
		return quorum == nil || quorum.Size == 0 || seated < int(quorum.Size)
	}
	return c.loads.wants(m.Owner)
}

func (c *census) place(id, node string, podLabels map[string]string) string {
	return c.placeOn(id, cmp.Or(c.nodes[node], &Node{Name: node}), podLabels)
}

// placeOn gives an unknown domain a name of its own, so that it conflicts with every other.
func (c *census) placeOn(id string, node *Node, podLabels map[string]string) string {
	var place string
	switch domain := c.Spec.FailureDomain; {
	case domain == nil:
		place = node.Name
	case domain.PodLabel != "":
		place = podLabels[domain.PodLabel]
	case node.Name != "":
		if place = node.Labels[domain.TopologyKey]; place == "" {
			return unknownNode + node.Name
		}
	}
	if place == "" {
		return unknownMember + id
	}
	return place
}

// The stand-ins for an unknown domain. One node lies in one domain, whichever that is.
const (
	unknownNode   = UnknownDomain + "node/"
	unknownMember = UnknownDomain + "member/"
	unknownHome   = UnknownDomain + "home/"
)

// member returns nil for an unknown id.
func (g *guard) member(id string) *member {
	if i, ok := g.position(id); ok {
		return g.members[i]
	}
	return nil
}

func (g *guard) position(id string) (int, bool) {
	return slices.BinarySearchFunc(g.members, id, func(m *member, id string) int { return strings.Compare(m.ID, id) })
}

func (g *guard) roster() []Entry {
	roster := make([]Entry, 0, len(g.members))
	for _, m := range g.members {
		if !m.outside {
			roster = append(roster, m.Entry)
		}
	}
	return roster
}
