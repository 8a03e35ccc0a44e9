package members

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"bulkhead.dev/bulkhead/internal/api"
)

// remembers tells whether a member with no pod, that no template names, still counts.
func (c *counter) remembers(m *Member, withPods int) bool {
	switch {
	case slices.Contains(c.Spec.Excused, m.ID) && !slices.Contains(c.Record.Lapsed, m.ID):
		return false
	case c.SpecChanged && !c.wasMissed(m):
		return false // it was up, so it is the new selector that does not mean it
	case !m.HasOwner():
		return c.Size == 0 || withPods < c.Size
	}
	return m.Owner != ownerNamesIt && c.workloads.wants(m.Owner)
}

// wasMissed tells whether a member was away before the spec changed.
func (c *counter) wasMissed(m *Member) bool {
	listed := slices.ContainsFunc(c.Status.DownMembers, func(down api.DownMember) bool { return down.ID == m.ID })
	return listed || len(c.Status.DownMembers) == api.MaxListed || c.Record.Turn.Names(m.ID)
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
