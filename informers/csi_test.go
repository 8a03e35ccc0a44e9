package informers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestCSIObjectChanged(t *testing.T) {
	with := func(value any, path ...string) *CSIObject {
		whole := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"grpcTimeout": int64(150)}}}
		whole.SetName("d")
		whole.SetAnnotations(map[string]string{CSICreatedAnnotation: "d"})
		if err := unstructured.SetNestedField(whole.Object, value, path...); err != nil {
			t.Fatal(err)
		}
		return TrimCSIObject(whole)
	}
	ours := with("1", "metadata", "resourceVersion")
	for name, tc := range map[string]struct {
		before, after *CSIObject
		want          bool
	}{
		"we created it":       {nil, ours, false},
		"a copy of ours":      {nil, with("copy", "metadata", "name"), true},
		"deleted":             {ours, nil, true},
		"terminating":         {ours, with("2026-01-01T00:00:00Z", "metadata", "deletionTimestamp"), true},
		"replaced":            {ours, with("other", "metadata", "uid"), true},
		"spec":                {ours, with(int64(1), "spec", "grpcTimeout"), true},
		"data":                {ours, with("x", "data", "plugin"), true},
		"our annotation":      {ours, with("true", "metadata", "annotations", "bulkhead.dev/manage"), true},
		"another annotation":  {ours, with("x", "metadata", "annotations", "example.com/note"), false},
		"status":              {ours, with("x", "status", "phase"), false},
		"new resourceVersion": {ours, with("2", "metadata", "resourceVersion"), false},
	} {
		if got := CSIObjectChanged(func(string) bool { return true })(tc.before, tc.after); got != tc.want {
			t.Errorf("%s: passed = %v, want %v", name, got, tc.want)
		}
	}
	if !CSIObjectChanged(func(string) bool { return false })(nil, ours) {
		t.Error("one of ours that arrives late, or from a backup, did not pass")
	}
}

func TestCSIVolumeGone(t *testing.T) {
	of := func(driver string) *CSIVolume {
		whole := &corev1.PersistentVolume{}
		whole.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver}
		return TrimCSIVolume(whole)
	}
	rbd := of("a.rbd.csi.ceph.com")
	for name, tc := range map[string]struct {
		before, after *CSIVolume
		want          bool
	}{
		"created":          {nil, rbd, false},
		"updated":          {rbd, of(rbd.Driver), false},
		"deleted":          {rbd, nil, true},
		"replaced":         {rbd, of("a.nfs.csi.ceph.com"), true},
		"another driver's": {of("ebs.csi.aws.com"), nil, false},
		"not CSI":          {TrimCSIVolume(&corev1.PersistentVolume{}), nil, false},
	} {
		if got := CSIVolumeGone(tc.before, tc.after); got != tc.want {
			t.Errorf("%s: passed = %v, want %v", name, got, tc.want)
		}
	}
}

func TestPresenceFilters(t *testing.T) {
	a, b := &Presence{metav1.ObjectMeta{Namespace: "a"}}, &Presence{metav1.ObjectMeta{Namespace: "b"}}
	firstOrLast := FirstOrLastInNamespace()
	for _, step := range []struct {
		name                    string
		before, after           *Presence
		firstOrLast, cameOrWent bool
	}{
		{"the first", nil, a, true, true},
		{"an update", a, a, false, false},
		{"a duplicate", nil, a, false, true},
		{"another namespace", nil, b, true, true},
		{"one of two goes", a, nil, false, true},
		{"the last goes", a, nil, true, true},
		{"the first again", nil, a, true, true},
	} {
		if got := firstOrLast(step.before, step.after); got != step.firstOrLast {
			t.Errorf("%s: FirstOrLastInNamespace = %v", step.name, got)
		}
		if got := CameOrWent(step.before, step.after); got != step.cameOrWent {
			t.Errorf("%s: CameOrWent = %v", step.name, got)
		}
	}
}
