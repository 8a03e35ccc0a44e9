package limit

import (
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
)

func TestFailureDomain(t *testing.T) {
	zones := api.Spec{FailureDomain: &api.FailureDomain{TopologyKey: "zone"}}
	testRows(t, map[string]row{
		"a whole domain":                {zones, "a1? a2? b1", "lets a1 a2 go"},
		"the domain that is down":       {zones, "a1! a2? b1", "lets a2 go"},
		"and no other":                  {zones, "a1! a2 b1?", "refuses, for a1: in domain a, member a1 is down; repair that"},
		"nor while one has a grant":     {zones, "a1* b1?", "refuses, for a1: a turn"},
		"none while two are down":       {zones, "a1! a2? b1!", "refuses, for b1"},
		"an excused member is not down": {zones, "a1~ b1? c1", "lets b1 go"},
		"two domains go one by one":     {zones, "a1? b1? b2?", "lets a1 go"},
		"the one that is down first":    {zones, "a1? b1? b2!", "lets b1 go"},
		"no label":                      {api.Spec{FailureDomain: &api.FailureDomain{}}, "", "invalid: set exactly one of topologyKey"},
		"two labels":                    {api.Spec{FailureDomain: &api.FailureDomain{TopologyKey: "a", PodLabel: "b"}}, "", "invalid: set exactly one of topologyKey"},
	})
}
