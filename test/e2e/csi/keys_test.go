//go:build e2e

package csi_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/internal/csispec"
	"bulkhead.dev/bulkhead/test/lab"
)

// effect is a key with a value that is not its default, and the field that it must set.
type effect struct{ key, value, object, path, want string }

const required = "{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [%s]}]}}"

func sharedEffects() []effect {
	var effects []effect
	// They go into the defaults, and into each Driver.
	for _, e := range []effect{
		{"CSI_CLUSTER_NAME", "prod 1", "", "clusterName", "prod 1"},
		{"CSI_LOG_LEVEL", " 4 ", "", "log.verbosity", "4"},
		{"CSI_GRPC_TIMEOUT_SECONDS", "300\n", "", "grpcTimeout", "300"},
		{"CSI_ENABLE_METADATA", "False", "", "enableMetadata", "false"},
		{"CSI_ENABLE_OMAP_GENERATOR", "True", "", "generateOMapInfo", "true"},
		{"CSI_ENABLE_CSIADDONS", "true", "", "deployCsiAddons", "true"},
		{"CSI_ENABLE_ENCRYPTION", "true", "", "encryption", "{configMapName: {name: rook-ceph-csi-kms-config}}"},
		{"CSI_FORCE_CEPHFS_KERNEL_CLIENT", "false", "", "cephFsClientType", "autodetect"},
		{"CSI_ENABLE_HOST_NETWORK", "false", "", "controllerPlugin.hostNetwork", "false"},
		{"CSI_PLUGIN_ENABLE_SELINUX_HOST_MOUNT", "true", "", "nodePlugin.enableSeLinuxHostMount", "true"},
		{"CSI_LEADER_ELECTION_LEASE_DURATION", "3m", "", "leaderElection.leaseDuration", "180"},
		{"CSI_LEADER_ELECTION_RENEW_DEADLINE", "100s", "", "leaderElection.renewDeadline", "100"},
		{"CSI_LEADER_ELECTION_RETRY_PERIOD", "20s", "", "leaderElection.retryPeriod", "20"},
		{"CSI_PROVISIONER_REPLICAS", "3", "", "controllerPlugin.replicas", "3"},
		{"ROOK_CSI_KUBELET_DIR_PATH", "/data/kubelet/", "", "nodePlugin.kubeletDirPath", "/data/kubelet"},
		{"CSI_TOPOLOGY_DOMAIN_LABELS", "a.io/zone, a.io/rack", "", "nodePlugin.topology.domainLabels", "[a.io/zone, a.io/rack]"},
		{"CSI_PLUGIN_PRIORITY_CLASSNAME", "high", "", "nodePlugin.priorityClassName", "high"},
		{"CSI_PROVISIONER_PRIORITY_CLASSNAME", "low", "", "controllerPlugin.priorityClassName", "low"},
		{"ROOK_CSI_IMAGE_PULL_POLICY", "always", "", "nodePlugin.imagePullPolicy", "Always"},
		{"ROOK_CSI_IMAGE_PULL_POLICY", "always", "", "controllerPlugin.imagePullPolicy", "Always"},
	} {
		for _, e.object = range []string{defaults, rbd, cephfs, nfs} {
			effects = append(effects, e)
		}
	}
	for word, entry := range (data{"CSI_CEPH": "plugin", "CSI_PROVISIONER": "provisioner", "CSI_ATTACHER": "attacher",
		"CSI_RESIZER": "resizer", "CSI_SNAPSHOTTER": "snapshotter", "CSI_REGISTRAR": "registrar", "CSIADDONS": "addons"}) {
		image := "mirror.example/" + entry + ":v1"
		effects = append(effects, effect{"ROOK_" + word + "_IMAGE", image, images, entry, image})
	}
	return slices.Concat(effects, placementEffects("CSI", defaults),
		[]effect{{"CSI_CEPHFS_KERNEL_MOUNT_OPTIONS", "ms_mode=secure, noatime", cephfs, "kernelMountOptions", "{ms_mode: 'secure,noatime'}"}})
}

