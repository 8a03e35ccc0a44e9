package ceph

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// noOSD stands in an erasure-coded acting set for a shard that is missing.
const noOSD = math.MaxInt32

// Scrubbing and trimming snapshots take nothing from the copies.
var defaultClean = regexp.MustCompile(`^active\+clean(\+(scrubbing|deep|snaptrim|snaptrim_wait))*$`)

// cleanStates compiles a guard's pgHealthyRegex.
func cleanStates(pattern string) (*regexp.Regexp, error) {
	pattern = strings.TrimSpace(pattern)
	if pattern == "" {
		return defaultClean, nil
	}
	clean, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("mend pgHealthyRegex: %w", err)
	}
	return clean, nil
}

// pgView is what the mgr last heard about the placement groups.
type pgView struct {
	// ready is false while a new mgr has not heard from every OSD.
	ready  bool
	states map[string]int
	// reports is empty if only the summary was fetched.
	reports []pgReport
}

type pgReport struct {
	ID     string `json:"pgid"`
	State  string `json:"state"`
	Epoch  int    `json:"reported_epoch"`
	Acting []int  `json:"acting"`
}

type pgSummary struct {
	Ready   *bool `json:"pg_ready"`
	Summary struct {
		States []struct {
			Name  string `json:"name"`
			Count int    `json:"num"`
		} `json:"num_pg_by_state"`
	} `json:"pg_summary"`
}

func (s *pgSummary) validate() error { return need(s.Ready != nil, "pg_ready") }

// pgSummary asks the mgr itself. The mons' copy, in `status`, outlives it.
func (c *cluster) pgSummary(ctx context.Context) (*pgView, error) {
	var s pgSummary
	if err := c.ask(ctx, command{name: "pg stat", peer: theMgr}, &s); err != nil {
		return nil, err
	}
	view := &pgView{ready: *s.Ready, states: map[string]int{}}
	for _, state := range s.Summary.States {
		view.states[state.Name] += state.Count
	}
	return view, nil
}

// pgList is `pg dump pgs`, or a part of it. Each PG takes about 3 KiB.
type pgList struct {
	Ready   *bool      `json:"pg_ready"`
	Reports []pgReport `json:"pg_stats"`
}

func (l *pgList) validate() error { return need(l.Ready != nil, "pg_ready") }

// pgReports fetches the reports that a command lists.
func (c *cluster) pgReports(ctx context.Context, name string, operands ...string) (*pgView, error) {
	var l pgList
	if err := c.ask(ctx, command{name: name, operands: operands, peer: theMgr}, &l); err != nil {
		return nil, err
	}
	view := &pgView{ready: *l.Ready, states: map[string]int{}, reports: l.Reports}
	for _, pg := range l.Reports {
		view.states[pg.State]++
	}
	return view, nil
}

// unclean returns the states that do not match.
func (v *pgView) unclean(clean *regexp.Regexp) []string {
	var states []string
	for state := range v.states {
		if !clean.MatchString(state) {
			states = append(states, state[:min(len(state), 80)])
		}
	}
	slices.Sort(states)
	return states
}

// complete tells whether the mgr knows of every PG, at its pool's present size.
func (v *pgView) complete(m *osdMap) bool {
	missing := m.pgCount()
	for _, count := range v.states {
		missing -= count
	}
	short := slices.ContainsFunc(v.reports, func(pg pgReport) bool {
		p, _ := m.poolOf(pg.ID)
		return defaultClean.MatchString(pg.State) && (len(pg.Acting) < p.Size || slices.Contains(pg.Acting, noOSD))
	})
	return v.ready && missing <= 0 && !short
}

// outdated returns the OSDs that have stopped or restarted since a PG last
// reported them as holding a copy. With none, each report is newer than the last
// thing that could have spoiled it: this is the proof that "clean" is fresh.
func (v *pgView) outdated(m *osdMap) sets.Set[int] {
	osds, outdated := m.byID(), sets.New[int]()
	for _, pg := range v.reports {
		for _, id := range pg.Acting {
			if o := osds[id]; id != noOSD && (o.Up == 0 || pg.Epoch < o.UpFrom) {
				outdated.Insert(id)
			}
		}
	}
	return outdated
}
