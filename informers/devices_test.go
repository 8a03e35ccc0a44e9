package informers

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// storageEdit is a change to an object, and whether a filter should pass it.
type storageEdit[T any] struct {
	edit   func(*T)
	passes bool
}

func checkStorageFilter[In, T any](t *testing.T, base func() *In, trim func(*In) *T, filter func(before, after *T) bool, edits map[string]storageEdit[In]) {
	t.Helper()
	if !filter(nil, trim(base())) || !filter(trim(base()), nil) {
		t.Error("a creation or a deletion does not pass")
	}
	for name, c := range edits {
		after := base()
		c.edit(after)
		if got := filter(trim(base()), trim(after)); got != c.passes {
			t.Errorf("%s: passes = %t", name, got)
		}
	}
}

func TestDeviceChanged(t *testing.T) {
	type device = ndm.Device
	base := func() *device { return &device{Wipe: &ndm.Wipe{Seen: 1}} }
	checkStorageFilter(t, base, func(d *device) *device { return d }, DeviceChanged, map[string]storageEdit[device]{
		"resourceVersion":  {func(d *device) { d.ResourceVersion = "2" }, false},
		"spec or status":   {func(d *device) { d.Generation++ }, true},
		"replaced":         {func(d *device) { d.UID = "other" }, true},
		"label":            {func(d *device) { d.Labels = map[string]string{ndm.TagLabel: ""} }, true},
		"finalizer":        {func(d *device) { d.Finalizers = []string{ndm.DeviceFinalizer} }, true},
		"hands off":        {func(d *device) { d.HandsOff = true }, true},
		"legacy":           {func(d *device) { d.Legacy = true }, true},
		"mode":             {func(d *device) { d.Mode = "zero" }, true},
		"offered as it is": {func(d *device) { d.AsIs = true }, true},
		"record":           {func(d *device) { d.Wipe.Seen++ }, true},
		"explanation":      {func(d *device) { d.Waiting = "why" }, true},
	})
}

func TestLedgerChanged(t *testing.T) {
	type configMap = corev1.ConfigMap
	base := func() *configMap { return &configMap{Data: map[string]string{"a": `{"version":1}`}} }
	checkStorageFilter(t, base, disks.ReadLedger, LedgerChanged, map[string]storageEdit[configMap]{
		"resourceVersion": {func(c *configMap) { c.ResourceVersion = "2" }, false},
		"a tenancy ends":  {func(c *configMap) { clear(c.Data) }, true},
		"it is damaged":   {func(c *configMap) { c.Data["b"] = "?" }, true},
	})
}

func TestClaimChanged(t *testing.T) {
	type claim = ndm.Claim
	checkStorageFilter(t, func() *claim { return &claim{} }, func(c *claim) *claim { return c }, ClaimChanged, map[string]storageEdit[claim]{
		"resourceVersion": {func(c *claim) { c.ResourceVersion = "2" }, false},
		"binding begun":   {func(c *claim) { c.Binding = "disk" }, false},
		"spec or status":  {func(c *claim) { c.Generation++ }, true},
		"deleting":        {func(c *claim) { c.DeletionTimestamp = &metav1.Time{} }, true},
	})
}

func wipeMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Annotations: map[string]string{ndm.JobAnnotation: "disk"}}
}

func TestWipeJobChanged(t *testing.T) {
	type job = batchv1.Job
	checkStorageFilter(t, func() *job { return &job{ObjectMeta: wipeMeta()} }, TrimWipeJob, WipeJobChanged, map[string]storageEdit[job]{
		"pod count": {func(j *job) { j.Status.Active = 1 }, false},
		"parked":    {func(j *job) { j.Spec.Parallelism = ptr.To[int32](0) }, true},
		"succeeded": {func(j *job) { j.Status.Succeeded = 1 }, true},
		"deleting":  {func(j *job) { j.DeletionTimestamp = ptr.To(metav1.Now()) }, true},
		"failed": {func(j *job) {
			j.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}
		}, true},
	})
	for name, passes := range map[string]bool{"cleanup-disk": true, "backup": false} {
		foreign := TrimWipeJob(&job{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ndm.JobLabel: "disk"}}})
		if WipeJobChanged(nil, foreign) != passes || foreign.Inherited != passes {
			t.Errorf("the Job %s became %+v", name, *foreign)
		}
	}
}

func TestWipePodChanged(t *testing.T) {
	type pod = corev1.Pod
	waiting := func(reason string) func(*pod) {
		return func(p *pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
		}
	}
	checkStorageFilter(t, func() *pod { return &pod{ObjectMeta: wipeMeta()} }, TrimWipePod, WipePodChanged, map[string]storageEdit[pod]{
		"scheduled":   {func(p *pod) { p.Spec.NodeName = "node" }, false},
		"creating":    {waiting("ContainerCreating"), false},
		"no image":    {waiting("ImagePullBackOff"), true},
		"running":     {func(p *pod) { p.Status.Phase = corev1.PodRunning }, true},
		"terminating": {func(p *pod) { p.DeletionTimestamp = ptr.To(metav1.Now()) }, true},
	})
}

func TestWipePodGivesTheWipesOwnReason(t *testing.T) {
	for log, want := range map[string]string{
		"will zero 17 MiB\nbulkhead wipe: the disk is in use\n": "the disk is in use",
		"exec format error\n": "Error exec format error",
	} {
		ended := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: log}
		if got := wipePodTrouble(&corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: ended}}}}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRivalStarted(t *testing.T) {
	idle, running := &Rival{}, &Rival{Running: true}
	for i, c := range []struct {
		before, after *Rival
		passes        bool
	}{{nil, running, true}, {idle, running, true}, {nil, idle, false}, {running, running, false}, {running, nil, false}} {
		if got := RivalStarted(c.before, c.after); got != c.passes {
			t.Errorf("case %d: passes = %t", i, got)
		}
	}
}
