package claim

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

type (
	claim  = ndm.Claim
	device = ndm.Device
)

func freeDisk(name string, size int64) *device {
	d := &device{Node: "node", Type: "disk", Size: size, State: ndm.Active, ClaimState: ndm.Unclaimed}
	d.Name, d.UID, d.Labels = name, types.UID(name), map[string]string{"kubernetes.io/hostname": "host"}
	return d
}

type noUsers struct{}

func (noUsers) BoundTo(string, string) []*claim { return nil }
func (noUsers) Wiping(string, string) string    { return "" }

// outcome is the name of the chosen device, or the reason and the message.
func outcome(c *claim, devices ...*device) string {
	rules, refused := rulesFor(c, func(*device) *disks.Node { return disks.NewNode(&disks.Ledger{}, devices, noUsers{}) })
	var chosen *device
	if refused == nil {
		chosen, refused = choose(c, rules, devices)
	}
	if refused != nil {
		return string(refused.reason) + ": " + refused.message
	}
	return "took " + chosen.Name
}

func TestRules(t *testing.T) {
	const took = "took disk"
	selector := func(key string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator}}}
	}
	tag := selector(ndm.TagLabel, metav1.LabelSelectorOpExists)
	for name, c := range map[string]struct {
		edit func(*claim, *device)
		want string
	}{
		"exact fit":          {func(*claim, *device) {}, took},
		"a byte short":       {func(_ *claim, d *device) { d.Size-- }, "1 smaller than 1Ki"},
		"host":               {func(c *claim, _ *device) { c.Host = "host" }, took},
		"other host":         {func(c *claim, _ *device) { c.Host = "x" }, "1 on another host than x"},
		"other node":         {func(c *claim, _ *device) { c.Node = "x" }, "1 on another node than x"},
		"selector":           {func(c *claim, _ *device) { c.Selector = selector("ssd", "Exists") }, "1 outside spec.selector"},
		"bad selector":       {func(c *claim, _ *device) { c.Selector = selector("ssd", "Maybe") }, "spec.selector is invalid"},
		"released":           {func(_ *claim, d *device) { d.ClaimState = ndm.Released }, "not yet wiped"},
		"release withdrawn":  {func(_ *claim, d *device) { d.Wipe = &ndm.Wipe{} }, "not yet wiped"},
		"unknown":            {func(_ *claim, d *device) { d.State = ndm.Unknown }, "not Active"},
		"leftover claimRef":  {func(_ *claim, d *device) { d.ClaimUID = "x" }, "left with a claimRef"},
		"deleting":           {func(_ *claim, d *device) { d.DeletionTimestamp = &metav1.Time{} }, "being deleted"},
		"legacy":             {func(_ *claim, d *device) { d.Legacy = true }, "legacy"},
		"tagged":             {func(_ *claim, d *device) { d.Labels[ndm.TagLabel] = "db" }, "reserved"},
		"tag asked for":      {func(c *claim, d *device) { c.Selector, d.Labels[ndm.TagLabel] = tag, "db" }, took},
		"blank tag":          {func(c *claim, d *device) { c.Selector, d.Labels[ndm.TagLabel] = tag, "" }, "reserved"},
		"sparse":             {func(_ *claim, d *device) { d.Type = ndm.Sparse }, "1 sparse"},
		"partition":          {func(_ *claim, d *device) { d.Type = "partition" }, took},
		"type as typed":      {func(c *claim, _ *device) { c.Type = " Disk" }, took},
		"other type":         {func(c *claim, _ *device) { c.Type = "lvm" }, "not of the type lvm"},
		"someone's data":     {func(_ *claim, d *device) { d.FSType = "xfs" }, "holding a file system"},
		"offered as it is":   {func(_ *claim, d *device) { d.FSType, d.MountPoint, d.AsIs = "xfs", "/mnt", true }, took},
		"but not as Block":   {func(c *claim, d *device) { c.VolumeMode, d.FSType, d.AsIs = "Block", "xfs", true }, "holding a file system"},
		"no host":            {func(_ *claim, d *device) { d.Labels = nil }, "without the label kubernetes.io/hostname"},
		"partitioned":        {func(_ *claim, d *device) { d.Partitioned = true }, "holding partitions"},
		"Block, but mounted": {func(c *claim, d *device) { c.VolumeMode, d.MountPoint = "Block", "/mnt" }, "holding a file system"},
		"FileSystem":         {func(c *claim, d *device) { c.VolumeMode, d.FSType, d.MountPoint = "Filesystem ", "xfs", "/mnt" }, took},
		"not mounted":        {func(c *claim, d *device) { c.VolumeMode, d.FSType = "FileSystem", "xfs" }, "without a mounted"},
		"other format": {func(c *claim, d *device) {
			c.VolumeMode, c.Format, d.FSType, d.MountPoint = "FileSystem", "ext4", "xfs", "/mnt"
		}, "not formatted as ext4"},
		"unknown mode":    {func(c *claim, _ *device) { c.VolumeMode = "raw" }, `must be Block or FileSystem, not "raw"`},
		"by name":         {func(c *claim, d *device) { c.DeviceName, c.Storage, d.Type, d.FSType = "disk", "", ndm.Sparse, "xfs" }, took},
		"by name, tagged": {func(c *claim, d *device) { c.DeviceName, d.Labels[ndm.TagLabel] = "disk", "db" }, "The device disk is reserved"},
		"by a wrong name": {func(c *claim, _ *device) { c.DeviceName = "x" }, `no BlockDevice "x"`},
	} {
		request, disk := &claim{Storage: "1Ki"}, freeDisk("disk", 1024)
		c.edit(request, disk)
		if got := outcome(request, disk); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSmallestFitThenName(t *testing.T) {
	if got := outcome(&claim{Storage: "2"}, freeDisk("a", 9), freeDisk("c", 3), freeDisk("b", 3), freeDisk("d", 1)); got != "took b" {
		t.Error(got)
	}
}

func TestADiskIsJudgedByItsPartitionsDevices(t *testing.T) {
	disk, partition := freeDisk("disk", 9), freeDisk("partition", 1)
	disk.Path, partition.Path = "/dev/nvme0n1", "/dev/nvme0n1p1"
	for state, want := range map[ndm.State]string{ndm.Active: "1 holding partitions", ndm.Unknown: "1 holding partitions", ndm.Inactive: "took disk"} {
		partition.State = state
		if got := outcome(&claim{Storage: "2"}, disk, partition); !strings.Contains(got, want) {
			t.Errorf("with a partition that is %s: got %q, want %q", state, got, want)
		}
	}
}

func TestInvalidCapacity(t *testing.T) {
	for _, storage := range []string{"", "0", "-1Gi", "10GB", "1e1.5", "9Ei", "1e30", "1e999999999", strings.Repeat("9", 1<<20)} {
		if got := outcome(&claim{Storage: storage}, freeDisk("disk", 1024)); !strings.HasPrefix(got, string(reasonInvalidCapacity)) {
			t.Errorf("%.20q: %s", storage, got)
		}
	}
}
