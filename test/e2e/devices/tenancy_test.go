package devices_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

// sameDisk is what several devices say of one disk.
const sameDisk = `spec: {path: /dev/sdb, details: {serial: S1}, devlinks: [{kind: by-id, links: [/dev/disk/by-id/wwn-1]}, {kind: by-path, links: [/dev/disk/by-path/pci-1]}]}`

// lose deletes a device past its finalizer.
func (r *rig) lose(device string) {
	r.t.Helper()
	r.remove(ndm.Devices, device)
	if r.devices()[device] != nil {
		r.edit(ndm.Devices, device, `metadata: {finalizers: null}`)
	}
}

func (r *rig) awaitTenancies(count int) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprint(count, " tenancies"), func() error {
		ledger, err := cluster.Core.CoreV1().ConfigMaps(lab.SystemNamespace).Get(r.t.Context(), disks.NewLedger("", r.name).Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return expect(len(ledger.Data) == count, ledger.Data)
	})
}

// runAdvice runs the kubectl command that a device gives.
func (r *rig) runAdvice(device string) {
	r.t.Helper()
	advice := regexp.MustCompile(`kubectl (.*)$`).FindStringSubmatch(r.devices()[device].Waiting)
	if advice == nil {
		r.t.Fatalf("%s says %q", device, r.devices()[device].Waiting)
	}
	cluster.Kubectl(r.t, strings.Fields(strings.ReplaceAll(advice[1], "'", ""))...)
}

func TestADiskWhoseDeviceWasLostIsNotHandedOnUnwiped(t *testing.T) {
	t.Parallel()
	for name, remedy := range map[string]func(*rig, *gate){
		"wiped":  func(r *rig, g *gate) { r.edit(ndm.Devices, "again", released); g.await(1); g.pass() },
		"waived": func(r *rig, _ *gate) { r.runAdvice("again") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			g := r.gate(lab.PodHooks{})
			r.addDevice("disk", sameDisk)
			r.addClaim("first")
			controller := r.run()
			r.awaitBound("first", "disk")
			controller.Kill()
			r.lose("disk")
			r.remove(ndm.Claims, "first")
			r.addDevice("again", sameDisk, `spec: {path: /dev/sdc}`)
			r.addClaim("second")

			r.run()
			r.awaitEvent("second", "SelectionFailed", "1 on a disk that may hold another tenant's data")
			r.awaitEvent("again", "Warning", "the data of an earlier tenant, whose device disk went")
			r.must(r.isIn("again", ndm.Unclaimed)())
			remedy(r, g)
			r.awaitBound("second", "again")
			r.awaitTenancies(1)
		})
	}
}

func TestAWaiverFreesTheDeviceWithAWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("disk", released)
	r.addClaim("next")
	r.run()
	g.await(1)
	r.edit(ndm.Devices, "disk", unclaimed)
	r.awaitEvent("disk", "Warning WipeWaived")
	r.awaitBound("next", "disk")
}

// Two controllers run at once, and each disk has four devices.
func TestClaimsRaceForDisksThatHaveSeveralDevices(t *testing.T) {
	t.Parallel()
	const count = 5
	r := newRig(t)
	for i := range 4 * count {
		r.addDevice(fmt.Sprint("disk", i%count, "-", i), fmt.Sprintf(`spec: {devlinks: [{kind: by-id, links: [/dev/disk/by-id/wwn-%d]}]}`, i%count))
		r.addClaim(fmt.Sprint("claim-", i), fmt.Sprintf(`spec: {blockDeviceName: disk%d-%d}`, i%count, i))
	}
	for range 2 {
		r.run("--workers=16", "--kube-api-qps=500")
	}
	lab.Eventually(t, "every claim's answer", func() error {
		var bound []string
		pending := 0
		for _, c := range r.claims() {
			if c.Phase == ndm.Bound {
				disk, _, _ := strings.Cut(c.DeviceName, "-")
				if slices.Contains(bound, disk) {
					t.Fatalf("%s has two tenants", disk)
				}
				bound = append(bound, disk)
			} else if c.Phase == ndm.Pending && c.Binding == "" {
				pending++
			}
		}
		return expect(len(bound) == count && pending == 3*count, bound)
	})
}

func TestAReleasedDiskWithNoProofWaitsForALink(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("disk", released, `spec: {path: /dev/sdb}`)
	r.addDevice("other", `spec: {path: /dev/sdc}`)
	r.run()
	r.awaitEvent("disk", "Warning BlockDeviceCleanUp", "tells its disk from that of the device other", "Add a by-path or by-id link")
	r.awaitJobs(0)
	r.edit(ndm.Devices, "disk", sameDisk)
	g.await(1)
}

func TestADiskWithPartitionsIsNotBlank(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk", sameDisk, `spec: {partitioned: "No"}`)
	r.addDevice("partition", `spec: {path: /dev/sdb1, capacity: {storage: 4096}, details: {deviceType: partition, serial: S1}, filesystem: {fsType: xfs}}`)
	r.addClaim("claim")
	r.run()
	r.awaitEvent("claim", "0/2 devices fit", "1 holding partitions")
	r.edit(ndm.Devices, "partition", `status: {state: Inactive}`)
	r.awaitBound("claim", "disk")
}

// The claim is as LocalPV's provisioner makes it for a file system volume.
func TestAMountedDiskCanBeOfferedAsItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk", `spec: {filesystem: {fsType: xfs, mountPoint: /mnt/disk}}`)
	r.addClaim("claim", `metadata: {finalizers: [local.openebs.io/finalizer]}`, `spec: {selector: {matchLabels: {kubernetes.io/hostname: `+r.name+`}}}`)
	r.run()
	r.awaitEvent("claim", "annotate it bulkhead.dev/offer-as-is=true")
	r.edit(ndm.Devices, "disk", `metadata: {annotations: {bulkhead.dev/offer-as-is: " True"}}`)
	r.awaitBound("claim", "disk")
}

func TestWhatTheReleaseLeftInTheMiddleOfAWipeGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("wiping", sameDisk, released)
	r.addDevice("bound")
	r.addClaim("old")
	release := cluster.RunReleased(t, []string{"WATCH_NAMESPACE=" + r.name}, deviceFlags...)
	r.awaitBound("old", "bound")
	g.await(1)
	release.Kill()

	r.run()
	r.awaitTenancies(2)
	g.pass()
	r.awaitState("wiping", ndm.Unclaimed)
	r.must(g.begun(1)())

	r.lose("bound")
	r.remove(ndm.Claims, "old")
	r.awaitGone("old")
	r.addDevice("bound")
	r.addClaim("new", `spec: {blockDeviceName: bound}`)
	r.awaitEvent("new", "The device bound is on a disk that may hold another tenant's data")
	if events := strings.Join(r.events("wiping"), "\n"); strings.Contains(events, "Warning") {
		t.Errorf("the upgrade warned:\n%s", events)
	}
}
