// Package admission decides which draining nodes may lose their members.
//
// Decide is a pure function from a Snapshot to a Plan. A Committer carries a
// plan out in the order that keeps it safe, through an interface: this package
// knows no client. docs/admission.md explains the rules.
package admission

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/settings"
)

// The supported limits. Past one, a guard stays closed and says so.
const (
	MaxMembers = 10000 // in one guard
	MaxGuards  = 1000
	MaxNodes   = 5000
)

// Snapshot is all that a decision rests on. Decide changes none of it.
type Snapshot struct {
	Now      time.Time
	Settings settings.Values
	Nodes    map[string]*Node
	// HasCanary tells whether a live canary pod is bound to a node.
	HasCanary func(node string) bool
	Guards    []*Guard
	// Incomplete says that a guard is left out because its pods are not known yet.
	Incomplete bool
	// Cordons says since when each cordoned node has been seen so.
	Cordons map[types.UID]time.Time
}

// Node is what the planner reads of one.
type Node struct {
	Name      string
	UID       types.UID
	Labels    map[string]string
	TaintKeys []string
	Ready     bool
	Cordoned  bool
	// Requested says that it is annotated to ask for a turn.
	Requested bool
}

// Guard is a DrainGuard with what surrounds it.
type Guard struct {
	*api.DrainGuard
	// Fault, unless empty, is why its pods cannot be known.
	Fault    string
	Selector labels.Selector
	Pods     []*Pod
	// Owners are the namespace's StatefulSets, and the ReplicaSets that Selector matches.
	Owners []*Owner
	// Budget is the one with the guard's name, whoever made it; or nil.
	Budget *Budget
	// Budgets are all those in the namespace.
	Budgets []*Budget
	// Evidence is the check's latest answer; nil before the first.
	Evidence *Evidence
	Memory
}

// Key is namespace/name.
func (g *Guard) Key() string { return g.Namespace + "/" + g.Name }

// Memory is what a process has learnt about a guard over earlier passes.
type Memory struct {
	// Unchanged is when the budget's present spec was first seen. Counting from
	// here, not from a stored time, holds under clock skew and a paused writer.
	Unchanged time.Time
	// LastRecord stands in for a record that is deleted or damaged.
	LastRecord *Record
	// WriteError is a recent failure to carry a plan out.
	WriteError string
}

// Pod is what the planner reads of one.
type Pod struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	Node            string
	IP              string
	// OwnerKind and OwnerName are its controller's.
	OwnerKind, OwnerName string
	// ReadySince is the Unix time at which Ready last changed.
	ReadySince  int64
	Restarts    int32
	Ready       bool
	Terminating bool
	// Disrupted is the condition DisruptionTarget.
	Disrupted bool
	// Finished is the phase Succeeded or Failed.
	Finished bool
}

// standing says that the pod is on a node and has not left.
func (p *Pod) standing() bool { return p.Node != "" && !p.Terminating && !p.Finished }

// The kinds of Owner.
const (
	StatefulSet = "StatefulSet"
	ReplicaSet  = "ReplicaSet"
)

// Owner is a StatefulSet or a ReplicaSet.
type Owner struct {
	Kind, Name string
	// Template holds the labels that it gives its pods.
	Template map[string]string
	// Replicas is what the StatefulSet, or the ReplicaSet's Deployment, asks for.
	Replicas int
	// FirstOrdinal is a StatefulSet's.
	FirstOrdinal int
	// Deployment and Revision are a ReplicaSet's, if it belongs to one.
	Deployment string
	Revision   int64
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Selector        labels.Selector
	// Disrupted names the pods whose eviction it has allowed.
	Disrupted map[string]bool
	// Ours says that a DrainGuard owns it, or that it carries a record.
	Ours bool
	// Owner is the UID of that DrainGuard.
	Owner types.UID
	// Record is nil if it is missing or damaged.
	Record *Record
	// Intact says that the spec is the one that was written with Record.
	Intact bool
}
