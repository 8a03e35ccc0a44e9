package ceph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/check"
)

// maxOverride keeps an override from being set once and for all.
const maxOverride = 24 * time.Hour

// stopReport is `osd ok-to-stop`.
type stopReport struct {
	OK              *bool    `json:"ok_to_stop"`
	Spared          *int     `json:"num_ok_pgs"`
	NotOK           int      `json:"num_not_ok_pgs"`
	BecomeInactive  []string `json:"bad_become_inactive"`
	AlreadyInactive []string `json:"bad_already_inactive"`
	Unknown         []string `json:"unknown_pgs"`
}

func (r *stopReport) validate() error { return need(r.OK != nil, "ok_to_stop") }

// vet returns the reason why a departure must wait, or nothing.
func (k *osdCheck) vet(ctx context.Context, d check.Departure, fault string) string {
	if k.err != nil || d.NeedsPass && fault != "" {
		return fault
	}
	leaving, osds := sets.New[int](), k.osds.byID()
	for _, member := range d.Members {
		id, err := parseOSD(member)
		if err != nil {
			return err.Error()
		}
		// ok-to-stop accepts an OSD that does not exist.
		if _, exists := osds[id]; !exists && k.members[id].Up {
			return cmp.Or(fault, "Ceph has no "+osdName(id))
		}
		leaving.Insert(id)
	}
	if fault != "" {
		if refusal := k.troubleElsewhere(ctx, d.Domain, leaving); refusal != "" {
			return refusal
		}
	}
	if turn := k.request.Turn; turn == nil || turn.Domain != d.Domain {
		if refusal := k.awaitRook(ctx, &k.osdPatience); refusal != "" {
			return refusal
		}
	}
	report, err := k.okToStop(ctx, d.Members)
	if err != nil {
		return err.Error()
	}
	k.addOverlooked(report, leaving)
	if *report.OK {
		return ""
	}
	return k.explainRefusal(report, leaving)
}

// addOverlooked adds the PGs that would fall below min_size by their own reports, where those were read.
// The ok-to-stop of Ceph 20.2.4 looks at a PG only if the last OSD of its acting set is leaving.
func (k *osdCheck) addOverlooked(report *stopReport, leaving sets.Set[int]) {
	named := sets.New(report.BecomeInactive...).Insert(report.AlreadyInactive...)
	for _, pg := range k.pgs.reports {
		if named.Has(pg.ID) || !leaving.HasAny(pg.Acting...) {
			continue
		}
		staying := sets.New(pg.Acting...).Delete(noOSD).Difference(leaving)
		if p, _ := k.osds.poolOf(pg.ID); len(staying) < p.MinSize {
			*report.OK = false
			report.NotOK++
			report.BecomeInactive = append(report.BecomeInactive, pg.ID)
		}
	}
}

// okToStop takes ids that parseOSD has accepted.
func (c *cluster) okToStop(ctx context.Context, ids []string) (*stopReport, error) {
	cmd := command{name: "osd ok-to-stop", operands: ids, answers: []exitStatus{exitBusy, exitNotYet}, peer: theMgr}
	report := &stopReport{}
	return report, c.ask(ctx, cmd, report)
}

// troubleElsewhere covers for ok-to-stop, which goes on accepting for seconds
// after an OSD has stopped: whatever is down or unreported must be in the domain.
func (k *osdCheck) troubleElsewhere(ctx context.Context, domain string, leaving sets.Set[int]) string {
	if !k.pgs.complete(k.osds) {
		return "the mgr has not yet heard from every PG"
	}
	tree, err := k.crushTree(ctx, k.osds)
	if err != nil {
		return err.Error()
	}
	inside := tree.under(domain).Union(leaving).Union(k.membersIn(domain))
	if outside := k.needed().Union(k.silent).Union(k.outdated).Union(k.unasked).Difference(inside); len(outside) > 0 {
		return fmt.Sprintf("%s, outside %s, is down or has just restarted", listOSDs(outside), domain)
	}
	return ""
}

func (k *osdCheck) membersIn(domain string) sets.Set[int] {
	ids := sets.New[int]()
	for id, member := range k.members {
		if member.Domain == domain {
			ids.Insert(id)
		}
	}
	return ids
}

// explainRefusal returns nothing if an override covers all that Ceph objects to.
func (k *osdCheck) explainRefusal(report *stopReport, leaving sets.Set[int]) string {
	bad := slices.Concat(report.BecomeInactive, report.AlreadyInactive)
	noSpareCopy, crowded := sets.New[string](), sets.New[string]()
	others := len(report.Unknown) > 0 || len(bad) == 0 || len(bad) < report.NotOK
	for _, pgid := range bad {
		switch p, ok := k.osds.poolOf(pgid); {
		case !ok:
			others = true
		case p.MinSize >= p.Size:
			noSpareCopy.Insert(p.Name)
		default:
			crowded.Insert(p.Name)
		}
	}
	if len(crowded) > 0 && k.dataFault(defaultClean) == "" {
		return fmt.Sprintf("%s cannot stop although all is clean: "+
			"PGs would go inactive, because pool %s keeps several of their copies there; "+
			"give it a rule that spreads across zones or nodes, with `ceph osd pool set POOL crush_rule RULE`",
			listOSDs(leaving), listNames(sets.List(crowded)))
	}
	if others || len(crowded) > 0 {
		return fmt.Sprintf("`ceph osd ok-to-stop` refuses %s: PGs would go inactive; wait for recovery, or check the pools' CRUSH rules",
			listOSDs(leaving))
	}
	never := fmt.Sprintf("`ceph osd ok-to-stop` can never agree, because min_size equals size in pool %s", listNames(sets.List(noSpareCopy)))
	until, now := k.request.Guard.Spec.Health.Ceph.OverrideUntil, k.clock.Now()
	switch {
	case until == nil || !until.After(now):
		return never + ": lower min_size, or accept that its I/O stops during each turn " +
			"by setting the guard's spec.health.ceph.overrideUntil to a time within 24 hours"
	case until.Sub(now) > maxOverride:
		return never + ", and the guard's spec.health.ceph.overrideUntil is more than 24 hours away: set a nearer time"
	}
	return ""
}
