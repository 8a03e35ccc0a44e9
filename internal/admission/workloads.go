package admission

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The values of Entry.Owner, beside "Kind/name".
const (
	// ownerNames marks a member that its owner's template names, so that the
	// owner alone tells whether it should exist.
	ownerNames = ""
	// ownerUnknown marks a bare pod, or one whose controller we cannot count.
	ownerUnknown = "?"
)

// workload is a StatefulSet, a Deployment with all its revisions, or a bare ReplicaSet.
type workload struct {
	*Owner // of a Deployment, the newest revision
	// names says that its template shows its pods to be members, and gives their ids.
	names       bool
	pods, ready int
	// present marks the ordinals of a StatefulSet that have a pod.
	present []bool
}

// workloads finds the members that should exist but have no pod.
type workloads struct {
	guard *Guard
	all   []workload
	// byOwner leads from a StatefulSet or ReplicaSet to its workload.
	statefulSets, replicaSets map[string]*workload
}

func newWorkloads(g *Guard) *workloads {
	w := &workloads{
		guard: g, all: make([]workload, 0, len(g.Owners)), // never grows, so pointers into it hold
		statefulSets: map[string]*workload{}, replicaSets: make(map[string]*workload, len(g.Owners)),
	}
	deployments := make(map[string]*workload, len(g.Owners))
	for _, owner := range g.Owners {
		load := deployments[owner.Deployment]
		if load == nil {
			w.all = append(w.all, workload{Owner: owner})
			load = &w.all[len(w.all)-1]
		}
		if owner.Revision > load.Revision {
			load.Owner = owner
		}
		if owner.Deployment != "" {
			deployments[owner.Deployment] = load
		}
		w.ofKind(owner.Kind)[owner.Name] = load
	}
	for i := range w.all {
		load := &w.all[i]
		if load.Kind == ReplicaSet {
			// The watch has applied the selector.
			load.names = load.Template[g.Spec.MemberLabel] != ""
		} else if load.names = w.setNamesMembers(load); load.names {
			load.present = make([]bool, min(load.Replicas, MaxMembers+1))
		}
	}
	return w
}

func (w *workloads) ofKind(kind string) map[string]*workload {
	switch kind {
	case StatefulSet:
		return w.statefulSets
	case ReplicaSet:
		return w.replicaSets
	}
	return nil
}

func perPodLabel(key string) bool {
	return key == appsv1.StatefulSetPodNameLabel || key == appsv1.PodIndexLabel
}

func (w *workloads) setNamesMembers(set *workload) bool {
	requirements, _ := w.guard.Selector.Requirements()
	for _, r := range requirements {
		if !perPodLabel(r.Key()) && !r.Matches(labels.Set(set.Template)) {
			return false
		}
	}
	key := w.guard.Spec.MemberLabel
	return perPodLabel(key) || set.Template[key] != ""
}

// count notes a pod with its workload. It returns the member's Entry.Owner,
// given the one on record, and whether Kubernetes can count the pod.
func (w *workloads) count(pod *Pod, recorded string) (owner string, counted bool) {
	load := w.ofKind(pod.OwnerKind)[pod.OwnerName]
	switch {
	case load == nil && pod.OwnerKind == StatefulSet:
		return StatefulSet + "/" + pod.Name, false
	case load == nil && pod.OwnerKind == ReplicaSet:
		return recorded, false // it is being deleted, or has not reached the cache
	case load == nil:
		return ownerUnknown, false
	}
	load.pods++
	if pod.Ready && !pod.Terminating {
		load.ready++
	}
	if _, ordinal := splitOrdinal(pod.Name); ordinal >= load.FirstOrdinal && ordinal-load.FirstOrdinal < len(load.present) {
		load.present[ordinal-load.FirstOrdinal] = true
	}
	switch {
	case load.names:
		return ownerNames, true
	case load.Kind == StatefulSet:
		return StatefulSet + "/" + pod.Name, true
	}
	return ReplicaSet + "/" + pod.OwnerName, true
}

func splitOrdinal(pod string) (set string, ordinal int) {
	dash := strings.LastIndexByte(pod, '-')
	if dash < 0 || dash == len(pod)-1 || len(pod)-dash > 10 {
		return "", -1
	}
	for _, digit := range []byte(pod[dash+1:]) {
		if digit < '0' || digit > '9' {
			return "", -1
		}
		ordinal = ordinal*10 + int(digit-'0')
	}
	return pod[:dash], ordinal
}

// missing yields the labels of each member pod that an owner asks for and lacks.
func (w *workloads) missing(yield func(podLabels map[string]string)) {
	for i := range w.all {
		load := &w.all[i]
		if load.names && load.Kind == ReplicaSet && load.Replicas > 0 && load.pods == 0 {
			yield(load.Template)
		}
		for offset, present := range load.present {
			if present {
				continue
			}
			ordinal := strconv.Itoa(load.FirstOrdinal + offset)
			own := labels.Merge(load.Template, labels.Set{appsv1.StatefulSetPodNameLabel: load.Name + "-" + ordinal, appsv1.PodIndexLabel: ordinal})
			if w.guard.Selector.Matches(own) {
				yield(own)
			}
		}
	}
}

// wants tells whether a "Kind/name" owner still asks for a member that has no pod.
func (w *workloads) wants(owner string) bool {
	kind, name, _ := strings.Cut(owner, "/")
	if kind == StatefulSet {
		name, ordinal := splitOrdinal(name)
		set := w.statefulSets[name]
		return set != nil && ordinal >= set.FirstOrdinal && ordinal < set.FirstOrdinal+set.Replicas
	}
	load := w.replicaSets[name]
	return load != nil && load.pods < load.Replicas
}

// surplus tells whether any owner has more Ready pods than it asks for.
func (w *workloads) surplus() bool {
	for i := range w.all {
		if w.all[i].ready > w.all[i].Replicas {
			return true
		}
	}
	return false
}
