package ceph

import (
	"bufio"
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/admission"
)

const (
	// rollCallLimit is the most OSDs that are asked to report at once. Ceph asks
	// them one after another. Larger clusters report by themselves every 5 s.
	rollCallLimit = 64
	// reportsLimit is the most OSDs for which each check reads every PG's report.
	// Larger clusters are asked for a summary first.
	reportsLimit = 16
)

// observation is one look at the OSDs and their data.
type observation struct {
	osds *osdMap
	// pgs is nil if err is set, or if the map made it pointless to ask.
	pgs *pgView
	// silent are OSDs that are marked up but did not answer.
	silent sets.Set[int]
	err    error
}

// observe makes at most four calls, whatever the size of the cluster. It returns
// an error if the mons gave no OSD map; other failures are in the observation.
func (k *osdCheck) observe(ctx context.Context) (*observation, error) {
	var (
		o               observation
		answered        sets.Set[int]
		mapErr, callErr error
		calls           sync.WaitGroup
	)
	members := len(k.request.Members)
	needReports := slices.ContainsFunc(k.request.Candidates, func(d admission.Departure) bool { return !d.NeedsPass })
	// For most of a turn the map alone fails the check. Each call spared is a start of
	// Python: the others could hang on an OSD that is stopping, or starve this one of CPU.
	if k.mapFirst.Load() || !needReports && slices.ContainsFunc(k.request.Members, func(m admission.Subject) bool { return !m.Up }) {
		if o.osds, mapErr = k.osdMap(ctx); mapErr != nil || !needReports && k.plainlyDown(o.osds) {
			return &o, mapErr
		}
	} else {
		calls.Go(func() { o.osds, mapErr = k.osdMap(ctx) })
	}
	if members > 1 && members <= rollCallLimit { // ceph does not name a single OSD in its answer
		calls.Go(func() { answered, callErr = k.rollCall(ctx) })
	}
	if needReports || members <= reportsLimit {
		o.pgs, o.err = k.pgReports(ctx)
	} else {
		o.pgs, o.err = k.pgSummary(ctx)
	}
	calls.Wait()
	if mapErr != nil {
		return nil, mapErr
	}
	if o.err = cmp.Or(o.err, callErr); o.err == nil {
		o.err = k.prove(ctx, &o, k.clean)
	}
	if o.err != nil {
		o.pgs = nil
	}
	o.silent = sets.New[int]()
	for _, osd := range o.osds.OSDs {
		if answered != nil && osd.Up == 1 && !answered.Has(osd.ID) {
			o.silent.Insert(osd.ID)
		}
	}
	return &o, nil
}

// plainlyDown tells whether an OSD is down that nothing in the PGs could excuse.
func (k *osdCheck) plainlyDown(m *osdMap) bool {
	return slices.ContainsFunc(m.OSDs, func(o osd) bool {
		return o.Up == 0 && o.In != 0 && o.UpFrom > 0 && !slices.Contains(k.request.Guard.Spec.Excused, strconv.Itoa(o.ID))
	})
}

// prove replaces a clean summary with the reports behind it, unless they were
// found fresh against this very OSD map: the mgr's view only gets newer.
func (c *cluster) prove(ctx context.Context, o *observation, clean *regexp.Regexp) (err error) {
	version := mapVersion{o.osds.FSID, o.osds.Epoch}
	if _, proved := c.provedAt.get(version); !proved && o.pgs.reports == nil && len(o.pgs.unclean(clean)) == 0 {
		if o.pgs, err = c.pgReports(ctx); err != nil {
			return err
		}
	}
	if o.pgs.reports != nil && o.pgs.complete(o.osds) && len(o.pgs.outdated(o.osds)) == 0 {
		c.provedAt.put(version, struct{}{})
	}
	return nil
}

var flushed = regexp.MustCompile(`^osd\.(\d+): \S`)

// rollCall makes every OSD report to the mgr now, which saves up to 5 s of
// waiting, and finds one that has frozen 20 s before the mons do. It returns the
// OSDs that answered.
func (c *cluster) rollCall(ctx context.Context) (sets.Set[int], error) {
	answered := sets.New[int]()
	cmd := command{
		name: "tell osd.* flush_pg_stats", answers: []exitStatus{exitNoDaemon},
		silence: "an OSD that is marked up is stuck or cut off",
	}
	err := c.call(ctx, cmd, func(out *answer) error {
		lines := bufio.NewScanner(out)
		for lines.Scan() {
			if match := flushed.FindSubmatch(lines.Bytes()); match != nil {
				id, _ := strconv.Atoi(string(match[1])) // a number out of range is no OSD's
				answered.Insert(id)
			}
		}
		return lines.Err()
	})
	if err != nil {
		return nil, err
	}
	return answered, nil
}
