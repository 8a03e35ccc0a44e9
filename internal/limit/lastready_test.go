package limit

import (
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
)

func TestLastReady(t *testing.T) {
	zones := api.Spec{FailureDomain: &api.FailureDomain{TopologyKey: "zone"}}
	testRows(t, map[string]row{
		"all on one node":           {zones, "a1? a2? a3?", "lets a1 a2 go"},
		"the one that is up stays":  {zones, "a1? a2!?", "lets a2 go"},
		"while the others are away": {zones, "a1* a2?", "refuses, for a1: a turn"},
		"or down":                   {zones, "a1! a2?", "refuses, for a1: the node has the last member that can serve, since member a1 is down"},
		"or excused":                {zones, "a1~ b1?", "refuses, for : the node has the last Ready member; add another"},
		"what is down may go":       {zones, "a1!? a2!?", "lets a1 a2 go"},
		"but not after the others":  {zones, "a1* a2!?", "refuses, for a1: a turn"},
		"an only member may go":     {zones, "a1?", "lets a1 go"},
	})
}
