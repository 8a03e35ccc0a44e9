package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"bulkhead.dev/bulkhead/internal/api"
)

const (
	// MaxEvidenceAge is how long after its end a check can justify a loosening.
	MaxEvidenceAge = 5 * time.Second
	maxCandidates  = 8

	checkUrgently = 500 * time.Millisecond
	checkToKeep   = 2 * time.Second // an agreement stays fresh while its node waits for another guard
	checkSoon     = 3 * time.Second
	checkOpen     = 15 * time.Second
	checkAtRest   = 30 * time.Second
)

// check is the state of a guard's health check. Its zero value, for a guard
// with none, always passes.
type check struct {
	wanted bool
	// vetted says that the store must also agree to each departure.
	vetted      bool
	evidence    *Evidence
	fingerprint uint64
	// dirty are the places where a member is down, or has changed since the last pass.
	dirty      map[string]bool
	candidates []Departure
}

func newCheck(g *guard) check {
	if g.Spec.Health == nil {
		return check{}
	}
	c := check{wanted: true, vetted: g.Spec.Health.Ceph != nil, evidence: g.Evidence, dirty: map[string]bool{}}
	c.fingerprint = g.next.Terms ^ digest(g.Spec.Health)
	stamps := make(map[string]uint32, len(g.prior.Passed))
	for _, m := range g.members {
		if !m.exempt && !m.outside {
			stamp := m.stamp()
			c.fingerprint += stamp
			stamps[m.Place] += uint32(stamp >> 32)
		}
	}
	for _, m := range g.down {
		c.dirty[m.Place] = true
	}

	// After a handover or a change of domain in the middle of a drain, there is no pass
	// to compare with. A store that vets each departure can then tell what else is amiss.
	if !c.vetted || !g.termsChanged {
		g.next.Passed = g.prior.Passed
	}
	if c.passes() {
		// A place with a member down keeps its old stamp: it has to pass again when whole.
		for place := range c.dirty {
			delete(stamps, place)
			if old, ok := g.next.Passed[place]; ok {
				stamps[place] = old
			}
		}
		g.next.Passed = stamps
	} else if !c.vetted || len(g.next.Passed) > 0 || len(g.down) == 0 {
		c.markChanged(g.next.Passed, stamps)
	}
	return c
}

func (c *check) markChanged(before, now map[string]uint32) {
	if maps.Equal(before, now) {
		return
	}
	for place, stamp := range now {
		if old, ok := before[place]; !ok || old != stamp {
			c.dirty[place] = true
		}
	}
	for place := range before {
		if _, ok := now[place]; !ok {
			c.dirty[place] = true
		}
	}
}

// stamp changes whenever the member may have missed a write. It is stored in
// records, so a change to it makes every place dirty once.
func (m *member) stamp() uint64 {
	const offset, prime = 14695981039346656037, 1099511628211 // FNV-1a, without its allocations
	text, numbers := m.ID, [3]uint64{}
	if m.pod != nil {
		text, numbers = string(m.pod.UID), [3]uint64{uint64(m.pod.ReadySince), uint64(m.pod.Restarts)}
	}
	if m.up {
		numbers[2] = 1
	}
	sum := uint64(offset)
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * prime
	}
	for _, n := range numbers {
		sum = (sum ^ n) * prime
		sum ^= sum >> 29
	}
	return sum * prime
}

// current tells whether the evidence is about the members as they are now.
func (c *check) current() bool { return c.evidence != nil && c.evidence.Fingerprint == c.fingerprint }

func (c *check) passes() bool { return !c.wanted || c.current() && c.evidence.Passed }

func (c *check) fails() bool { return c.evidence != nil && !c.evidence.Passed }

// unanswered is true from a start of the controller until the first answer.
func (c *check) unanswered() bool { return c.wanted && c.evidence == nil }

// fresh tells whether the evidence is current, young, and from after since.
func (c *check) fresh(since, now time.Time) bool {
	return !c.wanted || c.current() && now.Sub(c.evidence.Ended) <= MaxEvidenceAge && !c.evidence.Began.Before(since)
}

