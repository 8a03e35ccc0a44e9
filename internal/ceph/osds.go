package ceph

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/check"
)

// osdCheck is one run of the check for an OSD guard.
type osdCheck struct {
	*cluster
	*observation
	request *check.Request
	clean   *regexp.Regexp
	members map[int]check.Member
	state   *clusterState
}

func (c *cluster) checkOSDs(ctx context.Context, request *check.Request) check.Result {
	k := &osdCheck{cluster: c, request: request, members: map[int]check.Member{}}
	var err error
	if k.clean, err = cleanStates(request.Guard.Spec.Health.Ceph.PGHealthyRegex); err != nil {
		return refuseAll(request, err)
	}
	for _, member := range request.Members {
		id, err := parseOSD(member.ID)
		if err != nil {
			return refuseAll(request, err)
		}
		k.members[id] = member
	}
	k.observation, err = k.observe(ctx)
	if err != nil || k.plainlyDown(k.osds) {
		c.healthyPGs.Store(0)
	} else {
		c.healthyPGs.Store(int64(k.osds.pgCount()))
	}

	c.stateLock.Lock()
	defer c.stateLock.Unlock()
	var stateErr error
	if k.state, stateErr = c.load(ctx); stateErr != nil {
		return refuseAll(request, stateErr)
	}
	if err != nil {
		// An election in the middle of a turn must not revoke the excuses that it rests on.
		result := refuseAll(request, err)
		result.Excused = k.memberIDs(sets.KeySet(k.state.Excused))
		return result
	}
	return k.find(ctx)
}

func (k *osdCheck) find(ctx context.Context) check.Result {
	k.state.bind(k.osds.FSID)
	k.state.Excused = k.excuses()
	down := k.down()
	result := check.Result{
		Reason:  k.fault(),
		Down:    k.memberIDs(down),
		Excused: k.memberIDs(sets.KeySet(k.state.Excused)),
	}
	result.Passed = result.Reason == ""

	var accepted *check.Departure
	for _, d := range k.request.Candidates {
		refusal := k.vet(ctx, d, result.Reason)
		result.Verdicts = append(result.Verdicts, check.Verdict{Members: d.Members, Refusal: refusal})
		if refusal == "" {
			accepted = &d
			break
		}
	}
	if k.env.DryRun {
		return result
	}
	if err := k.keepFlags(ctx, accepted, result.Passed); err != nil {
		result.Passed, result.Reason = false, "cannot keep noout: "+err.Error()
		if accepted != nil {
			result.Verdicts[len(result.Verdicts)-1].Refusal = result.Reason
		}
	}
	return result
}

func (k *osdCheck) memberIDs(osds sets.Set[int]) []string {
	var ids []string
	for _, id := range sets.List(osds) {
		if _, ok := k.members[id]; ok {
			ids = append(ids, strconv.Itoa(id))
		}
	}
	return ids
}

// down returns the OSDs that do not serve, members or not. An id that was never
// used, as a failed preparation leaves behind, is no OSD.
func (k *osdCheck) down() sets.Set[int] {
	down := sets.KeySet(k.members)
	for _, o := range k.osds.OSDs {
		if o.Up == 1 {
			down.Delete(o.ID)
		} else if o.UpFrom > 0 {
			down.Insert(o.ID)
		}
	}
	return down
}

// needed returns the OSDs that are down, and that neither Ceph nor a person has excused.
func (k *osdCheck) needed() sets.Set[int] {
	needed := k.down().Difference(sets.KeySet(k.state.Excused))
	for _, member := range k.request.Excused {
		if id, err := parseOSD(member); err == nil {
			needed.Delete(id)
		}
	}
	return needed
}

// excuses returns the OSDs that are down and out, or purged, with the epoch of
// their last boot. Only clean PGs prove that the data has recovered without one.
// The proof stands until it boots again, or the next turn would revoke it.
func (k *osdCheck) excuses() map[int]int {
	recovered := k.pgs != nil && k.dataFault(defaultClean) == ""
	osds, excused := k.osds.byID(), map[int]int{}
	for id := range k.down() {
		o, exists := osds[id]
		if !exists && k.members[id].Up {
			continue // more likely the wrong cluster than a purged OSD
		}
		if upFrom, was := k.state.Excused[id]; o.In == 0 && (recovered || was && (upFrom == o.UpFrom || !exists)) {
			excused[id] = o.UpFrom
		}
	}
	return excused
}

// fault says why the data is not whole, or nothing.
func (k *osdCheck) fault() string {
	needed := k.needed()
	if unknown := needed.Difference(sets.KeySet(k.osds.byID())); len(unknown) > 0 {
		return fmt.Sprintf("Ceph has no %s: remove the Deployment of an OSD that was purged, or check that this is the right cluster",
			listOSDs(unknown))
	}
	switch {
	case k.err != nil:
		return k.err.Error()
	case len(needed) > 0:
		return fmt.Sprintf("Ceph has %s down: bring it back, or mark it out and let the data recover", listOSDs(needed))
	case len(k.silent) > 0:
		return fmt.Sprintf("%s is marked up but does not answer", listOSDs(k.silent))
	}
	return k.dataFault(k.clean)
}

func (k *osdCheck) dataFault(clean *regexp.Regexp) string {
	if states := k.pgs.unclean(clean); len(states) > 0 {
		// One state, since the whole set changes by the second during recovery.
		return fmt.Sprintf("PGs are not clean (%s): wait for recovery, and see `ceph health detail`", sumUp(states))
	}
	if !k.pgs.complete(k.osds) {
		return "the mgr has not yet heard from every PG"
	}
	if len(k.outdated) > 0 {
		return fmt.Sprintf("PGs have not reported since %s stopped or started", listOSDs(k.outdated))
	}
	if len(k.unasked) > 0 {
		return "Bulkhead is still asking the mgr about the OSDs that stopped or started, a few at a time"
	}
	return ""
}

var graveStates = regexp.MustCompile(`\b(down|incomplete|inconsistent|unknown|stale|degraded|undersized|remapped)\b`)

// sumUp picks the word that best sums up some unclean states.
func sumUp(states []string) string {
	words := map[string]bool{}
	for _, state := range states {
		for _, word := range graveStates.FindAllString(state, -1) {
			words[word] = true
		}
	}
	if len(words) == 0 {
		return states[0]
	}
	return listNames(slices.Sorted(maps.Keys(words)))
}
