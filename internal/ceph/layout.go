package ceph

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Levels are the CRUSH levels for which Rook labels OSD pods, from low to high.
var Levels = []string{"host", "chassis", "rack", "row", "pdu", "pod", "room", "datacenter", "zone", "region"}

// Layout is the shape of a cluster, as far as its guards depend on it.
type Layout struct {
	// Mons are the sorted names in the monmap.
	Mons []string
	// Level is the lowest of Levels across which a pool spreads its copies.
	Level string
}

// Layout asks the mons for the cluster's layout. It needs no mgr.
func (c *Client) Layout(ctx context.Context, namespace string) (Layout, error) {
	k := c.cluster(namespace)
	q, err := k.quorumStatus(ctx)
	if err != nil {
		return Layout{}, err
	}
	m, err := k.osdMap(ctx)
	if err != nil {
		return Layout{}, err
	}
	var rules crushRules
	if err := k.ask(ctx, command{name: "osd crush rule dump", peer: quorum}, &rules); err != nil {
		return Layout{}, err
	}
	level, err := rules.lowestLevel(m.Pools)
	return Layout{Mons: q.voters(), Level: level}, err
}

type crushRules []crushRule

type crushRule struct {
	ID    int `json:"rule_id"`
	Steps []struct {
		Op   string `json:"op"`
		Num  int    `json:"num"`
		Type string `json:"type"`
	} `json:"steps"`
}

func (r *crushRules) validate() error { return need(*r != nil, "CRUSH rules") }

func (r *crushRules) lowestLevel(pools []pool) (string, error) {
	if len(pools) == 0 {
		return Levels[0], nil
	}
	lowest := len(Levels) - 1
	for _, p := range pools {
		i := slices.IndexFunc(*r, func(rule crushRule) bool { return rule.ID == p.Rule })
		if i < 0 {
			return "", fmt.Errorf("pool %s uses CRUSH rule %d, which Ceph did not list", p.Name, p.Rule)
		}
		lowest = min(lowest, (*r)[i].level())
	}
	return Levels[lowest], nil
}

// level returns an index into Levels. A drain takes a whole host, so type osd,
// and any type that Rook has no label for, count as host; ok-to-stop decides then.
func (r crushRule) level() int {
	lowest, nested := -1, false
	for _, step := range r.Steps {
		if !strings.HasPrefix(step.Op, "choose") {
			nested = nested && step.Op != "emit"
			continue
		}
		// Choosing one item inside each chosen bucket spreads nothing further.
		if level := max(slices.Index(Levels, step.Type), 0); (!nested || step.Num != 1) && (lowest < 0 || level < lowest) {
			lowest = level
		}
		nested = true
	}
	return max(lowest, 0)
}
