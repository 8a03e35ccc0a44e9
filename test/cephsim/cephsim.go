// Package cephsim answers the ceph commands that Bulkhead runs, from a model in
// memory, in the formats of Ceph 16.2. It starts in the shape of package cephlab's
// cluster, and a system test compares the two. It does not lag unless told to.
package cephsim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// State is the model. Change it inside Cluster.Edit.
type State struct {
	FSID string
	// Mons is the monmap.
	Mons  map[string]*Mon
	OSDs  map[int]*OSD
	Pools []Pool
	// Noout holds the buckets and OSDs that carry the flag.
	Noout sets.Set[string]
	// FirstPG, if set, is the state of each pool's first PG while it is whole.
	FirstPG string
	// NoMgr makes the commands that need a mgr hang. NewMgr has not heard from every OSD.
	NoMgr, NewMgr bool
	// Bulky pads each PG's report and each OSD's entry to the size that Ceph gives them.
	Bulky bool
	// ReadBalance, if set, is printed bare as each pool's read balance score, as Ceph 18 prints inf.
	ReadBalance string
	// Answers replace the model's, by the first words of the command.
	Answers map[string]Answer

	epoch  int
	frozen []pg
	// mgrs are those that SetRunning has started.
	mgrs sets.Set[string]
}

// Mon is a voter. Listed is the other mons' word, which lags, and Voting its own.
type Mon struct{ Listed, Voting bool }

// OSD is an entry of the OSD map.
type OSD struct {
	// Host and Zone are CRUSH buckets. Zone stands for any level above the host.
	Host, Zone string
	Up, In     bool
	// Empty holds no PGs, and Behind has missed writes. Silent is marked up, but gone.
	Empty, Behind, Silent bool

	upFrom int
}

// Pool spreads Size copies across the buckets of Level.
type Pool struct {
	Name, Level   string
	Size, MinSize int
	// PGs is 8 unless it is set.
	PGs int
}

func (p Pool) pgCount() int { return cmp.Or(p.PGs, 8) }

// Answer is the result of a command.
type Answer struct {
	Stdout, Stderr string
	Status         int
	Hang           bool
}

// Cluster is safe for concurrent use.
type Cluster struct {
	mu    sync.Mutex
	state State
	calls []string
}

// New returns a clean cluster of the hosts a, b and c, each with a mon and two OSDs.
func New() *Cluster {
	c := &Cluster{state: State{
		FSID: "00000000-0000-0000-0000-000000000001", Mons: map[string]*Mon{}, OSDs: map[int]*OSD{},
		Pools: []Pool{{Name: "data", Level: "host", Size: 3, MinSize: 2}}, Noout: sets.New[string](), Answers: map[string]Answer{},
	}}
	c.Edit(func(s *State) {
		for i, host := range []string{"a", "b", "c"} {
			s.Mons[host] = &Mon{Listed: true, Voting: true}
			for _, id := range []int{2 * i, 2*i + 1} {
				s.OSDs[id] = &OSD{Host: host, Zone: "zone-" + host, Up: true, In: true}
			}
		}
	})
	return c
}

// Edit changes the model, in a new epoch.
func (c *Cluster) Edit(change func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.state
	wasUp := map[int]bool{}
	for id, o := range s.OSDs {
		wasUp[id] = o.Up
	}
	s.epoch++
	change(s)
	for id, o := range s.OSDs {
		if o.Up && !wasUp[id] {
			o.upFrom = s.epoch
		}
	}
}

// SetRunning starts or stops a "mgr", or a "mon" or an "osd" if the cluster has it.
func (c *Cluster) SetRunning(kind, id string, running bool) {
	c.Edit(func(s *State) {
		if n, err := strconv.Atoi(id); kind == "osd" && err == nil && s.OSDs[n] != nil {
			s.OSDs[n].Up = running
		} else if kind == "mon" && s.Mons[id] != nil {
			*s.Mons[id] = Mon{Listed: running, Voting: running}
		} else if kind == "mgr" {
			s.mgrs = s.mgrs.Clone().Delete(id)
			if running {
				s.mgrs.Insert(id)
			}
			s.NoMgr = len(s.mgrs) == 0
		}
	})
}

// Noout returns the sorted buckets and OSDs that carry the flag.
func (c *Cluster) Noout() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sets.List(c.state.Noout)
}

// Calls returns every command so far, without its options.
func (c *Cluster) Calls() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// FreezeReports makes the mgr go on telling of the PGs as they are now.
func (s *State) FreezeReports() { s.frozen = s.pgs() }

// ThawReports undoes FreezeReports.
func (s *State) ThawReports() { s.frozen = nil }

type pg struct {
	ID     string `json:"pgid"`
	State  string `json:"state"`
	Epoch  int    `json:"reported_epoch"`
	Acting []int  `json:"acting"`
	Rest   string `json:"rest,omitempty"`

	// whole are the acting OSDs that have every write.
	whole   []int
	minSize int
}

func (s *State) pgs() []pg {
	if s.frozen != nil {
		return s.frozen
	}
	pgs := []pg{}
	for i, p := range s.Pools {
		buckets := s.buckets(p.Level)
		for n := range p.pgCount() {
			one := pg{ID: strconv.Itoa(i+1) + "." + strconv.Itoa(n), Epoch: s.epoch, Acting: []int{}, minSize: p.MinSize}
			for c := range min(p.Size, len(buckets)) {
				bucket := buckets[(n+c)%len(buckets)]
				if id := bucket[(n>>c+n/max(len(buckets), 8))%len(bucket)]; s.OSDs[id].Up {
					if one.Acting = append(one.Acting, id); !s.OSDs[id].Behind {
						one.whole = append(one.whole, id)
					}
				}
			}
			one.Rest = s.padding(pgBytes)
			one.State = s.pgState(&one, p, n == 0)
			pgs = append(pgs, one)
		}
	}
	return pgs
}

// What Ceph 20 prints for one PG, and for one OSD in the map.
const pgBytes, osdBytes = 3300, 1300

var filler = strings.Repeat("x", pgBytes)

func (s *State) padding(bytes int) string {
	if !s.Bulky {
		return ""
	}
	return filler[:bytes]
}

func (s *State) pgState(one *pg, p Pool, first bool) string {
	switch {
	case len(one.Acting) < p.MinSize:
		return "undersized+degraded+peered"
	case len(one.Acting) < p.Size:
		return "active+undersized+degraded"
	case len(one.whole) < p.Size:
		return "active+recovering+degraded"
	case first && s.FirstPG != "":
		return s.FirstPG
	}
	return "active+clean"
}

// buckets groups the OSDs that take data.
func (s *State) buckets(level string) (buckets [][]int) {
	byName := map[string][]int{}
	for _, id := range s.osdIDs() {
		if o := s.OSDs[id]; o.In && !o.Empty && level == "host" {
			byName[o.Host] = append(byName[o.Host], id)
		} else if o.In && !o.Empty {
			byName[o.Zone] = append(byName[o.Zone], id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		buckets = append(buckets, byName[name])
	}
	return buckets
}

func (s *State) osdIDs() []int { return slices.Sorted(maps.Keys(s.OSDs)) }
