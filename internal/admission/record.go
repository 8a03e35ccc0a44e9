package admission

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Record is a guard's durable state. It lives on the guard's budget, and the
// budget's spec follows from it, so one write commits both.
type Record struct {
	// Terms is a digest of the parts of the spec that say who is a member, and where.
	Terms uint64 `json:"terms,string"`
	Limit Limit  `json:"limit"`
	// Settling says that an eviction may have been in flight when the spec last changed.
	Settling bool     `json:"settling,omitempty"`
	Turn     Turn     `json:"turn,omitzero"`
	Queue    []Ticket `json:"queue,omitempty"`
	// Yielded are pods that another guard's budget covers.
	Yielded []types.UID `json:"yielded,omitempty"`
	// Lapsed are ids in spec.excused that have been Ready since they were listed.
	Lapsed []string `json:"lapsed,omitempty"`
	// Hinted are cordoned nodes that have been told how to ask for a turn.
	Hinted []types.UID `json:"hinted,omitempty"`
	// Overflow is the number of members at which the record did not fit.
	Overflow int `json:"overflow,omitempty"`

	// Roster is sorted by id.
	Roster []Entry `json:"-"`
	// Passed holds each place's stamp at the check's last pass.
	Passed map[string]uint32 `json:"-"`
}

// Limit is what a budget allows the pods that it selects.
type Limit string

// The limits.
const (
	LimitClosed Limit = "closed" // maxUnavailable: 0
	LimitOpen   Limit = "open"   // maxUnavailable: 1
	// LimitSealed is a minAvailable that cannot be met. Kubernetes measures
	// maxUnavailable against the owners' replicas, so 0 leaks when pods outnumber them.
	LimitSealed Limit = "sealed"
)

// Entry remembers a member while it has no pod.
type Entry struct {
	ID string
	// Node is where it was last Ready, and Place its failure domain there. In a
	// quorum the place is the node.
	Node, Place string
	// Owner says how long to remember it; see workloads.wants.
	Owner string
}

// Turn is open while it has grants.
type Turn struct {
	Domain string    `json:"domain,omitempty"`
	Began  time.Time `json:"began"`
	Grants []Grant   `json:"grants"`
}

// Grant lets one pod leave. It stays on record until the turn ends.
type Grant struct {
	Node   string    `json:"node"`
	Member string    `json:"member"`
	Pod    types.UID `json:"pod"`
	At     time.Time `json:"at"`
}

// Ticket is a draining node's place in the queue.
type Ticket struct {
	Node  string    `json:"node"`
	UID   types.UID `json:"uid"`
	Since time.Time `json:"since"`
	// Left says that a member has left the node since it was cordoned.
	Left bool `json:"left,omitempty"`
	// Unused counts the turns that it abandoned. After one, Since lies ahead.
	Unused int `json:"unused,omitempty"`
}

// Excluded returns the sorted UIDs of the pods that the budget leaves out.
func (r *Record) Excluded() []types.UID {
	uids := slices.Clone(r.Yielded)
	for _, grant := range r.Turn.Grants {
		uids = append(uids, grant.Pod)
	}
	slices.Sort(uids)
	return slices.Compact(uids)
}

// equal relies on every time having come through recordTime.
func (r *Record) equal(o *Record) bool {
	return r.Terms == o.Terms && r.Limit == o.Limit && r.Settling == o.Settling && r.Overflow == o.Overflow &&
		r.Turn.Domain == o.Turn.Domain && r.Turn.Began.Equal(o.Turn.Began) && slices.Equal(r.Turn.Grants, o.Turn.Grants) &&
		slices.Equal(r.Queue, o.Queue) && slices.Equal(r.Yielded, o.Yielded) && slices.Equal(r.Lapsed, o.Lapsed) &&
		slices.Equal(r.Hinted, o.Hinted) && slices.Equal(r.Roster, o.Roster) && maps.Equal(r.Passed, o.Passed)
}

// recordTime is t as it will read back from a record.
func recordTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
