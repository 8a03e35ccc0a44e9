package csispec

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/internal/keys"
)

type key = keys.Key[Settings]

// Table declares the CSI keys of the ConfigMap rook-ceph-operator-config.
var Table = keys.Table[Settings]{
	Keys: slices.Concat(generalKeys(), leaderElectionKeys(), podKeys(), imageKeys(),
		driverKeys(RBD), driverKeys(CephFS), driverKeys(NFS)),
	Rules:       []keys.Rule[Settings]{leaderElectionRule(), mountRule(RBD), mountRule(CephFS), mountRule(NFS)},
	Idle:        idleKeys,
	Unsupported: unsupported,
	Ours:        func(name string) bool { return strings.Contains(strings.ToUpper(name), "CSI") },
}

const (
	noLiveness  = "the liveness sidecar is set up by hand, in spec.liveness of each Driver"
	fixedPorts  = "ceph-csi-operator fixes the csi-addons ports"
	sidecarFlag = "pass the sidecars their own flag in spec.controllerPlugin.containerExtraArgs of the Driver"
)

var unsupported = map[string]string{
	"ROOK_USE_CSI_OPERATOR": "the driver is always run by ceph-csi-operator",
	"CSI_SIDECAR_LOG_LEVEL": "CSI_LOG_LEVEL applies to the sidecars too",
	"CSI_ENABLE_VOLUME_GROUP_SNAPSHOT": "install the group snapshot CRDs, " +
		"then set spec.snapshotPolicy of the Driver to volumeGroupSnapshot",
	"CSI_ENABLE_LIVENESS":                           noLiveness,
	"CSI_RBD_LIVENESS_METRICS_PORT":                 noLiveness,
	"CSI_CEPHFS_LIVENESS_METRICS_PORT":              noLiveness,
	"CSIADDONS_PORT":                                fixedPorts,
	"CSIADDONS_RBD_PROVISIONER_PORT":                fixedPorts,
	"CSIADDONS_CEPHFS_PROVISIONER_PORT":             fixedPorts,
	"CSI_ENABLE_CROSS_NAMESPACE_VOLUME_DATA_SOURCE": sidecarFlag,
	"CSI_KUBE_API_BURST":                            sidecarFlag,
	"CSI_KUBE_API_QPS":                              sidecarFlag,
}

func generalKeys() []key {
	return []key{
		keys.New("ROOK_CSI_DISABLE_DRIVER", "false", keys.Bool(), func(s *Settings) *bool { return &s.Disabled },
			"Switches every Driver off."),
		keys.New(PrefixKey, "", keys.Text("a DNS name of up to 32 characters", validPrefix), func(s *Settings) *string { return &s.NamePrefix },
			"Starts the Drivers' names, in place of Rook's namespace."),
		keys.New("CSI_CLUSTER_NAME", "", keys.Text("one line of text", oneLine), func(s *Settings) *string { return &s.ClusterName },
			"`clusterName`"),
		keys.New(logLevelKey, "0", keys.Int(0, 5), func(s *Settings) *int { return &s.LogLevel },
			"`log.verbosity`"),
		keys.New(grpcTimeoutKey, "150", keys.Int(120, 86400), func(s *Settings) *int { return &s.GRPCTimeout },
			"`grpcTimeout`"),
		keys.New(metadataKey, "true", keys.Bool(), func(s *Settings) *bool { return &s.Metadata },
			"`enableMetadata`, which ceph-csi-operator v1.0.4 ignores"),
		keys.New(omapKey, "false", keys.Bool(), func(s *Settings) *bool { return &s.OMapGenerator },
			"`generateOMapInfo`"),
		keys.New(addonsKey, "false", keys.Bool(), func(s *Settings) *bool { return &s.Addons },
			"`deployCsiAddons`"),
		keys.New("CSI_ENABLE_ENCRYPTION", "false", keys.Bool(), func(s *Settings) *bool { return &s.Encryption },
			"`encryption.configMapName.name: "+kmsConfigName+"`"),
		keys.New(kernelClientKey, "true", keys.Bool(), func(s *Settings) *bool { return &s.KernelClient },
			"`cephFsClientType`: `kernel`, else `autodetect`"),
		keys.New("CSI_CEPHFS_KERNEL_MOUNT_OPTIONS", "", keys.List("mount options", validMountOption),
			func(s *Settings) *[]string { return &s.KernelMountOptions },
			"`kernelMountOptions` of the CephFS Driver"),
	}
}

