package ceph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// maxPGs is far above the largest clusters; it bounds an endless answer.
	maxPGs = 1 << 19
	// maxPGBytes bounds one PG's report, which is usually under 3 KiB.
	maxPGBytes = 1 << 20
	// noOSD stands in an erasure-coded acting set for a shard that is missing.
	noOSD = math.MaxInt32
)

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
	// reports is nil if only the summary was fetched.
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
	if err := c.ask(ctx, command{name: "pg stat", silence: noMgr}, &s); err != nil {
		return nil, err
	}
	view := &pgView{ready: *s.Ready, states: map[string]int{}}
	for _, state := range s.Summary.States {
		view.states[state.Name] += state.Count
	}
	return view, nil
}

func (c *cluster) pgReports(ctx context.Context) (*pgView, error) {
	view := &pgView{states: map[string]int{}, reports: []pgReport{}}
	return view, c.call(ctx, command{name: "pg dump pgs", silence: noMgr}, view.read)
}

// read keeps one PG's text in memory at a time: a large cluster's is 100 MB.
func (v *pgView) read(out *answer) error {
	d := json.NewDecoder(out)
	if err := expect(d, '{'); err != nil {
		return err
	}
	var ready *bool
	for d.More() {
		key, err := d.Token()
		switch {
		case err != nil:
		case key == "pg_ready":
			err = d.Decode(&ready)
		case key == "pg_stats":
			err = v.readReports(d, out)
		default:
			err = d.Decode(&json.RawMessage{})
		}
		if err != nil {
			return err
		}
	}
	if err := expect(d, '}'); err != nil {
		return err
	}
	v.ready = ready != nil && *ready
	return need(ready != nil, "pg_ready")
}

func (v *pgView) readReports(d *json.Decoder, out *answer) error {
	if err := expect(d, '['); err != nil {
		return err
	}
	for d.More() {
		if len(v.reports) == maxPGs {
			out.left = 0
			return errOversized
		}
		out.left = maxPGBytes
		var pg pgReport
		if err := d.Decode(&pg); err != nil {
			return err
		}
		if len(pg.ID)+len(pg.State)+len(pg.Acting) > 256 {
			return errors.New("a PG's report is too long")
		}
		v.reports = append(v.reports, pg)
		v.states[pg.State]++
	}
	return expect(d, ']')
}

func expect(d *json.Decoder, want json.Delim) error {
	token, err := d.Token()
	if err == nil && token != want {
		return fmt.Errorf("expected %q", want.String())
	}
	return err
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
	missing := 0
	for _, p := range m.Pools {
		missing += p.PGs
	}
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
