package ceph

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
)

const (
	// A check asks about so many OSDs at most, and begins with none after askFor. The next goes on.
	askedInACheck = 16
	askFor        = 4 * time.Second
	// askedAtOnce bounds the memory that ceph takes in the pod where it runs.
	askedAtOnce = 2
	// witnesses is how many OSDs, those that booted last, stand for all while nothing is remembered.
	// Their PGs have primaries all over the cluster, so a mgr that lags shows in them.
	witnesses = 8
)

// life changes whenever an OSD stops or starts. It is zero for one that has never run, or is purged.
type life struct {
	up     bool
	upFrom int
}

func (o osd) life() life { return life{up: o.Up == 1, upFrom: o.UpFrom} }

// proveSummary finds out whether the mgr has heard from the PGs of each OSD that has stopped or
// started. That is asked once for each such event, since the mgr's view only gets newer.
func (k *osdCheck) proveSummary(ctx context.Context, o *observation) error {
	proved, ok := k.asked.get(o.osds.FSID)
	if !ok {
		proved = allButWitnesses(o.osds)
	}
	proved = maps.Clone(proved)
	defer k.asked.put(o.osds.FSID, proved)

	osds := o.osds.byID()
	o.outdated, o.unasked = sets.New[int](), sets.New[int]()
	for id := range sets.KeySet(osds).Union(sets.KeySet(proved)) {
		if proved[id] != osds[id].life() {
			o.unasked.Insert(id)
		}
	}
	due := sets.List(k.worthAsking(o))
	if len(due) == 0 {
		return nil
	}
	due = due[:min(len(due), askedInACheck)]
	answers, errs, began := make([]hearing, len(due)), make([]error, len(due)), time.Now()
	workqueue.ParallelizeUntil(ctx, askedAtOnce, len(due), func(i int) {
		if time.Since(began) < askFor {
			answers[i], errs[i] = k.hearOf(ctx, o, due[i], osds[due[i]].life())
		}
	})
	for i, id := range due {
		if answers[i] == unanswered {
			continue
		}
		o.unasked.Delete(id)
		if answers[i] == stale {
			o.outdated.Insert(id)
		} else {
			proved[id] = osds[id].life()
		}
	}
	err := cmp.Or(errs...)
	if err == nil {
		o.pgs, err = k.pgSummary(ctx) // only one from after the proof is known to be fresh
	}
	return err
}

// hearing is how the mgr's reports of an OSD's PGs stand to the OSD's last stop or start.
type hearing int

const (
	unanswered hearing = iota
	stale
	fresh
)

// hearOf asks the mgr about one OSD. It refuses to list the PGs of one that is not up,
// but ok-to-stop counts the reports that still name it, even after a purge.
func (k *osdCheck) hearOf(ctx context.Context, o *observation, id int, now life) (hearing, error) {
	if now.up {
		view, err := k.pgReports(ctx, "pg ls-by-osd", osdName(id))
		switch {
		case err != nil || !view.ready:
			return unanswered, err
		case view.outdated(o.osds).Has(id):
			return stale, nil
		}
		return fresh, nil
	}
	report, err := k.okToStop(ctx, []string{strconv.Itoa(id)})
	switch {
	case err != nil || !o.pgs.ready || len(report.Unknown) > 0:
		return unanswered, err
	case report.Spared == nil:
		return unanswered, errors.New("`ceph osd ok-to-stop`: its output has no num_ok_pgs")
	case *report.Spared+report.NotOK > 0:
		return stale, nil
	}
	return fresh, nil
}

// worthAsking returns the unasked OSDs whose answer could let something go.
func (k *osdCheck) worthAsking(o *observation) sets.Set[int] {
	if len(o.pgs.unclean(k.clean)) == 0 && !k.plainlyDown(o.osds) {
		return o.unasked
	}
	for _, d := range k.request.Candidates {
		if !d.NeedsPass {
			return o.unasked.Difference(k.membersIn(d.Domain))
		}
	}
	return nil
}

func allButWitnesses(m *osdMap) map[int]life {
	up := slices.DeleteFunc(slices.Clone(m.OSDs), func(o osd) bool { return o.Up == 0 })
	slices.SortStableFunc(up, func(a, b osd) int { return b.UpFrom - a.UpFrom })
	lives := map[int]life{}
	for _, o := range up[min(len(up), witnesses):] {
		lives[o.ID] = o.life()
	}
	return lives
}
