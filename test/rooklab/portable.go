package rooklab

import (
	"fmt"
	"strconv"

	"bulkhead.dev/bulkhead/test/lab"
)

// PortableSpec says of a CephCluster that its OSDs are portable, for Patch.
const PortableSpec = "spec: {storage: {storageClassDeviceSets: [{name: set, portable: true}]}}"

// Claim names a portable OSD's PersistentVolumeClaim, which is also its CRUSH host.
func Claim(osd int) string { return "set-data-" + strconv.Itoa(osd) }

// MakePortable labels each OSD as Rook does a portable one, and waits for the new pods.
// They stay bound to their nodes, as with one node in each zone.
func (r Rook) MakePortable(t lab.TB) {
	t.Helper()
	osds := 2 * len(Hosts)
	for id := range osds {
		patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"labels":{"portable":"true","topology-location-host":%q}}}}}`, Claim(id))
		r.Lab.Kubectl(t, "-n", r.Namespace, "patch", "deployment", "rook-ceph-osd-"+strconv.Itoa(id), "-p", patch)
	}
	r.Lab.WaitPodsReady(t, r.Namespace, "portable=true", osds)
}