// onlyDirty tells whether something is dirty, and all of it lies in the given places.
func (c *check) onlyDirty(places []string) bool {
	if len(c.dirty) == 0 || len(c.dirty) > len(places) {
		return false
	}
	for place := range c.dirty {
		if !slices.Contains(places, place) {
			return false
		}
	}
	return true
}

// stillHolds re-tests the admission of the given places. Their own members'
// leaving spoils every pass, so only harm elsewhere counts against it.
func (c *check) stillHolds(places []string) bool {
	return c.passes() || c.onlyDirty(places) || len(c.dirty) == 0 && !c.fails()
}

// consult says what a departure that the rule allows still waits for, if anything.
func (c *check) consult(departure Departure, since, now time.Time) (reason api.WaitReason, message string) {
	if !c.wanted || !departure.NeedsPass && !c.vetted {
		return "", ""
	}
	c.propose(departure)
	if c.evidence == nil {
		return api.WaitCheck, awaitingCheck
	}
	verdict, vetted := c.evidence.verdict(departure.Members)
	agreed := !c.vetted || vetted || len(departure.Members) == 0
	asked := slices.ContainsFunc(c.evidence.Candidates, func(d Departure) bool { return slices.Equal(d.Members, departure.Members) })
	switch {
	case c.fails() && (departure.NeedsPass || asked && !agreed):
		return api.WaitHealth, c.failure()
	case verdict.Refusal != "":
		return api.WaitHealth, "the store refuses: " + verdict.Refusal
	case !agreed || !c.fresh(since, now):
		return api.WaitCheck, awaitingCheck
	}
	return "", ""
}

// propose puts a departure to the next run of the check.
func (c *check) propose(departure Departure) {
	if len(c.candidates) < maxCandidates && len(departure.Members) > 0 {
		c.candidates = append(c.candidates, departure)
	}
}

const awaitingCheck = "the health check has yet to give a fresh answer"

func (c *check) failure() string {
	return "the health check fails: " + cmp.Or(c.evidence.Reason, "it gave no reason")
}

// hasAgreed tells whether the store has accepted the first candidate, on evidence that is still fresh.
func (c *check) hasAgreed(now time.Time) bool {
	if len(c.candidates) == 0 || !c.passes() || !c.fresh(time.Time{}, now) {
		return false
	}
	verdict, vetted := c.evidence.verdict(c.candidates[0].Members)
	return vetted && verdict.Refusal == ""
}

// question returns nil for a guard with no check to run.
func (g *guard) question(wantsToOpen bool, now time.Time) *Question {
	c := &g.check
	if !c.wanted || !g.enforced {
		return nil
	}
	q := &Question{Fingerprint: c.fingerprint, Candidates: c.candidates, Every: checkAtRest, Members: make([]Subject, 0, len(g.members))}
	podsUp := true
	for _, m := range g.members {
		if m.outside {
			continue
		}
		subject := Subject{ID: m.ID, Domain: m.Place, Up: m.up}
		if m.pod != nil {
			subject.Pod, subject.IP = m.pod.Name, m.pod.IP
		}
		q.Members, podsUp = append(q.Members, subject), podsUp && (m.up || m.exempt)
	}
	if turn := g.next.Turn; len(turn.Grants) > 0 {
		q.Turn = &OpenTurn{Domain: turn.Domain, Began: turn.Began}
	}
	switch {
	case c.hasAgreed(now):
		q.Every = checkToKeep
	case len(c.candidates) > 0, wantsToOpen, len(g.waiters) > 0 && podsUp && len(g.down) > 0:
		q.Every = checkUrgently
	case q.Turn != nil, len(g.waiters) > 0, podsUp && (c.fails() || len(c.dirty) > 0):
		q.Every = checkSoon
	case g.Spec.Idle == api.Open:
		q.Every = checkOpen
	}
	return q
}
