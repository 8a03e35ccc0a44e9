// Package released holds what the first release, commit 9656199, stored and printed.
// Every later version must read the former and still print the latter.
// The package needs no server. test/e2e/released captures its files.
package released

import (
	"embed"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

//go:embed testdata/v1/*.json
var files embed.FS

// CapturedAt is later than every event that the fixtures record. Use it as the time now.
var CapturedAt = func() (at time.Time) {
	if err := decode("captured-at", &at); err != nil {
		panic(err)
	}
	return at
}()

// Objects returns a new copy of a set of stored objects:
//
//   - "turn": guards in the middle of a turn, with their budgets, members, owners, nodes and canaries, and the record of noout.
//     In the namespace storage, store-0 and voters-0 have left the node storage-a1, store-1 and voters-1 may, and storage-b1 waits.
//     In rook-ceph, OSD 0 has left rook-ceph.a, OSD 1 and mon a may, and rook-ceph.b waits.
//   - "settings": bulkhead-config with a typo, and its state with the last good value and the warning.
//   - "wipe": a device in the middle of its wipe, with the Job, the pod and a waiting claim; and a bound pair.
//   - "csi": the objects of ceph-csi-operator and their ConfigMaps. Only these have managedFields.
func Objects(t testing.TB, set string) (objects []*unstructured.Unstructured) {
	t.Helper()
	if err := decode(set, &objects); err != nil {
		t.Fatal(err)
	}
	return objects
}

// Output returns the JSON that a command printed about those objects: "status", "check-yes", "check-no" or "version".
func Output(t testing.TB, name string) (output json.RawMessage) {
	t.Helper()
	if err := decode(name, &output); err != nil {
		t.Fatal(err)
	}
	return output
}

func decode(name string, into any) error {
	text, err := files.ReadFile("testdata/v1/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("reading the fixture %s: %w", name, err)
	}
	return nil
}
