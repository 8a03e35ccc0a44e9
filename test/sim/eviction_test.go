package sim_test

import (
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/record"
)

// pdb is a budget with the spec and status that the eviction API reads.
type pdb struct {
	budget.Budget
	spec *record.Record

	observed                  int64
	allowed, healthy, desired int
}

// flight is an eviction that has passed its budget, but not yet deleted its pod.
type flight struct {
	store  *store
	member *member
	pod    *members.Pod
	// unready pods are deleted only if they have not changed since.
	unready bool
	due     time.Time
}

func (w *world) setBudget(s *store, b pdb) {
	w.serial++
	b.ResourceVersion = strconv.Itoa(w.serial)
	s.budget = &b
}

func (w *world) selects(b *pdb, pod *members.Pod) bool {
	return !slices.ContainsFunc(b.spec.Turn.Grants, func(g record.Grant) bool {
		if w.without == uidLabel {
			return g.Member == pod.Name
		}
		return g.Pod == types.UID(pod.Labels[api.PodLabel])
	})
}

// recount is Kubernetes' disruption controller.
func (w *world) recount(s *store) {
	old := s.budget
	b := *old
	b.observed, b.healthy, b.Status.DisruptedPods = b.Generation, 0, nil
	for _, pod := range s.pods {
		switch {
		case pod.Terminating || !w.selects(old, pod):
		case !old.Status.DisruptedPods[pod.Name].Time.IsZero() && w.inFlight(pod):
			b.Status.DisruptedPods = with(b.Status.DisruptedPods, pod.Name)
		case pod.Ready:
			b.healthy++
		}
	}
	switch b.desired = len(s.wanted()); b.spec.Allowance {
	case record.Open:
		b.desired--
	case record.Sealed:
		b.desired = 1 << 30
	}
	b.allowed = max(0, b.healthy-b.desired)
	if !maps.Equal(b.Status.DisruptedPods, old.Status.DisruptedPods) {
		w.changes++
	} else if b.observed == old.observed && b.healthy == old.healthy && b.desired == old.desired && b.allowed == old.allowed {
		return
	}
	w.setBudget(s, b)
}

func with(set map[string]metav1.Time, name string) map[string]metav1.Time {
	larger := map[string]metav1.Time{name: metav1.Unix(1, 0)}
	maps.Copy(larger, set)
	return larger
}

func (w *world) inFlight(pod *members.Pod) bool {
	return slices.ContainsFunc(w.flights, func(f flight) bool { return f.pod.UID == pod.UID })
}

// evict is the eviction API, up to the deletion.
func (w *world) evict(s *store, m *member) {
	pod, b := m.pod, s.budget
	f := flight{store: s, member: m, pod: pod, due: w.now.Add(settleSeconds*time.Second - time.Millisecond)}
	switch {
	case pod.Terminating || w.inFlight(pod):
		return
	case !w.selects(b, pod):
		w.seen.granted++
	case !pod.Ready && b.healthy >= b.desired && b.desired > 0:
		f.unready = true
	case b.observed == b.Generation && b.allowed > 0:
		spent := *b
		spent.allowed, spent.Status.DisruptedPods = b.allowed-1, with(b.Status.DisruptedPods, pod.Name)
		w.setBudget(s, spent)
		w.changes++
		w.seen.unasked++
	default:
		return
	}
	w.log("eviction accepted", m.id, pod.Node)
	w.flights = append(w.flights, f)
}

// land deletes the pods of the evictions that are due by a time.
func (w *world) land(by time.Time) {
	for len(w.flights) > 0 && !w.flights[0].due.After(by) {
		w.landOne(0)
	}
}

func (w *world) landOne(i int) {
	f := w.flights[i]
	w.flights = slices.Delete(w.flights, i, i+1)
	m := f.member
	if m.pod == nil || m.pod.UID != f.pod.UID || m.pod.Terminating || f.unready && m.pod != f.pod {
		return
	}
	w.log("evicted", m.id, m.pod.Node)
	if m.up() && slices.Contains(f.store.wanted(), m) {
		m.lost, m.returned = w.node(m.pod.Node).zone, nil
	}
	w.editPod(f.store, m, func(p *members.Pod) { p.Terminating = true })
}

// drain is one round of a client's loop. It reports whether the node is empty.
func (w *world) drain(n *node) (empty bool) {
	w.setCanary(n, false)
	empty = true
	for _, s := range w.stores {
		for _, m := range s.members {
			if m.pod != nil && m.pod.Node == n.name {
				empty = false
				if !w.dice.oneIn(4) {
					w.evict(s, m)
				}
			}
		}
	}
	return empty
}

func (w *world) uncordon(n *node) {
	w.log("uncordon", n.name)
	n.draining = false
	w.editNode(n, func(view *members.Node) { view.Cordoned, view.Requested = false, false })
}
