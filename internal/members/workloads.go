package members

import (
	"slices"
	"strings"
)

// The values of record.Entry.Owner, beside "Kind/name".
const (
	// ownerNamesIt marks a member that its owner's template names, so that the
	// owner alone tells whether it should exist.
	ownerNamesIt = ""
	// ownerUnknown marks a bare pod, an orphan, or one whose controller we cannot count.
	ownerUnknown = "?"
)

// workload is a StatefulSet, a Deployment with all its revisions, or a bare ReplicaSet.
type workload struct {
	*Owner // of a Deployment, the newest revision
	// namesMembers says that its template shows its pods to be members, and gives their ids.
	namesMembers bool
	pods, ready  int
	// present marks the ordinals of a StatefulSet that have a pod.
	present []bool
}

// workloads finds the members that should exist but have no pod.
type workloads struct {
	*Sources
	all []*workload
	// These lead from an owner's name to its workload.
	statefulSets, replicaSets map[string]*workload
}

func newWorkloads(from *Sources) *workloads {
	w := &workloads{Sources: from, statefulSets: map[string]*workload{}, replicaSets: make(map[string]*workload, len(from.ReplicaSets))}
	for _, set := range from.StatefulSets.naming(from.Selector, from.Spec.MemberLabel) {
		w.statefulSets[set.Name] = w.add(&workload{Owner: set, namesMembers: true, present: make([]bool, min(set.Replicas, Max+1))})
	}
	deployments := make(map[string]*workload, len(from.ReplicaSets))
	for _, set := range from.ReplicaSets {
		load := deployments[set.Deployment]
		if load == nil || set.Deployment == "" {
			load = w.add(&workload{Owner: set})
			deployments[set.Deployment] = load
		}
		if set.Revision > load.Revision {
			load.Owner = set
		}
		load.namesMembers = load.Template[from.Spec.MemberLabel] != "" // the watch has applied the selector
		w.replicaSets[set.Name] = load
	}
	return w
}

func (w *workloads) add(load *workload) *workload {
	w.all = append(w.all, load)
	return load
}

// of returns a pod's workload, or nil if Kubernetes cannot count the pod.
func (w *workloads) of(pod *Pod) *workload {
	switch pod.OwnerKind {
	case ReplicaSet:
		return w.replicaSets[pod.OwnerName]
	case StatefulSet:
		if set := w.StatefulSets.byName[pod.OwnerName]; set != nil && w.statefulSets[set.Name] == nil {
			w.statefulSets[set.Name] = w.add(&workload{Owner: set})
		}
		return w.statefulSets[pod.OwnerName]
	}
	return nil
}

// count notes a pod with its workload, and returns that.
func (w *workloads) count(pod *Pod) *workload {
	load := w.of(pod)
	if load == nil {
		return nil
	}
	load.pods++
	if pod.Ready && !pod.Terminating {
		load.ready++
	}
	if len(load.present) == 0 {
		return load
	}
	if _, ordinal := splitOrdinal(pod.Name); ordinal >= load.FirstOrdinal && ordinal-load.FirstOrdinal < len(load.present) {
		load.present[ordinal-load.FirstOrdinal] = true
	}
	return load
}

// ownerToRecord returns a member's record.Entry.Owner, given its pod's workload, if any, and the value on record.
func ownerToRecord(pod *Pod, load *workload, recorded string) string {
	switch {
	case load != nil && load.namesMembers:
		return ownerNamesIt
	case pod.OwnerKind == StatefulSet:
		return StatefulSet + "/" + pod.Name
	case load != nil:
		return ReplicaSet + "/" + pod.OwnerName
	case pod.OwnerKind == ReplicaSet:
		return recorded // it is being deleted, or has not reached the cache
	}
	return ownerUnknown
}

// eachMissing yields each member pod that an owner asks for and lacks.
func (w *workloads) eachMissing(yield func(owner *Owner, ordinal int, podLabels map[string]string)) {
	for _, load := range w.all {
		if load.namesMembers && load.Kind == ReplicaSet && load.Replicas > 0 && load.pods == 0 {
			yield(load.Owner, 0, load.Template)
		}
		for offset, present := range load.present {
			if ordinal := load.FirstOrdinal + offset; !present && w.Selector.Matches(load.podLabels(ordinal)) {
				yield(load.Owner, ordinal, load.podLabels(ordinal))
			}
		}
	}
}

// wants tells whether a "Kind/name" owner still asks for a member that has no pod.
func (w *workloads) wants(owner string) bool {
	if pod, inSet := strings.CutPrefix(owner, StatefulSet+"/"); inSet {
		name, ordinal := splitOrdinal(pod)
		set := w.StatefulSets.byName[name]
		return set != nil && ordinal >= set.FirstOrdinal && ordinal < set.FirstOrdinal+set.Replicas
	}
	load := w.replicaSets[strings.TrimPrefix(owner, ReplicaSet+"/")]
	return load != nil && load.pods < load.Replicas
}

// haveSurplus tells whether any owner has more Ready pods than it asks for.
func (w *workloads) haveSurplus() bool {
	return slices.ContainsFunc(w.all, func(load *workload) bool { return load.ready > load.Replicas })
}
