package released_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/test/released"
)

func TestEachSetHasItsKinds(t *testing.T) {
	for set, want := range map[string]string{
		"turn":     "ConfigMap Deployment DrainGuard Node Pod PodDisruptionBudget ReplicaSet StatefulSet",
		"settings": "ConfigMap",
		"wipe":     "BlockDevice BlockDeviceClaim Job Pod",
		"csi":      "ConfigMap Driver OperatorConfig",
	} {
		kinds := sets.New[string]()
		for _, object := range released.Objects(t, set) {
			kinds.Insert(object.GetKind())
			if object.GetCreationTimestamp().After(released.CapturedAt) {
				t.Errorf("%s: %s is younger than the capture", set, object.GetName())
			}
			if managed := len(object.GetManagedFields()) > 0; managed != (set == "csi") {
				t.Errorf("%s: %s has managedFields: %t", set, object.GetName(), managed)
			}
		}
		if got := strings.Join(sets.List(kinds), " "); got != want {
			t.Errorf("%s has %s, want %s", set, got, want)
		}
	}
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ was, now, want string }{
		{`{"a": {"b": 1}}`, `{"a": {"b": 1, "c": 2}, "d": 3}`, "<nil>"},
		{`{"a": "since 2026-01-01T00:00:00Z"}`, `{"a": "since 2027-02-03T04:05:06.7+01:00"}`, "<nil>"},
		{`{"a": "00000000-0000-0000-0000-000000000001"}`, `{"a": "6f1c3a52-7d0e-4b7a-9a55-0c2f8e1d4b63"}`, "<nil>"},
		{`{"host": "one"}`, `{"host": "two"}`, "<nil>"},
		{`{"host": "one"}`, `{"host": 1}`, `.host was "one", and is 1`},
		{`{"a": "2026-01-01T00:00:00Z"}`, `{"a": "soon"}`, `and is "soon"`},
		{`{"a": null}`, `{}`, ".a is missing"},
		{`{"a": []}`, `{"a": null}`, ".a was"},
		{`{"a": [1]}`, `{"a": [1, 2]}`, ".a was"},
		{`{"a": [{"b": true}]}`, `{"a": [{"b": false}]}`, ".a[0].b was true, and is false"},
		{`{}`, `not JSON`, "invalid character"},
	} {
		if got := fmt.Sprint(released.Compare([]byte(c.was), []byte(c.now), ".host")); !strings.Contains(got, c.want) {
			t.Errorf("from %s to %s: %s, want %s", c.was, c.now, got, c.want)
		}
	}
}