func leaderElectionKeys() []key {
	return []key{
		keys.New(leaseDurationKey, "137s", seconds(), func(s *Settings) *int { return &s.LeaseDuration }, "`leaderElection.leaseDuration`"),
		keys.New(renewDeadlineKey, "107s", seconds(), func(s *Settings) *int { return &s.RenewDeadline }, "`leaderElection.renewDeadline`"),
		keys.New(retryPeriodKey, "26s", seconds(), func(s *Settings) *int { return &s.RetryPeriod }, "`leaderElection.retryPeriod`"),
	}
}

func podKeys() []key {
	priorityClass := keys.Text("the name of a PriorityClass", validation.IsDNS1123Subdomain)
	return slices.Concat([]key{
		keys.New(hostNetworkKey, "true", keys.Bool(), func(s *Settings) *bool { return &s.HostNetwork },
			"`controllerPlugin.hostNetwork`"),
		keys.New(replicasKey, "", keys.Int(1, 100), func(s *Settings) *int { return &s.Replicas },
			"`controllerPlugin.replicas`. Unset is 2, or 1 in a cluster of one node."),
		keys.New(kubeletDirKey, defaultKubeletDir, absolutePath(), func(s *Settings) *string { return &s.KubeletDir },
			"`nodePlugin.kubeletDirPath`"),
		keys.New(seLinuxKey, "false", keys.Bool(), func(s *Settings) *bool { return &s.SELinuxHostMount },
			"`nodePlugin.enableSeLinuxHostMount`"),
		keys.New(topologyKey, "", keys.Optional(keys.Bool()), func(s *Settings) **bool { return &s.Topology },
			"`false` switches the next key off; `true` needs it."),
		keys.New(domainLabelsKey, "", keys.List("keys of node labels", validation.IsQualifiedName),
			func(s *Settings) *[]string { return &s.DomainLabels },
			"`nodePlugin.topology.domainLabels`"),
		keys.New("CSI_PLUGIN_PRIORITY_CLASSNAME", "", priorityClass, func(s *Settings) *string { return &s.Plugin.PriorityClass },
			"`nodePlugin.priorityClassName`"),
		keys.New("CSI_PROVISIONER_PRIORITY_CLASSNAME", "", priorityClass, func(s *Settings) *string { return &s.Provisioner.PriorityClass },
			"`controllerPlugin.priorityClassName`"),
	},
		placementKeys("CSI_PLUGIN", "nodePlugin", func(s *Settings) *Placement { return &s.Plugin }),
		placementKeys("CSI_PROVISIONER", "controllerPlugin", func(s *Settings) *Placement { return &s.Provisioner }))
}

func placementKeys(prefix, pod string, placement func(*Settings) *Placement) []key {
	return []key{
		keys.New(prefix+"_NODE_AFFINITY", "", nodeAffinity(), func(s *Settings) **corev1.NodeAffinity { return &placement(s).Affinity },
			"`"+pod+".affinity.nodeAffinity`"),
		keys.New(prefix+"_TOLERATIONS", "", tolerations(), func(s *Settings) *[]corev1.Toleration { return &placement(s).Tolerations },
			"`"+pod+".tolerations`"),
	}
}

