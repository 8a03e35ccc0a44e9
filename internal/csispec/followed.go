package csispec

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Followed are the keys that reach one object, with their value or else their
// default. What any other key maps to is left as it is found.
type Followed struct {
	All  bool
	Keys []string // in order
}

// Has tells whether the object follows a key.
func (f Followed) Has(key string) bool { return f.All || slices.Contains(f.Keys, key) }

// Follow adds the keys that are set to those that an object has followed so far.
// None ever leaves, which is what makes a removed key revert.
func (s *Settings) Follow(f Followed, given []string, oneNode bool, live Spec) Followed {
	if f.All {
		return f
	}
	// Rook shipped this key with its default, and ignored it on one node.
	if oneNode && s.Replicas == defaultReplicas && live.ControllerPlugin.Replicas == 1 {
		given = slices.DeleteFunc(slices.Clone(given), func(key string) bool { return key == replicasKey })
	}
	all := slices.Concat(f.Keys, given)
	slices.Sort(all)
	return Followed{Keys: slices.Compact(all)}
}

// Narrow takes from a whole spec what the followed keys do not ask for, and
// notes each key that a live value leaves without effect. For the
// OperatorConfig, kind is empty and live.Driver is its own content.
func (f Followed) Narrow(spec Spec, kind Kind, live Inputs) (_ Spec, notes []string) {
	if f.All {
		return spec, nil
	}
	// The other fields have no default, and so are empty while their key is unset.
	node, controller := &spec.NodePlugin, &spec.ControllerPlugin
	keepIf(f.Has(logLevelKey), &spec.Log)
	keepIf(f.Has(metadataKey), &spec.EnableMetadata)
	keepIf(f.Has(grpcTimeoutKey), &spec.GRPCTimeout)
	keepIf(f.Has(omapKey), &spec.GenerateOMapInfo)
	keepIf(f.Has(addonsKey), &spec.DeployCSIAddons)
	keepIf(f.Has(kernelClientKey), &spec.CephFSClientType)
	keepIf(f.Has(fsGroupKey(kind)), &spec.FSGroupPolicy)
	keepIf(f.Has(attachKey(kind)), &spec.AttachRequired)
	keepIf(f.Has(snapshotterKey(kind)), &spec.SnapshotPolicy)
	keepIf(f.Has(kubeletDirKey), &node.KubeletDirPath)
	keepIf(f.Has(seLinuxKey), &node.EnableSELinuxHostMount)
	keepIf(f.Has(pullPolicyKey), &node.ImagePullPolicy)
	keepIf(f.Has(pullPolicyKey), &controller.ImagePullPolicy)
	keepIf(f.Has(hostNetworkKey), &controller.HostNetwork)
	keepIf(f.Has(replicasKey), &controller.Replicas)

	keepLiveForms(&spec, live)
	node.Volumes = f.volumes(node.Volumes, kind, live)
	notes = slices.Concat(f.narrowImageSet(&spec, live), f.narrowLeaderElection(&spec, live), f.narrowStrategy(node, kind, live))
	return spec, notes
}

func keepIf[T any](keep bool, field *T) {
	if !keep {
		var zero T
		*field = zero
	}
}

// keepLiveForms prefers a live value that already gives what its key asks for.
func keepLiveForms(spec *Spec, live Inputs) {
	own, shared := live.Driver, live.Defaults
	if dir := cmp.Or(own.NodePlugin.KubeletDirPath, shared.NodePlugin.KubeletDirPath); path.Clean(dir) == spec.NodePlugin.KubeletDirPath {
		spec.NodePlugin.KubeletDirPath = dir
	}
	if spec.Encryption != nil {
		spec.Encryption = cmp.Or(own.Encryption, shared.Encryption, spec.Encryption)
	}
	if spec.SnapshotPolicy != "" {
		spec.SnapshotPolicy = snapshotPolicy(spec.SnapshotPolicy != noSnapshots, cmp.Or(own.SnapshotPolicy, shared.SnapshotPolicy))
	}
}

