package ceph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// osdMap is `osd dump`. It comes from the mons, and does not lag behind them.
type osdMap struct {
	FSID         string              `json:"fsid"`
	Epoch        int                 `json:"epoch"`
	CrushVersion int                 `json:"crush_version"`
	Pools        []pool              `json:"pools"`
	OSDs         []osd               `json:"osds"`
	BucketFlags  map[string][]string `json:"crush_node_flags"`
}

type pool struct {
	ID      int    `json:"pool"`
	Name    string `json:"pool_name"`
	Size    int    `json:"size"`
	MinSize int    `json:"min_size"`
	PGs     int    `json:"pg_num"`
	Rule    int    `json:"crush_rule"`
}

type osd struct {
	ID int `json:"osd"`
	Up int `json:"up"`
	In int `json:"in"`
	// UpFrom is the epoch of its last boot, and 0 if it has never booted.
	UpFrom int      `json:"up_from"`
	State  []string `json:"state"`
}

type crushVersion struct {
	fsid    string
	version int
}

func (m *osdMap) validate() error {
	return need(m.Epoch > 0 && m.FSID != "" && m.OSDs != nil && m.Pools != nil, "OSD map")
}

func (c *cluster) osdMap(ctx context.Context) (*osdMap, error) {
	m := &osdMap{}
	return m, c.ask(ctx, command{name: "osd dump", peer: quorum}, m)
}

func (m *osdMap) byID() map[int]osd {
	osds := make(map[int]osd, len(m.OSDs))
	for _, o := range m.OSDs {
		osds[o.ID] = o
	}
	return osds
}

func (m *osdMap) pgCount() (count int) {
	for _, p := range m.Pools {
		count += p.PGs
	}
	return count
}

// poolOf finds the pool of a PG, whose id is <pool>.<hex>.
func (m *osdMap) poolOf(pgid string) (pool, bool) {
	prefix, _, _ := strings.Cut(pgid, ".")
	id, err := strconv.Atoi(prefix)
	i := slices.IndexFunc(m.Pools, func(p pool) bool { return p.ID == id })
	if err != nil || i < 0 {
		return pool{}, false
	}
	return m.Pools[i], true
}

// noout returns the buckets and OSDs that carry the flag.
func (m *osdMap) noout() sets.Set[string] {
	flagged := sets.New[string]()
	for bucket, flags := range m.BucketFlags {
		if slices.Contains(flags, "noout") {
			flagged.Insert(bucket)
		}
	}
	for _, o := range m.OSDs {
		if slices.Contains(o.State, "noout") {
			flagged.Insert(osdName(o.ID))
		}
	}
	return flagged
}

func osdName(id int) string { return "osd." + strconv.Itoa(id) }

// parseOSD reads a member's id. Only the number goes on to a command line.
func parseOSD(member string) (int, error) {
	id, err := strconv.Atoi(member)
	if err != nil || id < 0 || strconv.Itoa(id) != member {
		return 0, fmt.Errorf("member %q is not the number of an OSD: set memberLabel to osd", member)
	}
	return id, nil
}

// listOSDs names a few OSDs for a message.
func listOSDs(ids sets.Set[int]) string {
	var names []string
	for _, id := range sets.List(ids) {
		names = append(names, osdName(id))
	}
	return listNames(names)
}

func listNames(names []string) string {
	const most = 5
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

// crushTree is `osd tree`.
type crushTree struct {
	Nodes []crushNode `json:"nodes"`
}

// crushNode is a bucket if its id is negative, and else an OSD.
type crushNode struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	Children []int  `json:"children"`
}

func (t *crushTree) validate() error { return need(t.Nodes != nil, "CRUSH tree") }

func (c *cluster) crushTree(ctx context.Context, m *osdMap) (*crushTree, error) {
	version := crushVersion{m.FSID, m.CrushVersion}
	if tree, ok := c.tree.get(version); ok {
		return tree, nil
	}
	tree := &crushTree{}
	if err := c.ask(ctx, command{name: "osd tree", peer: quorum}, tree); err != nil {
		return nil, err
	}
	c.tree.put(version, tree)
	return tree, nil
}

// under returns the OSDs below a bucket: none if there is no such bucket.
func (t *crushTree) under(bucket string) sets.Set[int] {
	children := map[int][]int{}
	var next []int
	for _, n := range t.Nodes {
		children[n.ID] = n.Children
		if n.ID < 0 && n.Name == bucket {
			next = append(next, n.ID)
		}
	}
	osds := sets.New[int]()
	for len(next) > 0 {
		id := next[0]
		next = append(next[1:], children[id]...)
		delete(children, id) // a loop in a garbled tree must end
		if id >= 0 {
			osds.Insert(id)
		}
	}
	return osds
}

// exitedWith tells whether ceph ran and gave this status.
func exitedWith(err error, want exitStatus) bool {
	status, ok := errors.AsType[exitStatus](err)
	return ok && status == want
}
