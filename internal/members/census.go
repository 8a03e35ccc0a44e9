package members

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

// Max is the most members that a guard may have.
const Max = 10000

// Sources is all that a census goes by.
type Sources struct {
	Spec      *api.Spec
	Selector  labels.Selector
	Placement Placement
	// Size, unless 0, is how many members there should be.
	Size int

	Nodes map[string]*Node
	Pods  []*Pod
	// ReplicaSets are those that Selector matches, and StatefulSets all in the namespace.
	ReplicaSets  []*Owner
	StatefulSets *StatefulSets
	// Evicted tells whether the budget has allowed a pod's eviction.
	Evicted func(*Pod) bool

	Record *record.Record
	// SpecChanged says that Record was made for another selector, id label or placement.
	SpecChanged bool
	// RosterLost says that the guard had a roster, and has it no more.
	RosterLost bool
	// Status is the guard's, from before any such change.
	Status *api.Status
}

// Census is a guard's members.
type Census struct {
	Members List
	// Uncountable says that Kubernetes cannot count the pods against their owners' replicas.
	Uncountable bool
	// CustomOwners says that some have another project's controller. Only Kubernetes knows whether it can count those.
	CustomOwners bool
	// Fault, unless nil, says that the pods cannot be told apart.
	Fault *api.Cause
}

// counter takes one census.
type counter struct {
	*Sources
	workloads *workloads
	list      []Member
	index     map[string]int
	// faults are by reason.
	faults                    map[api.Reason]*api.Cause
	uncountable, customOwners bool
}

// TakeCensus lists the members that the roster remembers, that have a pod, or that an owner asks for.
func TakeCensus(from *Sources) Census {
	size := max(len(from.Record.Roster), len(from.Pods))
	c := &counter{
		Sources: from, workloads: newWorkloads(from),
		list: make([]Member, 0, size), index: make(map[string]int, size), faults: map[api.Reason]*api.Cause{},
	}
	for _, entry := range c.Record.Roster {
		if c.SpecChanged {
			entry.Domain = c.domainOn(entry.Node, entry.ID, nil)
		}
		c.member(entry.ID).Entry = entry
	}
	for _, pod := range c.Pods {
		if !pod.Finished {
			c.addPod(pod)
		}
	}
	c.workloads.eachMissing(c.addMissing)
	return Census{
		Members:      c.finish(),
		Uncountable:  c.uncountable || c.workloads.haveSurplus(),
		CustomOwners: c.customOwners,
		Fault:        cmp.Or(c.faults[api.ReasonMissingID], c.faults[api.ReasonDuplicateID]),
	}
}

// member finds or adds an id. The pointer is valid until the next call.
func (c *counter) member(id string) *Member {
	if _, known := c.index[id]; !known {
		c.index[id] = len(c.list)
		c.list = append(c.list, Member{Entry: record.Entry{ID: id, Owner: ownerUnknown, Starting: !c.RosterLost}})
	}
	return &c.list[c.index[id]]
}

// noteFault keeps one message that does not depend on the order of the pods, so that status stays still.
func (c *counter) noteFault(reason api.Reason, format string, args ...any) {
	if message := fmt.Sprintf(format, args...); c.faults[reason] == nil || message < c.faults[reason].Message {
		c.faults[reason] = &api.Cause{Reason: reason, Message: message}
	}
}

func (c *counter) addPod(pod *Pod) {
	load := c.workloads.count(pod)
	custom := pod.OwnerKind == "" && pod.OwnerName != ""
	c.customOwners = c.customOwners || custom
	c.uncountable = c.uncountable || load == nil && !custom
	id := pod.Labels[c.Spec.MemberLabel]
	if id == "" {
		if !pod.Terminating {
			c.noteFault(api.ReasonMissingID, "pod %s has no label %s to identify it; label the pods, narrow the selector, or set memberLabel",
				pod.Name, c.Spec.MemberLabel)
		}
		return
	}
	_, known := c.index[id]
	m := c.member(id)
	// A pod that is running when it is first seen may well have served.
	m.Starting = m.Starting && !pod.Ready && (known || pod.Pending)
	if m.Pod.OnNode() && pod.OnNode() {
		c.noteFault(api.ReasonDuplicateID, "pods %s and %s both have the id %s; remove one, or set memberLabel to a label that differs",
			min(m.Pod.Name, pod.Name), max(m.Pod.Name, pod.Name), id)
	}
	if m.Pod == nil || precedes(pod, m.Pod) {
		m.Pod = pod
		m.Owner = ownerToRecord(pod, load, m.Owner)
		if load != nil && load.Ordered {
			m.set = load.Owner
			_, m.ordinal = splitOrdinal(pod.Name)
		}
	}
}

// precedes chooses which of two pods with one id stands for the member.
func precedes(a, b *Pod) bool {
	switch {
	case a.OnNode() != b.OnNode():
		return a.OnNode()
	case a.Terminating != b.Terminating:
		return a.Terminating // it still shows where the member was
	}
	return a.UID < b.UID
}

// addMissing takes a pod that an owner asks for and lacks.
func (c *counter) addMissing(owner *Owner, ordinal int, podLabels map[string]string) {
	m := c.member(podLabels[c.Spec.MemberLabel])
	m.expected, m.set, m.ordinal = true, owner, ordinal
	m.Owner = ownerNamesIt
	if m.Domain == "" || c.SpecChanged {
		m.Domain = c.domainOn(m.Node, m.ID, podLabels)
	}
}

// finish decides the state of each member, and drops those that nothing asks for.
func (c *counter) finish() List {
	withPods := 0
	for i := range c.list {
		m := &c.list[i]
		// A pod that is not Ready may have been evicted from any node.
		if c.RosterLost && c.Placement.NodeLabel != "" {
			m.Domain = forgottenDomain + m.ID
		}
		if m.Pod != nil {
			c.locate(m)
			withPods++
		}
	}
	members := make(List, 0, len(c.list))
	for i := range c.list {
		m := &c.list[i]
		if m.Pod == nil && !m.expected && c.lostItsSet(m) {
			m.Owner = ownerUnknown
		}
		if m.Pod != nil || m.expected || c.remembers(m, withPods) {
			members = append(members, m)
		}
	}
	if len(c.list) == len(c.Record.Roster) {
		return members // the roster is sorted
	}
	return members.With()
}

// locate moves a member only once it is Ready elsewhere: until then, what is missing is the copy that its old domain had.
func (c *counter) locate(m *Member) {
	pod, node := m.Pod, c.Nodes[m.Pod.Node]
	m.Up = pod.Ready && !pod.Terminating && !pod.Disrupted && node != nil && node.Ready && !c.Evicted(pod)
	switch {
	case node != nil && (pod.Ready || m.Node == "" && !m.NodeForgotten() || m.Node == pod.Node):
		m.Node = pod.Node
		m.Domain = c.Placement.domain(m.ID, node, pod.Labels)
	case m.Domain == "" || c.SpecChanged && !m.NodeForgotten():
		m.Domain = c.domainOn(m.Node, m.ID, pod.Labels)
	}
	m.Arriving = node != nil && m.Node != pod.Node && c.Placement.HasDomains() && m.Domain != c.Placement.domain(m.ID, node, pod.Labels)
}

// domainOn takes the name of a node that may be gone.
func (c *counter) domainOn(node, id string, podLabels map[string]string) string {
	return c.Placement.domain(id, cmp.Or(c.Nodes[node], &Node{Name: node}), podLabels)
}
