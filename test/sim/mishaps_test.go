package sim_test

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/members"
)

// This file has the steps that people and operators take beside a drain.

func (w *world) cordonOnly() {
	if n := pick(&w.dice, w.nodes); !n.spare {
		w.log("cordon", n.name)
		w.editNode(n, func(view *members.Node) { view.Cordoned = true })
	}
}

func (w *world) toggleExcuse() {
	s := pick(&w.dice, w.stores)
	m := pick(&w.dice, s.members)
	if s.guard.Spec.Quorum != nil || m.up() && !w.dice.oneIn(4) {
		return
	}
	w.log("excuse given or taken", m.id)
	w.upset = true
	w.editGuard(s, func(spec *api.Spec) {
		if i := slices.Index(spec.Excused, m.id); i >= 0 {
			spec.Excused = slices.Delete(slices.Clone(spec.Excused), i, i+1)
		} else {
			spec.Excused = append(slices.Clone(spec.Excused), m.id)
		}
	})
	m.waived, m.lost, s.blurred = true, "", true
}

// toggleOrphaning deletes a StatefulSet with --cascade=orphan, or makes it again.
func (w *world) toggleOrphaning() {
	if s := pick(&w.dice, w.stores); !s.operated && s.budget.Intact && len(s.pods) <= s.replicas {
		w.orphan(s, !s.orphaned)
	}
}

func (w *world) orphan(s *store, orphaned bool) {
	w.log("orphaned:", s.name, strconv.FormatBool(orphaned))
	w.upset, s.orphaned, s.wasOrphaned = true, orphaned, true
	w.scarred = w.scarred || w.edited // a guard that gives up an absent orphan cannot tell that it has
	for _, m := range s.members {
		if m.pod != nil {
			w.editPod(s, m, s.own)
		}
	}
	w.publishSets()
}

func (w *world) toggleFinishedPod() {
	s := pick(&w.dice, w.stores)
	w.log("a Job's pod comes or goes in", s.name)
	if s.job != nil {
		s.job = nil
	} else {
		s.job = &members.Pod{
			Name: "job", UID: types.UID("job of " + s.name), Node: "n0", Finished: true, OwnerName: "job", Labels: map[string]string{"app": s.name},
		}
	}
	w.publishPods(s)
}

// replaceID has an operator give up a member that has no pod, for one with a new id.
func (w *world) replaceID() {
	for _, s := range w.stores {
		for _, m := range s.wanted() {
			if s.operated && m.pod == nil {
				w.serial++
				id := s.name + "-" + strconv.Itoa(w.serial)
				w.log("replaced", m.id, id)
				m.id, w.upset, w.scarred, s.blurred = id, true, true, true
				w.createPod(s, m)
				return
			}
		}
	}
}

// deleteNode takes away for good a node that has been drained.
func (w *world) deleteNode() {
	for _, n := range w.nodes {
		if n.draining && w.drain(n) {
			w.log("deleted", n.name)
			n.draining, w.upset, w.scarred = false, true, true
			w.nodeView = maps.Clone(w.nodeView)
			delete(w.nodeView, n.name)
			w.changes++
			return
		}
	}
}
