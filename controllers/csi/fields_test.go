package csi

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestHoldsAndDropped(t *testing.T) {
	const ours = `{"f:list": {}, "f:map": {"f:a": {}}}`
	for _, tc := range []struct {
		name, ours, want, live string
		holds                  bool
		dropped                string
	}{
		{"as applied", ours, "{list: [{k: 1}], map: {a: 1}}", "{list: [{k: 1}], map: {a: 1}}", true, "{}"},
		{"defaults and others' fields", ours, "{list: [{k: 1}], map: {a: 1}}", "{list: [{k: 1, d: 2}], map: {a: 1, b: 2}, c: 3}", true, "{}"},
		{"a list that someone took", `{"f:map": {"f:a": {}}}`, "{list: [{k: 1}]}", "{list: [{k: 1, d: 2}]}", false, "{}"},
		{"a new value", ours, "{map: {a: 2}}", "{map: {a: 1}}", false, "{}"},
		{"no longer wanted", ours, "{}", "{list: [1], map: {a: 1}, c: 3}", true, "{list: null, map: null}"},
		{"no longer wanted, beside another's", ours, "{}", "{map: {a: 1, b: 2}}", true, "{map: {a: null}}"},
	} {
		set, want, live := parse[fieldSet](t, tc.ours), parse[fields](t, tc.want), parse[fields](t, tc.live)
		if got := holds(set, want, live); got != tc.holds {
			t.Errorf("%s: holds = %v", tc.name, got)
		}
		if diff := cmp.Diff(parse[fields](t, tc.dropped), dropped(set, want, live)); diff != "" {
			t.Errorf("%s: dropped (-want +got):\n%s", tc.name, diff)
		}
	}
}