func placementEffects(prefix, object string) (effects []effect) {
	for _, pod := range []struct{ word, field string }{{"PLUGIN", "nodePlugin"}, {"PROVISIONER", "controllerPlugin"}} {
		key := prefix + "_" + pod.word
		effects = append(effects,
			effect{key + "_TOLERATIONS", "- key: " + key + "\r\n  operator: Exists\r\n", object, pod.field + ".tolerations", "[{key: " + key + ", operator: Exists}]"},
			effect{key + "_NODE_AFFINITY", "role=a, b; " + key, object, pod.field + ".affinity.nodeAffinity",
				fmt.Sprintf(required, "{key: role, operator: In, values: [a, b]}, {key: "+key+", operator: Exists}")})
	}
	return effects
}

func driverEffects(kind string) []effect {
	word := strings.ToUpper(kind)
	csi := "CSI_" + word
	return append(placementEffects(csi, kind), []effect{
		{csi + "_ATTACH_REQUIRED", "false", kind, "attachRequired", "false"},
		{"CSI_ENABLE_" + word + "_SNAPSHOTTER", "false", kind, "snapshotPolicy", "none"},
		{csi + "_FSGROUPPOLICY", "none", kind, "fsGroupPolicy", "None"},
		{csi + "_PLUGIN_UPDATE_STRATEGY", "OnDelete", kind, "nodePlugin.updateStrategy", "{type: OnDelete}"},
		{csi + "_PLUGIN_UPDATE_STRATEGY_MAX_UNAVAILABLE", "20%", kind, "nodePlugin.updateStrategy", "{type: RollingUpdate, rollingUpdate: {maxUnavailable: 20%}}"},
		{"ROOK_" + csi + "_POD_LABELS", "a=b, c=d", kind, "nodePlugin.labels", "{a: b, c: d}"},
		{"ROOK_" + csi + "_POD_LABELS", "a=b, c=d", kind, "controllerPlugin.labels", "{a: b, c: d}"},
		{csi + "_PLUGIN_RESOURCE", "[{name: driver-registrar, resource: {limits: {memory: 1024Mi}}}, {name: csi-" + kind + "plugin, resource: {requests: {cpu: 1}}}]",
			kind, "nodePlugin.resources", "{registrar: {limits: {memory: 1Gi}}, plugin: {requests: {cpu: '1'}}}"},
		{csi + "_PROVISIONER_RESOURCE", "[{name: csi-omap-generator, resource: {requests: {cpu: 0.1}}}]",
			kind, "controllerPlugin.resources", "{omapGenerator: {requests: {cpu: 100m}}}"},
		{csi + "_PLUGIN_VOLUME", "[{name: nix, hostPath: {path: /nix}}]", kind, "nodePlugin.volumes", "[{volume: {name: nix, hostPath: {path: /nix}}}]"},
		{csi + "_PLUGIN_VOLUME_MOUNT", "[{name: lib-modules, mountPath: /m}]", kind, "nodePlugin.volumes", "[{mount: {name: lib-modules, mountPath: /m}}]"},
	}...)
}

// The keys that make no field of their own have the two tests below.
var switches = []string{"ROOK_CSI_ENABLE_RBD", "ROOK_CSI_ENABLE_CEPHFS", "ROOK_CSI_ENABLE_NFS",
	"ROOK_CSI_DISABLE_DRIVER", "CSI_DRIVER_NAME_PREFIX", "CSI_ENABLE_TOPOLOGY"}

func TestEveryKeySetsItsFieldAndReverts(t *testing.T) {
	t.Parallel()
	running(t, nil, "ROOK_CSI_ENABLE_NFS=true").triesEveryKey()
}

