package admission

import (
	"slices"
	"time"
)

// Question is what the planner wants a guard's health check to find out.
type Question struct {
	// Members are sorted by id.
	Members []Subject
	// Turn is nil while no turn is open.
	Turn *OpenTurn
	// Candidates are the departures that wait on the check, in queue order.
	Candidates []Departure
	// Fingerprint stands for the state of the members.
	Fingerprint uint64
	// Every is how soon after an answer the planner wants the next.
	Every time.Duration
}

// Subject is a member as a check sees it.
type Subject struct {
	ID string
	// Pod and IP are empty for a member that has no pod.
	Pod, IP string
	// Domain is the failure domain, or in a quorum the node. One that starts
	// with UnknownDomain is not a real domain.
	Domain string
	// Up is what Kubernetes says; it takes no Finding into account.
	Up bool
}

// UnknownDomain starts the stand-in name for a domain that no label gives.
// No label value can start with it.
const UnknownDomain = "?"

// OpenTurn is the turn under way. Its Domain is empty in a quorum.
type OpenTurn struct {
	Domain string
	Began  time.Time
}

// Departure is a set of members that would be down together.
type Departure struct {
	// Members are the sorted ids of the candidate's members and of those admitted before.
	Members []string
	Domain  string
	// NeedsPass is false when only Domain has changed since the last pass. The
	// departure is then worth vetting although the check as a whole fails.
	NeedsPass bool
}

// Finding is a check's answer. The zero value means no.
type Finding struct {
	// Passed says that the data is whole. Otherwise Reason says what is wrong
	// and what would mend it. Reason goes into status: keep clocks and
	// fast-moving counts out of it.
	Passed bool
	Reason string

	// Down are members that do not serve, whatever their pods say.
	Down []string
	// Excused are members that the data no longer needs. A quorum ignores it.
	Excused []string
	// Voters, if set, is a quorum's true membership: other pods do not count.
	Voters []string
	// Outside are voters that have no pod and were proved to be up.
	Outside []string

	// Verdicts answer the Candidates in order, up to the first that is accepted.
	// Under a Ceph check no node is admitted without an accepting verdict.
	Verdicts []Verdict
}

// Verdict is the store's own word on a Departure.
type Verdict struct {
	// Members is the Departure's.
	Members []string
	// Refusal is empty if they may go, and the store has been made ready for it.
	Refusal string
}

// Evidence ties a Finding to the state that it was asked about.
type Evidence struct {
	Finding
	Fingerprint uint64
	// Candidates are those that it was asked about.
	Candidates []Departure
	// All that the check saw lies between Began and Ended.
	Began, Ended time.Time
}

func (f *Finding) verdict(members []string) (Verdict, bool) {
	for _, v := range f.Verdicts {
		if slices.Equal(v.Members, members) {
			return v, true
		}
	}
	return Verdict{}, false
}
