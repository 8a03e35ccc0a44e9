package members

import "k8s.io/apimachinery/pkg/types"

// Node is what is read of one.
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

// Pod is what is read of one.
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

// OnNode tells whether the pod is bound to a node, and has not begun to leave it.
func (p *Pod) OnNode() bool { return p != nil && p.Node != "" && !p.Terminating && !p.Finished }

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
