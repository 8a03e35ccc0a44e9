package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Status holds nothing that changes with the time alone, so that a steady
// guard is never written. Its lists are cut to MaxListed entries.
type Status struct {
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	Phase              Phase  `json:"phase,omitempty"`
	Message            string `json:"message,omitempty"`
	Members            int32  `json:"members"`
	// Down counts the members that are down and not excused.
	Down        int32              `json:"down"`
	DownMembers []DownMember       `json:"downMembers,omitempty"`
	Turn        *Turn              `json:"turn,omitempty"`
	Queued      int32              `json:"queued"`
	Waiting     []Waiter           `json:"waiting,omitempty"`
	Conditions  []metav1.Condition `json:"conditions,omitempty"`
}

// MaxListed bounds the lists in a status.
const MaxListed = 50

// Phase sums a guard up.
type Phase string

// The phases. The first that applies is shown.
const (
	Held       Phase = "Held"
	Blocked    Phase = "Blocked"
	Draining   Phase = "Draining"
	Recovering Phase = "Recovering"
	Idle       Phase = "Idle"
)

// DownMember is a member that is not serving.
type DownMember struct {
	ID      string `json:"id"`
	Node    string `json:"node,omitempty"`
	Domain  string `json:"domain,omitempty"`
	Excused bool   `json:"excused,omitempty"`
}

// Turn is the time from an admission until its members are back and healthy.
type Turn struct {
	// Domain is empty in a quorum.
	Domain string      `json:"domain,omitempty"`
	Nodes  []string    `json:"nodes,omitempty"`
	Began  metav1.Time `json:"began"`
}

// Waiter is a draining node that has not been admitted.
type Waiter struct {
	Node   string      `json:"node"`
	Since  metav1.Time `json:"since"`
	Reason WaitReason  `json:"reason"`
	// Message names the guard that holds the node back. If that is this one, Detail is the same without the name.
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty"`
}

// WaitReason is the kind of thing that a node waits for.
type WaitReason string

// The reasons.
const (
	WaitTurn     WaitReason = "Turn"     // other nodes are admitted, or ahead in the queue
	WaitSettling WaitReason = "Settling" // an eviction may still be in flight
	WaitCheck    WaitReason = "Check"    // the health check has not answered yet
	WaitHealth   WaitReason = "Health"   // the health check fails
	WaitRepair   WaitReason = "Repair"   // members are down that no drain of ours took
	WaitHold     WaitReason = "Hold"
	WaitBlocked  WaitReason = "Blocked"
	WaitBackoff  WaitReason = "Backoff"  // its last turn went unused
	WaitDeadlock WaitReason = "Deadlock" // it and another node each hold what the other needs
)

// The condition types.
const (
	// ConditionReady is true while the guard has its budget and can admit drains.
	ConditionReady = "Ready"
	// ConditionHealthy is true while every member is up and the check passes.
	ConditionHealthy = "Healthy"
	// ConditionAtRisk is true when the guard works, but something in its set-up deserves a look.
	ConditionAtRisk = "AtRisk"
)