// narrowImageSet names our image set only for an image key, and never in place of another.
func (f Followed) narrowImageSet(spec *Spec, live Inputs) (notes []string) {
	asked := slices.ContainsFunc(imageKeys(), func(k key) bool { return f.Has(k.Name) })
	current := live.Driver.ImageSet
	other := current != nil && current.Name != "" && current.Name != ImageSetName
	keepIf(asked && !other, &spec.ImageSet)
	if asked && other {
		return []string{fmt.Sprintf("its image set %s beats the image keys; to use them, set imageSet.name to %s", current.Name, ImageSetName)}
	}
	return nil
}

// narrowLeaderElection writes all three times or none, as the operator needs.
func (f Followed) narrowLeaderElection(spec *Spec, live Inputs) (notes []string) {
	keepIf(f.Has(leaseDurationKey) || f.Has(renewDeadlineKey) || f.Has(retryPeriodKey), &spec.LeaderElection)
	current := cmp.Or(live.Driver.LeaderElection, live.Defaults.LeaderElection)
	if spec.LeaderElection == nil || current == nil {
		return nil
	}
	times := *current
	if f.Has(leaseDurationKey) {
		times.LeaseDuration = spec.LeaderElection.LeaseDuration
	}
	if f.Has(renewDeadlineKey) {
		times.RenewDeadline = spec.LeaderElection.RenewDeadline
	}
	if f.Has(retryPeriodKey) {
		times.RetryPeriod = spec.LeaderElection.RetryPeriod
	}
	if err := times.check(); err != nil {
		spec.LeaderElection = current
		return []string{fmt.Sprintf("CSI_LEADER_ELECTION_* does not fit its leaderElection, which stays: %v; set all three keys", err)}
	}
	spec.LeaderElection = &times
	return nil
}

// narrowStrategy keeps a limit on rolling updates from bringing their type with it.
func (f Followed) narrowStrategy(node *NodePlugin, kind Kind, live Inputs) (notes []string) {
	switch {
	case node.UpdateStrategy == nil || f.Has(strategyKey(kind)):
	case node.UpdateStrategy.RollingUpdate == nil:
		node.UpdateStrategy = nil
	case live.OnDelete():
		node.UpdateStrategy = nil
		return []string{fmt.Sprintf("%s has no effect on its strategy OnDelete; set %s to change that",
			maxUnavailableKey(kind), strategyKey(kind))}
	default:
		node.UpdateStrategy.Type = ""
	}
	return nil
}

// volumes fills in the half of the list whose key is not followed. Rook lists
// volumes and mounts apart: pairing them could reorder a pod's mounts, and so restart it.
func (f Followed) volumes(want []Volume, kind Kind, live Inputs) []Volume {
	if !f.Has(volumeKey(kind)) && !f.Has(mountKey(kind)) {
		return nil
	}
	current := live.nodeTemplate(kind).Volumes
	liveVolumes, liveMounts := splitVolumes(current)
	volumes, mounts := splitVolumes(want)
	if !f.Has(volumeKey(kind)) {
		volumes = liveVolumes
	}
	if !f.Has(mountKey(kind)) {
		mounts = slices.DeleteFunc(slices.Clone(liveMounts), func(m corev1.VolumeMount) bool { return !hasVolume(volumes, m) })
	}
	if equality.Semantic.DeepEqual(volumes, liveVolumes) && sameMounts(mounts, liveMounts) {
		return current
	}
	return pairVolumes(volumes, mounts)
}

func splitVolumes(list []Volume) (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	for _, entry := range list {
		if entry.Volume != nil && entry.Volume.Name != "" {
			volumes = append(volumes, *entry.Volume)
		}
		if entry.Mount != nil && entry.Mount.Name != "" {
			mounts = append(mounts, *entry.Mount)
		}
	}
	return volumes, mounts
}

// sameMounts ignores the order.
func sameMounts(a, b []corev1.VolumeMount) bool {
	byName := func(a, b corev1.VolumeMount) int { return cmp.Compare(a.Name, b.Name) }
	return equality.Semantic.DeepEqual(slices.SortedFunc(slices.Values(a), byName), slices.SortedFunc(slices.Values(b), byName))
}
