package blockdevice

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

func releasedDisk() *ndm.Device {
	d := &ndm.Device{Path: "/dev/sdb", Size: 1024, State: ndm.Active, ClaimState: ndm.Released}
	d.Name, d.UID, d.Generation, d.Labels = "disk", "uid", 5, map[string]string{"kubernetes.io/hostname": "host"}
	return d
}

type noUsers struct{}

func (noUsers) BoundTo(string, string) []*ndm.Claim { return nil }
func (noUsers) Wiping(string, string) string        { return "" }

func nodeOf(devices ...*ndm.Device) *disks.Node {
	return disks.NewNode(&disks.Ledger{}, devices, noUsers{})
}

// wiped is a released device whose own Job has just succeeded.
func wiped() (view, *informers.WipeJob, *informers.WipePod) {
	v := view{device: releasedDisk(), mode: "signatures", now: time.Unix(1000, 0)}
	v.node = nodeOf(v.device)
	v.device.Wipe = plan(v).record
	job := &informers.WipeJob{ObjectMeta: metav1.ObjectMeta{Name: jobName(v.device, v.device.Wipe), UID: "job"}, Succeeded: true}
	pod := &informers.WipePod{Job: job.UID, Started: true, Finished: true}
	v.wipes = informers.Wipes{Jobs: []*informers.WipeJob{job}, Pods: []*informers.WipePod{pod}}
	return v, job, pod
}

func TestPlan(t *testing.T) {
	type (
		job = informers.WipeJob
		pod = informers.WipePod
	)
	for name, c := range map[string]struct {
		edit     func(*view, *job, *pod)
		want     action
		keepsJob bool
		why      string
	}{
		"wiped":                  {func(*view, *job, *pod) {}, free, true, ""},
		"its pod still runs":     {func(_ *view, _ *job, p *pod) { p.Finished = false }, wait, true, "to end"},
		"an older pod runs":      {func(_ *view, _ *job, p *pod) { p.Job, p.Finished = "older", false }, wait, true, "to end"},
		"one change since":       {func(v *view, _ *job, _ *pod) { v.device.Generation++ }, note, true, ""},
		"a tenant may have been": {func(v *view, _ *job, _ *pod) { v.device.Generation += 2 }, note, false, ""},
		"restored from a backup": {func(v *view, _ *job, _ *pod) { v.device.UID = "new" }, create, false, ""},
		"unreadable record":      {func(v *view, _ *job, _ *pod) { v.device.Wipe, v.device.Generation = &ndm.Wipe{}, 6 }, note, false, ""},
		"another path":           {func(v *view, _ *job, _ *pod) { v.device.Path = "/dev/sdc" }, note, false, ""},
		"another mode":           {func(v *view, _ *job, _ *pod) { v.mode = "zero" }, note, false, ""},
		"Job being deleted":      {func(_ *view, j *job, _ *pod) { j.DeletionTimestamp = &metav1.Time{} }, create, false, ""},
		"daemon restarting":      {func(v *view, _ *job, _ *pod) { v.device.State = ndm.Unknown }, wait, true, "not Active"},
		"unplugged":              {func(v *view, _ *job, _ *pod) { v.device.State = ndm.Inactive }, unlock, false, "not Active"},
		"hands off":              {func(v *view, _ *job, _ *pod) { v.device.HandsOff = true }, ignore, false, ""},
		"deleted":                {func(v *view, _ *job, _ *pod) { v.device = nil }, ignore, false, ""},
		"withdrawn":              {func(v *view, _ *job, _ *pod) { v.device.ClaimState = ndm.Unclaimed }, unlock, false, ""},
		"withdrawn, Job pending": {func(v *view, j *job, _ *pod) { v.device.ClaimState, j.Succeeded = ndm.Unclaimed, false }, wait, false, "to end"},
		"parked":                 {func(v *view, j *job, _ *pod) { j.Succeeded, j.Parked, v.wipes.Pods = false, true, nil }, start, true, ""},
		"no pod yet":             {func(v *view, j *job, _ *pod) { j.Succeeded, v.wipes.Pods = false, nil }, watchStart, true, ""},
		"running":                {func(_ *view, j *job, p *pod) { j.Succeeded, p.Finished = false, false }, wait, true, ""},
		"refused":                {func(_ *view, j *job, p *pod) { j.Succeeded, j.Failure, p.Trouble = false, "limit", "in use" }, fail, true, "in use"},
		"backing off": {func(v *view, j *job, _ *pod) {
			j.Succeeded, j.Failure, v.device.Wipe = false, "limit", failed(*v.device.Wipe, "in use", v.now)
		}, wait, true, "Attempt 1"},
		"time to retry": {func(v *view, j *job, _ *pod) {
			j.Succeeded, j.Failure, v.device.Wipe = false, "limit", failed(*v.device.Wipe, "in use", v.now.Add(-firstRetry))
		}, create, false, ""},
	} {
		v, job, pod := wiped()
		c.edit(&v, job, pod)
		if v.device != nil {
			v.node = nodeOf(v.device)
		}
		if s := plan(v); s.action != c.want || (s.job != nil) != c.keepsJob || !strings.Contains(s.why, c.why) {
			t.Errorf("%s: action %d, keeps the Job %t, why %q", name, s.action, s.job != nil, s.why)
		}
	}
}

