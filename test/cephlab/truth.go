package cephlab

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Truth is what the daemons say of themselves on their admin sockets. Unlike
// `ceph status`, it does not lag.
type Truth struct {
	// Quorum holds the mons that are a leader or a peon.
	Quorum []string
	// ActiveOSDs holds the OSDs that have booted.
	ActiveOSDs []int
	// PGs holds each PG of the pool for which a primary answered.
	PGs map[string]PG
}

// PG is a placement group as its primary sees it.
type PG struct {
	State  string `json:"state"`
	Acting []int  `json:"acting"`
}

// Clean reports whether every PG has three whole copies on running OSDs.
func (t Truth) Clean() bool {
	for _, pg := range t.PGs {
		gone := slices.ContainsFunc(pg.Acting, func(n int) bool { return !slices.Contains(t.ActiveOSDs, n) })
		if gone || len(pg.Acting) != 3 || !strings.HasPrefix(pg.State, "active+clean") {
			return false
		}
	}
	return len(t.PGs) == PGs
}

// Whole reports whether every mon and OSD is up and the data is clean.
func (t Truth) Whole() bool {
	return len(t.Quorum) == len(Hosts) && len(t.ActiveOSDs) == OSDs && t.Clean()
}

// Truth asks every daemon. One that does not answer counts as down.
func (c *Cluster) Truth() Truth {
	t := Truth{PGs: map[string]PG{}}
	var status struct {
		State string `json:"state"`
	}
	for _, id := range Hosts {
		if c.ask(Mon(id), request{Prefix: "mon_status"}, &status) == nil && (status.State == "leader" || status.State == "peon") {
			t.Quorum = append(t.Quorum, id)
		}
	}
	for n := range OSDs {
		if c.ask(OSD(n), request{Prefix: "status"}, &status) != nil || status.State != "active" {
			continue
		}
		t.ActiveOSDs = append(t.ActiveOSDs, n)
		for i := range PGs {
			id := fmt.Sprintf("%d.%x", c.poolID, i)
			// Only a primary answers. While primaries change, two may: believe the worse.
			var pg PG
			if c.ask(OSD(n), request{Prefix: "pg", PGID: id, Cmd: "query"}, &pg) != nil || pg.State == "" {
				continue
			}
			if other, ok := t.PGs[id]; !ok || other.State == "active+clean" {
				t.PGs[id] = pg
			}
		}
	}
	return t
}

// Noout lists the CRUSH buckets and OSDs that carry the noout flag. It comes from
// the mons' OSD map, which does not lag.
func (c *Cluster) Noout(ctx context.Context) ([]string, error) {
	out, err := c.Ceph(ctx, "osd", "dump", "-f", "json")
	if err != nil {
		return nil, err
	}
	var dump struct {
		Flags map[string][]string `json:"crush_node_flags"`
		OSDs  []struct {
			ID    int      `json:"osd"`
			State []string `json:"state"`
		} `json:"osds"`
	}
	if err := json.Unmarshal(out, &dump); err != nil {
		return nil, err
	}
	for _, osd := range dump.OSDs {
		dump.Flags[OSD(osd.ID).String()] = osd.State
	}
	maps.DeleteFunc(dump.Flags, func(_ string, flags []string) bool { return !slices.Contains(flags, "noout") })
	return slices.Sorted(maps.Keys(dump.Flags)), nil
}

type request struct {
	Prefix string `json:"prefix"`
	PGID   string `json:"pgid,omitempty"`
	Cmd    string `json:"cmd,omitempty"`
}

// ask speaks the admin socket's protocol: a NUL-terminated request, then a
// length-prefixed answer. It takes a millisecond, where `ceph daemon` takes 300.
func (c *Cluster) ask(d Daemon, req request, answer any) error {
	conn, err := net.DialTimeout("unix", filepath.Join(c.dir, "ceph-"+d.String()+".asok"), time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	if err := conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return err
	}
	if _, err := conn.Write(append(body, 0)); err != nil {
		return err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(conn, int64(size))).Decode(answer)
}
