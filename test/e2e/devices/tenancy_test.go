//go:build e2e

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
func (s *site) lose(device string) {
	s.T.Helper()
	s.Delete(ndm.Devices, device)
	if s.devices()[device] != nil {
		s.Patch(ndm.Devices, device, `metadata: {finalizers: null}`)
	}
}

func (s *site) awaitTenancies(count int) {
	s.T.Helper()
	lab.Eventually(s.T, fmt.Sprint(count, " tenancies"), func() error {
		ledger, err := cluster.Core.CoreV1().ConfigMaps(lab.SystemNamespace).Get(s.T.Context(), disks.NewLedger("", s.Namespace).Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return lab.Expect(len(ledger.Data) == count, ledger.Data)
	})
}

// runAdvice runs the kubectl command that a device gives.
func (s *site) runAdvice(device string) {
	s.T.Helper()
	advice := regexp.MustCompile(`kubectl (.*)$`).FindStringSubmatch(s.devices()[device].Waiting)
	if advice == nil {
		s.T.Fatalf("%s says %q", device, s.devices()[device].Waiting)
	}
	cluster.Kubectl(s.T, strings.Fields(strings.ReplaceAll(advice[1], "'", ""))...)
}

func TestADiskWhoseDeviceWasLostIsNotHandedOnUnwiped(t *testing.T) {
	t.Parallel()
	for name, remedy := range map[string]func(*site, *gate){
		"wiped":  func(s *site, g *gate) { s.Patch(ndm.Devices, "again", released); g.await(1); g.pass() },
		"waived": func(s *site, _ *gate) { s.runAdvice("again") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			g := s.gate(lab.PodHooks{})
			s.addDevice("disk", sameDisk)
			s.addClaim("first")
			controller := s.run()
			s.awaitBound("first", "disk")
			controller.Kill()
			s.lose("disk")
			s.Delete(ndm.Claims, "first")
			s.addDevice("again", sameDisk, `spec: {path: /dev/sdc}`)
			s.addClaim("second")

			s.run()
			s.Told("second", "SelectionFailed", "1 on a disk that may hold another tenant's data")
			s.Told("again", "Warning", "the data of an earlier tenant, whose device disk went")
			s.Must(s.isIn("again", ndm.Unclaimed)())
			remedy(s, g)
			s.awaitBound("second", "again")
			s.awaitTenancies(1)
		})
	}
}

func TestAWaiverFreesTheDeviceWithAWarning(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gate(lab.PodHooks{})
	s.addDevice("disk", released)
	s.addClaim("next")
	s.run()
	g.await(1)
	s.Patch(ndm.Devices, "disk", unclaimed)
	s.Told("disk", "Warning WipeWaived")
	s.awaitBound("next", "disk")
}

// Two controllers run at once, and each disk has four devices.
func TestClaimsRaceForDisksThatHaveSeveralDevices(t *testing.T) {
	t.Parallel()
	const count = 5
	s := newSite(t)
	for i := range 4 * count {
		s.addDevice(fmt.Sprint("disk", i%count, "-", i), fmt.Sprintf(`spec: {devlinks: [{kind: by-id, links: [/dev/disk/by-id/wwn-%d]}]}`, i%count))
		s.addClaim(fmt.Sprint("claim-", i), fmt.Sprintf(`spec: {blockDeviceName: disk%d-%d}`, i%count, i))
	}
	for range 2 {
		s.run("--workers=16", "--kube-api-qps=500")
	}
	lab.Eventually(t, "every claim's answer", func() error {
		var bound []string
		pending := 0
		for _, c := range s.claims() {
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
		return lab.Expect(len(bound) == count && pending == 3*count, bound)
	})
}

func TestAReleasedDiskWithNoProofWaitsForALink(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gate(lab.PodHooks{})
	s.addDevice("disk", released, `spec: {path: /dev/sdb}`)
	s.addDevice("other", `spec: {path: /dev/sdc}`)
	s.run()
	s.Told("disk", "Warning BlockDeviceCleanUp", "tells its disk from that of the device other", "Add a by-path or by-id link")
	s.awaitJobs(0)
	s.Patch(ndm.Devices, "disk", sameDisk)
	g.await(1)
}

func TestADiskWithPartitionsIsNotBlank(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addDevice("disk", sameDisk, `spec: {partitioned: "No"}`)
	s.addDevice("partition", `spec: {path: /dev/sdb1, capacity: {storage: 4096}, details: {deviceType: partition, serial: S1}, filesystem: {fsType: xfs}}`)
	s.addClaim("claim")
	s.run()
	s.Told("claim", "0/2 devices fit", "1 holding partitions")
	s.Patch(ndm.Devices, "partition", `status: {state: Inactive}`)
	s.awaitBound("claim", "disk")
}

// The claim is as LocalPV's provisioner makes it for a file system volume.
func TestAMountedDiskCanBeOfferedAsItIs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addDevice("disk", `spec: {filesystem: {fsType: xfs, mountPoint: /mnt/disk}}`)
	s.addClaim("claim", `metadata: {finalizers: [local.openebs.io/finalizer]}`, `spec: {selector: {matchLabels: {kubernetes.io/hostname: `+s.Namespace+`}}}`)
	s.run()
	s.Told("claim", "annotate it bulkhead.dev/offer-as-is=true")
	s.Patch(ndm.Devices, "disk", `metadata: {annotations: {bulkhead.dev/offer-as-is: " True"}}`)
	s.awaitBound("claim", "disk")
}

func TestWhatTheReleaseLeftInTheMiddleOfAWipeGoesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := s.gate(lab.PodHooks{})
	s.addDevice("wiping", sameDisk, released)
	s.addDevice("bound")
	s.addClaim("old")
	release := cluster.RunReleased(t, []string{"WATCH_NAMESPACE=" + s.Namespace}, deviceFlags...)
	s.awaitBound("old", "bound")
	g.await(1)
	release.Kill()

	s.run()
	s.awaitTenancies(2)
	g.pass()
	s.awaitState("wiping", ndm.Unclaimed)
	s.Must(g.begun(1)())

	s.lose("bound")
	s.Delete(ndm.Claims, "old")
	s.awaitGone("old")
	s.addDevice("bound")
	s.addClaim("new", `spec: {blockDeviceName: bound}`)
	s.Told("new", "The device bound is on a disk that may hold another tenant's data")
	s.NeverTold("wiping", "Warning")
}