func TestBackOffDoublesToItsLimit(t *testing.T) {
	now := time.Unix(0, 0)
	for failures, want := range map[int]time.Duration{0: 5 * time.Second, 3: 40 * time.Second, 7: 10 * time.Minute, 1000: 10 * time.Minute} {
		if got := failed(ndm.Wipe{Failures: failures}, "", now).RetryAt.Sub(now); got != want {
			t.Errorf("after %d failures: %s, want %s", failures, got, want)
		}
	}
}

func TestCommandOfADevice(t *testing.T) {
	type device = ndm.Device
	for name, c := range map[string]struct {
		edit func(*device)
		want string
	}{
		"the setting's mode":  {func(*device) {}, "wipe --device=/dev/sdb --expect-type=block --expect-size=1024 --mode=discard --yes"},
		"by-id before all":    {func(d *device) { d.ByID, d.ByPath = []string{"/dev/b", "/dev/a"}, []string{"/dev/p"} }, "--device=/dev/a --expect-link=/dev/b --expect-link=/dev/p --expect-type"},
		"not LVM's link":      {func(d *device) { d.ByID, d.ByPath = []string{"/dev/disk/by-id/lvm-pv-uuid-1"}, []string{"/dev/p"} }, "--device=/dev/p --expect-type"},
		"sparse":              {func(d *device) { d.Type, d.Path = ndm.Sparse, "/var/a.img" }, "--device=/var/a.img --expect-type=file"},
		"mounted":             {func(d *device) { d.MountPoint = "/mnt" }, "--mount-point=/mnt --mode=signatures"},
		"text stays text":     {func(d *device) { d.Serial = "$(HOME) --mode=zero" }, "--expect-serial=$$(HOME) --mode=zero --mode=discard"},
		"mounted, zero asked": {func(d *device) { d.MountPoint, d.Mode = "/mnt", "zero" }, "would destroy the file system"},
		"mounted at the root": {func(d *device) { d.MountPoint = "/mnt/.." }, "other than /"},
		"unknown mode":        {func(d *device) { d.Mode = "shred" }, `unknown wipe mode "shred"`},
		"no host":             {func(d *device) { d.Labels = nil }, "no label kubernetes.io/hostname"},
		"no size":             {func(d *device) { d.Size = 0 }, "gives no size"},
		"outside /dev":        {func(d *device) { d.Path = "/dev/../bulkhead" }, "must be under /dev"},
	} {
		d := releasedDisk()
		c.edit(d)
		target, err := targetOf(d, nodeOf(d), "discard")
		got := strings.Join(podSpec(target, JobOptions{}).Containers[0].Args, " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNamesAreValidForAnyDevice(t *testing.T) {
	d := releasedDisk()
	for length := 1; length < 250; length++ {
		d.Name = strings.Repeat("a", length) + ".b"
		if name := jobName(d, &ndm.Wipe{}); len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name))+len(validation.IsValidLabelValue(labelOf(d.Name))) > 0 {
			t.Fatalf("%s has the Job %s and the label %s", d.Name, name, labelOf(d.Name))
		}
	}
}
