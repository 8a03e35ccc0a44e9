package informers

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// rookObject reads YAML, in which "" is no object.
func rookObject[T any](t *testing.T, text string, trim func(*unstructured.Unstructured) *T) *T {
	t.Helper()
	if text == "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return trim(object)
}

func TestRookClusterChanged(t *testing.T) {
	for after, want := range map[string]bool{
		"":                       true,
		"metadata: {uid: other}": true,
		"metadata: {annotations: {bulkhead.dev/manage: 'true'}}":   true,
		"metadata: {annotations: {bulkhead.dev/mon-idle: Closed}}": true,
		"metadata: {annotations: {bulkhead.dev/osd-idle: Open}}":   true,
		"metadata: {finalizers: [cephcluster.ceph.rook.io]}":       true,
		"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}":    true,
		"spec: {external: {enable: true}}":                         true,
		"spec: {mon: {count: 5}}":                                  true,
		"spec: {mon: {count: many}}":                               true,
		"spec: {mon: {externalMonIDs: [x]}}":                       true,
		"spec: {disruptionManagement: {managePodBudgets: true}}":   true,
		"spec: {disruptionManagement: {osdMaintenanceTimeout: 5}}": true,
		"spec: {disruptionManagement: {pgHealthyRegex: active}}":   true,
		"spec: {mon: {count: 3}}":                                  false,
		"spec: {cephVersion: {image: new}}":                        false,
		"status: {phase: Ready}":                                   false,
		"metadata: {resourceVersion: '2', annotations: {a: b}}":    false,
		"metadata: {finalizers: [other], labels: {team: storage}}": false,
	} {
		if got := RookClusterChanged(rookObject(t, "{}", TrimRookCluster), rookObject(t, after, TrimRookCluster)); got != want {
			t.Errorf("to %q: passes = %t, want %t", after, got, want)
		}
	}
}

func TestRookServiceChanged(t *testing.T) {
	const store, filesystem = "spec: {gateway: {instances: 2}}", "spec: {metadataServer: {activeCount: 2}}"
	for _, c := range []struct {
		trim          func(*unstructured.Unstructured) *RookService
		before, after string
		want          bool
	}{
		{TrimRookStore, "", store, true},
		{TrimRookStore, store, "", true},
		{TrimRookStore, store, "spec: {gateway: {instances: 1}}", true},
		{TrimRookStore, store, store + "\nmetadata: {uid: other}", true},
		{TrimRookStore, store, "spec: {gateway: {instances: 2, port: 80}}\nstatus: {phase: Ready}", false},
		{TrimRookFilesystem, filesystem, "spec: {metadataServer: {activeCount: 2, activeStandby: true}}", true},
		{TrimRookFilesystem, filesystem, "spec: {metadataServer: {activeCount: 1, activeStandby: true}}", false},
	} {
		if got := RookServiceChanged(rookObject(t, c.before, c.trim), rookObject(t, c.after, c.trim)); got != c.want {
			t.Errorf("from %q to %q: passes = %t, want %t", c.before, c.after, got, c.want)
		}
	}
}

func TestRookDependentChanged(t *testing.T) {
	const (
		plain  = "name: rook-ceph-osd"
		ours   = plain + ", labels: {bulkhead.dev/ceph-budget: 'true'}"
		guard  = plain + ", annotations: {bulkhead.dev/adopt: 'true'}"
		guards = plain + ", ownerReferences: [{kind: DrainGuard, controller: true}]"
	)
	read := func(meta string) *RookDependent {
		if meta == "" {
			return nil
		}
		whole := &metav1.PartialObjectMetadata{}
		if err := yaml.Unmarshal([]byte("{"+meta+"}"), &whole.ObjectMeta); err != nil {
			t.Fatal(err)
		}
		return trimRookDependent(whole)
	}
	for name, c := range map[string]struct {
		before, after string
		want          bool
	}{
		"Rook makes a budget":     {"", plain, true},
		"we make a budget":        {"", ours, false},
		"we make a guard":         {"", guard, false},
		"an edit":                 {ours, ours + ", generation: 2", true},
		"a deletion":              {guard, "", true},
		"our label is taken off":  {ours, plain, true},
		"a budget is orphaned":    {guards, plain, true},
		"a status write":          {guard, guard + ", resourceVersion: '2'", false},
		"a turn":                  {guards, guards + ", generation: 2", false},
		"someone else's creation": {"", "name: minio", false},
		"someone else's deletion": {"name: minio", "", false},
	} {
		if got := RookDependentChanged(read(c.before), read(c.after)); got != c.want {
			t.Errorf("%s: passes = %t, want %t", name, got, c.want)
		}
	}
}

func TestRookNoteChanged(t *testing.T) {
	a, touched, b := &RookNote{Text: "a"}, &RookNote{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2"}, Text: "a"}, &RookNote{Text: "b"}
	for _, c := range []struct {
		before, after *RookNote
		want          bool
	}{{nil, a, true}, {a, nil, true}, {a, b, true}, {a, touched, false}} {
		if got := RookNoteChanged(c.before, c.after); got != c.want {
			t.Errorf("from %v to %v: passes = %t, want %t", c.before, c.after, got, c.want)
		}
	}
}
