package members

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

// remembers tells whether a member with no pod, that no template names, still counts.
func (c *counter) remembers(m *Member, withPods int) bool {
	set, _ := splitOrdinal(m.ID)
	switch {
	case slices.Contains(c.Spec.Excused, m.ID) && !slices.Contains(c.Record.Lapsed, m.ID) && withPods > 1:
		return false // with fewer, forgetting it would let the last Ready member go
	case c.SpecChanged && !wasMissed(m.Entry, c.Record, c.Status):
		return false // it was up, so it is the new selector that does not mean it
	case m.HasOwner():
		return m.Owner != ownerNamesIt && c.workloads.wants(m.Owner)
	case c.Spec.MemberLabel == appsv1.StatefulSetPodNameLabel && c.StatefulSets.byName[set] != nil && !c.workloads.wants(StatefulSet+"/"+m.ID):
		return false // its set has been made again, and smaller
	}
	return c.Size == 0 || withPods < c.Size
}

// wasMissed tells whether a member was away when the members were last read.
func wasMissed(e record.Entry, r *record.Record, status *api.Status) bool {
	listed := slices.ContainsFunc(status.DownMembers, func(down api.DownMember) bool { return down.ID == e.ID })
	return e.Missed || listed || len(status.DownMembers) == api.MaxListed || r.Turn.Names(e.ID)
}

// FreezeRoster returns the stored roster with a mark on those that may be away, for when the status and the turn no longer say.
func FreezeRoster(r *record.Record, status *api.Status) []record.Entry {
	roster := slices.Clone(r.Roster)
	for i, e := range roster {
		roster[i].Missed = wasMissed(e, r, status)
	}
	return roster
}

// lostItsSet tells whether a member's StatefulSet has been deleted while its store goes on, as with --cascade=orphan.
func (c *counter) lostItsSet(m *Member) bool {
	pod, inSet := strings.CutPrefix(m.Owner, StatefulSet+"/")
	switch {
	case inSet:
	case m.Owner != ownerNamesIt || !setPerPod(c.Spec.MemberLabel):
		return false
	case c.Spec.MemberLabel == appsv1.PodIndexLabel: // the id does not name the set, so any may be it
		return slices.ContainsFunc(c.Pods, c.isOrphan)
	default:
		pod = m.ID
	}
	set, _ := splitOrdinal(pod)
	return c.StatefulSets.byName[set] == nil && slices.ContainsFunc(c.Pods, func(other *Pod) bool {
		otherSet, _ := splitOrdinal(other.Name)
		return otherSet == set && c.isOrphan(other) || other.OnNode() && c.Record.Turn.Names(m.ID)
	})
}

// isOrphan tells whether a pod has outlived its StatefulSet.
func (c *counter) isOrphan(pod *Pod) bool {
	set, ordinal := splitOrdinal(pod.Name)
	return ordinal >= 0 && !pod.Terminating && !pod.Finished && c.StatefulSets.byName[set] == nil
}
