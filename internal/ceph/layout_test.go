package ceph

import (
	"encoding/json"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
)

func TestSurvey(t *testing.T) {
	for levels, want := range map[string]string{"": "host", "region": "region", "zone host": "host", "region zone": "zone", "osd": "host", "shelf": "host"} {
		f := newFixture(t, api.CephOSD)
		f.sim.Edit(func(s *cephsim.State) {
			s.NoMgr, s.Pools = true, nil
			for level := range strings.FieldsSeq(levels) {
				s.Pools = append(s.Pools, cephsim.Pool{Name: level, Level: level, Size: 3, MinSize: 2})
			}
		})
		layout, err := f.client.Layout(t.Context(), namespace)
		if f.equal("mons", layout.Mons, "a", "b", "c"); err != nil || layout.Level != want {
			t.Errorf("pools on %q: level %q, %v; want %q", levels, layout.Level, err, want)
		}
	}
}

func TestLowestLevel(t *testing.T) {
	const unused = `{"rule_id":9,"steps":[{"op":"chooseleaf_firstn","type":"host"}]}`
	for name, c := range map[string]struct{ steps, want string }{
		"erasure coded":      {`{"op":"set_chooseleaf_tries","num":5},{"op":"chooseleaf_indep","type":"rack"}`, "rack"},
		"stretch":            {`{"op":"choose_firstn","type":"zone"},{"op":"chooseleaf_firstn","num":2,"type":"host"}`, "host"},
		"one in each bucket": {`{"op":"choose_firstn","type":"zone"},{"op":"chooseleaf_firstn","num":1,"type":"host"}`, "zone"},
		"hybrid":             {`{"op":"chooseleaf_firstn","num":1,"type":"rack"},{"op":"emit"},{"op":"chooseleaf_firstn","type":"zone"}`, "rack"},
		"no choice":          {`{"op":"emit"}`, "host"},
	} {
		var rules crushRules
		if err := json.Unmarshal([]byte(`[{"rule_id":0,"steps":[`+c.steps+`]},`+unused+`]`), &rules); err != nil {
			t.Fatal(err)
		}
		if got, err := rules.lowestLevel([]pool{{}}); got != c.want || err != nil {
			t.Errorf("%s: level %q, %v; want %q", name, got, err, c.want)
		}
		if _, err := rules.lowestLevel([]pool{{Rule: 5}}); err == nil {
			t.Errorf("%s: a pool whose rule is not listed gave no error", name)
		}
	}
}
