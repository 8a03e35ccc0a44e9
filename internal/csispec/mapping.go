package csispec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// The objects that all Drivers share.
const (
	OperatorConfigName = "ceph-csi-operator-config"
	ImageSetName       = "rook-csi-operator-image-set-configmap"
)

const (
	kmsConfigName     = "rook-ceph-csi-kms-config"
	defaultKubeletDir = "/var/lib/kubelet"
	kernelClient      = "kernel"
	defaultReplicas   = 2
	noSnapshots       = "none"
)

// Enabled tells whether the keys ask for a driver.
func (s *Settings) Enabled(kind Kind) bool { return !s.Disabled && s.driver(kind).Enabled }

// DriverName is the name of a Driver in Rook's namespace.
func (s *Settings) DriverName(kind Kind, namespace string) string {
	return cmp.Or(s.NamePrefix, namespace) + kind.suffix()
}

// ImageSet returns the data of the image set. The operator has its own default for what is left out.
func (s *Settings) ImageSet() map[string]string {
	i := s.Images
	set := map[string]string{"plugin": i.Plugin, "provisioner": i.Provisioner, "attacher": i.Attacher,
		"resizer": i.Resizer, "snapshotter": i.Snapshotter, "registrar": i.Registrar, "addons": i.Addons}
	maps.DeleteFunc(set, func(_, image string) bool { return image == "" })
	return set
}

// Defaults returns the OperatorConfig's driverSpecDefaults.
func (s *Settings) Defaults(oneNode bool) Spec {
	spec := Spec{
		Log:              &Log{Verbosity: s.LogLevel},
		ImageSet:         &corev1.LocalObjectReference{Name: ImageSetName},
		ClusterName:      s.ClusterName,
		EnableMetadata:   new(s.Metadata),
		GRPCTimeout:      s.GRPCTimeout,
		GenerateOMapInfo: new(s.OMapGenerator),
		FSGroupPolicy:    storagev1.FileFSGroupPolicy,
		LeaderElection:   &LeaderElection{s.LeaseDuration, s.RenewDeadline, s.RetryPeriod},
		DeployCSIAddons:  new(s.Addons),
		CephFSClientType: "autodetect",
		NodePlugin: NodePlugin{
			Pod:                    Pod{ImagePullPolicy: s.PullPolicy}.placed(s.Plugin),
			KubeletDirPath:         s.KubeletDir,
			EnableSELinuxHostMount: new(s.SELinuxHostMount),
		},
		ControllerPlugin: ControllerPlugin{
			Pod:         Pod{ImagePullPolicy: s.PullPolicy}.placed(s.Provisioner),
			HostNetwork: new(s.HostNetwork),
			Replicas:    cmp.Or(s.Replicas, defaultReplicas),
		},
	}
	if oneNode && s.Replicas == 0 {
		spec.ControllerPlugin.Replicas = 1
	}
	if s.KernelClient {
		spec.CephFSClientType = kernelClient
	}
	if s.Encryption {
		spec.Encryption = &Encryption{corev1.LocalObjectReference{Name: kmsConfigName}}
	}
	if len(s.DomainLabels) > 0 && (s.Topology == nil || *s.Topology) {
		spec.NodePlugin.Topology = &Topology{s.DomainLabels}
	}
	return spec
}

// Driver returns a Driver's spec, given the one that it has now.
//
// It repeats the defaults, for three reasons: the operator does not hand
// hostNetwork and topology down, a Driver that Rook wrote has fields that would
// beat them, and the OperatorConfig may not be ours.
func (s *Settings) Driver(kind Kind, oneNode bool, current Spec) Spec {
	own := s.driver(kind)
	spec := s.Defaults(oneNode)
	spec.AttachRequired = new(own.AttachRequired)
	spec.FSGroupPolicy = own.FSGroupPolicy
	spec.SnapshotPolicy = snapshotPolicy(own.Snapshotter, current.SnapshotPolicy)
	if kind == CephFS {
		spec.KernelMountOptions = mountOptions(s.KernelMountOptions)
	}

	node, controller := &spec.NodePlugin, &spec.ControllerPlugin
	node.Pod, controller.Pod = node.placed(own.Plugin), controller.placed(own.Provisioner)
	node.Labels, controller.Labels = own.PodLabels, own.PodLabels
	node.Resources, controller.Resources = own.PluginResources, own.ProvisionerResources
	node.Volumes = pairVolumes(own.Volumes, own.Mounts)
	node.UpdateStrategy = &appsv1.DaemonSetUpdateStrategy{Type: own.UpdateStrategy}
	if own.UpdateStrategy == appsv1.RollingUpdateDaemonSetStrategyType && own.MaxUnavailable != nil {
		node.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: own.MaxUnavailable}
	}
	return spec
}

// placed returns the pod with what p sets in place of its own.
func (pod Pod) placed(p Placement) Pod {
	pod.PriorityClassName = cmp.Or(p.PriorityClass, pod.PriorityClassName)
	if p.Affinity != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: p.Affinity}
	}
	if p.Tolerations != nil {
		pod.Tolerations = p.Tolerations
	}
	return pod
}

// snapshotPolicy keeps group snapshots on where someone chose them: they use the same sidecar.
func snapshotPolicy(enabled bool, current string) string {
	switch {
	case !enabled:
		return noSnapshots
	case current == "volumeGroupSnapshot":
		return current
	}
	return "volumeSnapshot"
}

// mountOptions packs all options into one entry. The operator joins the map's
// entries in random order, and each new order would restart the node plugins.
func mountOptions(options []string) map[string]string {
	if len(options) == 0 {
		return nil
	}
	head, rest, _ := strings.Cut(strings.Join(options, ","), "=")
	return map[string]string{head: rest}
}

func pairVolumes(volumes []corev1.Volume, mounts []corev1.VolumeMount) []Volume {
	var pairs []Volume
	for _, volume := range volumes {
		pairs = append(pairs, Volume{Volume: &volume})
	}
	for _, mount := range mounts {
		i := slices.IndexFunc(pairs, func(p Volume) bool { return p.Mount == nil && p.Volume.Name == mount.Name })
		if i < 0 {
			pairs = append(pairs, Volume{Mount: &mount})
		} else {
			pairs[i].Mount = &mount
		}
	}
	return pairs
}
