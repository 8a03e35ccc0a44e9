package csispec

import (
	"fmt"
	"slices"
	"testing"
)

func inputs(kind Kind, given data) Inputs {
	s := resolve(given).Values
	return Inputs{Driver: s.Driver(kind, false, Spec{}), Defaults: s.Defaults(false), NodeImages: fmt.Sprint(NodeImages(s.ImageSet()))}
}

const livenessLimit = "[{name: liveness-prometheus, resource: {limits: {cpu: 1}}}]"

func TestWhichKeysChangeNodePlugins(t *testing.T) {
	for _, tc := range []struct {
		key, value string
		want       []Kind
	}{
		{"CSI_LOG_LEVEL", "1", Kinds},
		{"ROOK_CSI_CEPH_IMAGE", "a:1", Kinds},
		{"ROOK_CSI_REGISTRAR_IMAGE", "a:1", Kinds},
		{"ROOK_CSI_IMAGE_PULL_POLICY", "Always", Kinds},
		{"ROOK_CSI_KUBELET_DIR_PATH", "/k", Kinds},
		{"CSI_ENABLE_ENCRYPTION", "true", Kinds},
		{"CSI_ENABLE_CSIADDONS", "true", Kinds},
		{"CSI_PLUGIN_ENABLE_SELINUX_HOST_MOUNT", "true", Kinds},
		{"CSI_PLUGIN_PRIORITY_CLASSNAME", "a", Kinds},
		{"CSI_PLUGIN_TOLERATIONS", "[{key: a}]", Kinds},
		{"CSI_NFS_PLUGIN_NODE_AFFINITY", "a", []Kind{NFS}},
		{"ROOK_CSI_NFS_POD_LABELS", "a=b", []Kind{NFS}},
		{"CSI_TOPOLOGY_DOMAIN_LABELS", "zone", []Kind{RBD}},
		{"CSI_RBD_PLUGIN_VOLUME", "[{name: a, emptyDir: {}}]", []Kind{RBD}},
		{"CSI_RBD_PLUGIN_RESOURCE", "[{name: plugin, resource: {limits: {cpu: 1}}}]", []Kind{RBD}},
		{"CSI_FORCE_CEPHFS_KERNEL_CLIENT", "false", []Kind{CephFS}},
		{"CSI_CEPHFS_KERNEL_MOUNT_OPTIONS", "noatime", []Kind{CephFS}},
		{"CSI_RBD_PLUGIN_RESOURCE", livenessLimit, nil},
		{"CSI_RBD_PLUGIN_UPDATE_STRATEGY", "OnDelete", nil},
		{"CSI_PLUGIN_TOLERATIONS", "[]", nil},
		{"CSI_PROVISIONER_TOLERATIONS", "[{key: a}]", nil},
		{"ROOK_CSIADDONS_IMAGE", "a:1", nil},
		{"CSI_CLUSTER_NAME", "a", nil},
	} {
		var got []Kind
		for _, kind := range Kinds {
			if ChangesNodePlugins(kind, inputs(kind, nil), inputs(kind, data{tc.key: tc.value})) {
				got = append(got, kind)
			}
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s=%s changes %v, want %v", tc.key, tc.value, got, tc.want)
		}
	}
}

func TestSidecarThatWasAddedByHandCounts(t *testing.T) {
	before, after := inputs(RBD, nil), inputs(RBD, data{"CSI_RBD_PLUGIN_RESOURCE": livenessLimit})
	before.Defaults.Liveness, after.Defaults.Liveness = &struct{}{}, &struct{}{}
	if !ChangesNodePlugins(RBD, before, after) {
		t.Error("its resources do not count as a change")
	}
}

func TestGroupSnapshotsStayOnUntilTheSnapshotterIsOff(t *testing.T) {
	for value, want := range (data{"true": "volumeGroupSnapshot", "false": "none"}) {
		s := resolve(data{"CSI_ENABLE_RBD_SNAPSHOTTER": value}).Values
		if got := s.Driver(RBD, false, Spec{SnapshotPolicy: "volumeGroupSnapshot"}).SnapshotPolicy; got != want {
			t.Errorf("with the snapshotter %s the policy is %s, want %s", value, got, want)
		}
	}
}