// Each round sets a few keys. Their fields must appear, and those of all other
// keys must not: so a key reaches no other's field, and reverts when it is removed.
func (s *site) triesEveryKey() {
	t := s.T
	const rounds = 9
	effects := slices.Concat(sharedEffects(), driverEffects(rbd), driverEffects(cephfs), driverEffects(nfs))
	roundOf := map[string]int{}
	for _, e := range effects {
		if _, seen := roundOf[e.key]; !seen {
			roundOf[e.key] = len(roundOf) % rounds
		}
	}
	for _, key := range csispec.Table.Keys {
		if _, tested := roundOf[key.Name]; !tested && !slices.Contains(switches, key.Name) {
			t.Errorf("%s has no test", key.Name)
		}
	}

	for round := range rounds + 1 { // the last sets nothing
		keys := data{}
		for _, e := range effects {
			if roundOf[e.key] == round {
				keys[e.key] = e.value
			}
		}
		s.set(keys)
		lab.Eventually(t, fmt.Sprint("the effects of ", slices.Sorted(maps.Keys(keys))), func() error {
			view := s.view(defaults, images, rbd, cephfs, nfs)
			for _, e := range effects {
				switch err := view.compare(e.object, e.path, e.want); {
				case roundOf[e.key] == round && err != nil:
					return fmt.Errorf("%s: %w", e.key, err)
				case roundOf[e.key] != round && err == nil:
					return fmt.Errorf("%s is unset, but %s of %s is %s", e.key, e.path, e.object, e.want)
				}
			}
			return nil
		})
	}
	s.NeverTold(lab.AnyObject, configName+":")
}

func TestKeysChooseTheDrivers(t *testing.T) {
	t.Parallel()
	s := running(t, nil)
	s.only(defaults, images, rbd, cephfs)
	s.set(data{"ROOK_CSI_ENABLE_RBD": "false", "ROOK_CSI_ENABLE_NFS": "true"})
	s.only(defaults, images, cephfs, nfs)
	s.set(data{"ROOK_CSI_ENABLE_CEPHFS": "false", "CSI_DRIVER_NAME_PREFIX": "other"})
	s.only(defaults, images, "other.rbd.csi.ceph.com")
	s.set(data{"ROOK_CSI_DISABLE_DRIVER": "true"})
	s.only()
}

func TestTopologySwitch(t *testing.T) {
	t.Parallel()
	s := running(t, data{"CSI_ENABLE_TOPOLOGY": "true", "CSI_TOPOLOGY_DOMAIN_LABELS": "zone"})
	s.has(rbd, "nodePlugin.topology", "{domainLabels: [zone]}")
	s.set(data{"CSI_ENABLE_TOPOLOGY": "false", "CSI_TOPOLOGY_DOMAIN_LABELS": "zone"})
	s.has(rbd, "nodePlugin.topology", absent)
	s.told(configName, "Warning IneffectiveSetting", "CSI_TOPOLOGY_DOMAIN_LABELS has no effect while CSI_ENABLE_TOPOLOGY is false")
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	s := running(t, nil)
	for path, want := range (data{
		"log": "{verbosity: 0}", "imageSet.name": images, "enableMetadata": "true", "generateOMapInfo": "false", "deployCsiAddons": "false",
		"cephFsClientType": "kernel", "encryption": absent, "fsGroupPolicy": "File", "grpcTimeout": "150",
		"controllerPlugin":                  "{hostNetwork: true, replicas: 2, imagePullPolicy: IfNotPresent}",
		"nodePlugin.kubeletDirPath":         "/var/lib/kubelet",
		"nodePlugin.enableSeLinuxHostMount": "false",
	}) {
		s.has(defaults, path, want)
		s.has(rbd, path, want)
	}
	s.has(rbd, "nodePlugin.updateStrategy", "{type: RollingUpdate}")
	s.has(images, "plugin", absent)
	s.NeverTold(lab.AnyObject, "Warning")
}

func TestADriversOwnPlacementBeatsTheShared(t *testing.T) {
	t.Parallel()
	s := running(t, data{
		"CSI_PLUGIN_TOLERATIONS": "[{key: all}]", "CSI_RBD_PLUGIN_TOLERATIONS": "[]",
		"CSI_PROVISIONER_NODE_AFFINITY": "all", "CSI_RBD_PROVISIONER_NODE_AFFINITY": fmt.Sprintf(required, "{key: own, operator: DoesNotExist}"),
	})
	s.has(cephfs, "nodePlugin.tolerations", "[{key: all}]")
	s.has(rbd, "nodePlugin.tolerations", "[]")
	s.has(cephfs, "controllerPlugin.affinity.nodeAffinity", fmt.Sprintf(required, "{key: all, operator: Exists}"))
	s.has(rbd, "controllerPlugin.affinity.nodeAffinity", fmt.Sprintf(required, "{key: own, operator: DoesNotExist}"))
}
