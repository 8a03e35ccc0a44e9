package ceph

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/check"
)

const (
	// rollCallLimit is the most OSDs that are asked to report at once. Ceph asks
	// them one after another. Larger clusters report by themselves every 5 s.
	rollCallLimit = 64
	// dumpLimit is the most PGs whose reports are all read. Larger clusters are
	// asked for a summary, and about the OSDs that have stopped or started.
	dumpLimit = 1024
)

// observation is one look at the OSDs and their data.
type observation struct {
	osds *osdMap
	// pgs is nil if err is set, or if the map made it pointless to ask.
	pgs *pgView
	// outdated are OSDs that have stopped or started since one of their PGs last
	// reported. Of those in unasked that is not known yet.
	outdated, unasked sets.Set[int]
	// silent are OSDs that are marked up but did not answer.
	silent sets.Set[int]
	err    error
}

// observe makes a bounded number of calls, whatever the size of the cluster. It returns
// an error if the mons gave no OSD map; other failures are in the observation.
func (k *osdCheck) observe(ctx context.Context) (*observation, error) {
	var (
		o               observation
		answered        sets.Set[int]
		mapErr, callErr error
		calls           sync.WaitGroup
	)
	mapRead := make(chan struct{})
	readMap := func() {
		defer close(mapRead)
		o.osds, mapErr = k.osdMap(ctx)
	}
	pgs := int(k.healthyPGs.Load())
	finishing := slices.ContainsFunc(k.request.Candidates, func(d check.Departure) bool { return !d.NeedsPass })
	// For most of a turn the map alone fails the check. Each call spared is a start of
	// Python: the others could hang on an OSD that is stopping, or starve this one of CPU.
	if pgs == 0 || !finishing && slices.ContainsFunc(k.request.Members, func(m check.Member) bool { return !m.Up }) {
		readMap()
		if mapErr != nil || !finishing && k.plainlyDown(o.osds) {
			return &o, mapErr
		}
		pgs = o.osds.pgCount()
	} else {
		calls.Go(readMap)
	}
	if members := len(k.request.Members); members > 1 && members <= rollCallLimit { // ceph does not name a single OSD in its answer
		calls.Go(func() {
			call := func(ctx context.Context) { answered, callErr = k.rollCall(ctx) }
			changed := func(ctx context.Context) bool {
				<-mapRead
				return mapErr == nil && k.livesChanged(ctx, o.osds)
			}
			if overtaken(ctx, call, changed) {
				answered, callErr = nil, errors.New("an OSD has just stopped or started")
			}
		})
	}
	if pgs <= dumpLimit {
		o.pgs, o.err = k.pgReports(ctx, "pg dump pgs")
	} else {
		o.pgs, o.err = k.pgSummary(ctx)
	}
	calls.Wait()
	if mapErr != nil {
		return nil, mapErr
	}
	o.err = cmp.Or(o.err, callErr)
	switch {
	case o.err != nil:
	case pgs <= dumpLimit:
		o.outdated = o.pgs.outdated(o.osds)
	default:
		o.err = k.proveSummary(ctx, &o)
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

// livesChanged tells whether an OSD is known to have stopped or started since a map.
func (c *cluster) livesChanged(ctx context.Context, since *osdMap) bool {
	now, err := c.osdMap(ctx)
	return err == nil && !slices.EqualFunc(since.OSDs, now.OSDs, func(a, b osd) bool { return a.life() == b.life() })
}

// plainlyDown tells whether an OSD is down that nothing in the PGs could excuse.
func (k *osdCheck) plainlyDown(m *osdMap) bool {
	return slices.ContainsFunc(m.OSDs, func(o osd) bool {
		return o.Up == 0 && o.In != 0 && o.UpFrom > 0 && !slices.Contains(k.request.Excused, strconv.Itoa(o.ID))
	})
}

var flushed = regexp.MustCompile(`(?m)^osd\.(\d+): \S`)

// rollCall makes every OSD report to the mgr now, which saves up to 5 s of
// waiting, and finds one that has frozen 20 s before the mons do. It returns the
// OSDs that answered.
func (c *cluster) rollCall(ctx context.Context) (sets.Set[int], error) {
	answered := sets.New[int]()
	cmd := command{name: "tell osd.* flush_pg_stats", answers: []exitStatus{exitNoDaemon}, peer: eachOSD}
	err := c.call(ctx, cmd, func(out []byte) error {
		for _, match := range flushed.FindAllSubmatch(out, -1) {
			id, _ := strconv.Atoi(string(match[1])) // a number out of range is no OSD's
			answered.Insert(id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return answered, nil
}