func imageKeys() []key {
	image := func(name, entry string, field func(*Images) *string) key {
		return keys.New(name, "", pinnedImage(), func(s *Settings) *string { return field(&s.Images) }, "`"+entry+"` in the image set")
	}
	return []key{
		keys.New(pullPolicyKey, "IfNotPresent", keys.OneOf(corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever),
			func(s *Settings) *corev1.PullPolicy { return &s.PullPolicy }, "`imagePullPolicy` of both plugins"),
		image("ROOK_CSI_CEPH_IMAGE", "plugin", func(i *Images) *string { return &i.Plugin }),
		image("ROOK_CSI_PROVISIONER_IMAGE", "provisioner", func(i *Images) *string { return &i.Provisioner }),
		image("ROOK_CSI_ATTACHER_IMAGE", "attacher", func(i *Images) *string { return &i.Attacher }),
		image("ROOK_CSI_RESIZER_IMAGE", "resizer", func(i *Images) *string { return &i.Resizer }),
		image("ROOK_CSI_SNAPSHOTTER_IMAGE", "snapshotter", func(i *Images) *string { return &i.Snapshotter }),
		image("ROOK_CSI_REGISTRAR_IMAGE", "registrar", func(i *Images) *string { return &i.Registrar }),
		image("ROOK_CSIADDONS_IMAGE", "addons", func(i *Images) *string { return &i.Addons }),
	}
}

// word is how keys spell the kind.
func (k Kind) word() string { return strings.ToUpper(string(k)) }

func driverKeys(kind Kind) []key {
	word := kind.word()
	return slices.Concat([]key{
		keys.New(EnableKey(kind), strconv.FormatBool(kind != NFS), keys.Bool(),
			func(s *Settings) *bool { return &s.driver(kind).Enabled }, "Whether the Driver `<prefix>"+kind.suffix()+"` exists."),
		keys.New(attachKey(kind), "true", keys.Bool(),
			func(s *Settings) *bool { return &s.driver(kind).AttachRequired }, "`attachRequired`"),
		keys.New(snapshotterKey(kind), "true", keys.Bool(),
			func(s *Settings) *bool { return &s.driver(kind).Snapshotter }, "`snapshotPolicy`: `volumeSnapshot`, else `none`"),
		keys.New(fsGroupKey(kind), "File",
			keys.OneOf(storagev1.FileFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy, storagev1.NoneFSGroupPolicy),
			func(s *Settings) *storagev1.FSGroupPolicy { return &s.driver(kind).FSGroupPolicy }, "`fsGroupPolicy`"),
		keys.New(strategyKey(kind), "RollingUpdate", keys.OneOf(appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType),
			func(s *Settings) *appsv1.DaemonSetUpdateStrategyType { return &s.driver(kind).UpdateStrategy }, "`nodePlugin.updateStrategy.type`"),
		keys.New(maxUnavailableKey(kind), "", keys.Optional(countOrPercent()),
			func(s *Settings) **intstr.IntOrString { return &s.driver(kind).MaxUnavailable },
			"`nodePlugin.updateStrategy.rollingUpdate.maxUnavailable`. Unset is 1."),
		keys.New("ROOK_CSI_"+word+"_POD_LABELS", "", podLabels(),
			func(s *Settings) *map[string]string { return &s.driver(kind).PodLabels }, "`labels` of both plugins"),
		keys.New("CSI_"+word+"_PLUGIN_RESOURCE", "", resources(nodeContainers),
			func(s *Settings) *Resources { return &s.driver(kind).PluginResources }, "`nodePlugin.resources`"),
		keys.New("CSI_"+word+"_PROVISIONER_RESOURCE", "", resources(controllerContainers),
			func(s *Settings) *Resources { return &s.driver(kind).ProvisionerResources }, "`controllerPlugin.resources`"),
		keys.New(volumeKey(kind), "", volumes(),
			func(s *Settings) *[]corev1.Volume { return &s.driver(kind).Volumes }, "`nodePlugin.volumes[].volume`"),
		keys.New(mountKey(kind), "", mounts(),
			func(s *Settings) *[]corev1.VolumeMount { return &s.driver(kind).Mounts }, "`nodePlugin.volumes[].mount`"),
	},
		placementKeys("CSI_"+word+"_PLUGIN", "nodePlugin", func(s *Settings) *Placement { return &s.driver(kind).Plugin }),
		placementKeys("CSI_"+word+"_PROVISIONER", "controllerPlugin", func(s *Settings) *Placement { return &s.driver(kind).Provisioner }))
}
