package csispec

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// Inputs are the three things that the operator makes one driver's pods from.
type Inputs struct {
	Driver, Defaults Spec
	// NodeImages stands for the node plugin's entries in the image set.
	NodeImages string
}

// NodeImages picks from an image set the images that node plugins run.
func NodeImages(set map[string]string) []string { return []string{set["plugin"], set["registrar"]} }

// OnDelete tells whether node plugins keep running when their template changes.
func (in Inputs) OnDelete() bool {
	strategy := cmp.Or(in.Driver.NodePlugin.UpdateStrategy, in.Defaults.NodePlugin.UpdateStrategy)
	return strategy != nil && strategy.Type == appsv1.OnDeleteDaemonSetStrategyType
}

// ChangesNodePlugins tells whether the pod template of a driver's node plugin differs between two inputs.
func ChangesNodePlugins(kind Kind, before, after Inputs) bool {
	return !equality.Semantic.DeepEqual(before.nodeTemplate(kind), after.nodeTemplate(kind))
}

// nodeTemplate holds what reaches the node plugin's pods, merged and defaulted as the operator does it.
type nodeTemplate struct {
	Pod
	Volumes                      []Volume
	Images                       string
	KubeletDir                   string
	Verbosity                    int
	Encryption                   *Encryption
	Addons, SELinux, ForceKernel bool
	MountOptions                 map[string]string
	Topology                     *Topology
}

func (in Inputs) nodeTemplate(kind Kind) nodeTemplate {
	own, shared := in.Driver, in.Defaults
	log := cmp.Or(own.Log, shared.Log, &Log{})
	t := nodeTemplate{
		Pod:        own.NodePlugin.inherit(shared.NodePlugin.Pod),
		Volumes:    own.NodePlugin.Volumes,
		Images:     in.NodeImages,
		KubeletDir: cmp.Or(own.NodePlugin.KubeletDirPath, shared.NodePlugin.KubeletDirPath, defaultKubeletDir),
		Verbosity:  log.Verbosity,
		Encryption: cmp.Or(own.Encryption, shared.Encryption),
		Addons:     ptr.Deref(cmp.Or(own.DeployCSIAddons, shared.DeployCSIAddons), false),
		SELinux:    ptr.Deref(cmp.Or(own.NodePlugin.EnableSELinuxHostMount, shared.NodePlugin.EnableSELinuxHostMount), false),
	}
	if t.Volumes == nil {
		t.Volumes = shared.NodePlugin.Volumes
	}
	runs := map[string]bool{"plugin": true, "registrar": true, // csi-addons has a DaemonSet of its own
		"liveness": cmp.Or(own.Liveness, shared.Liveness) != nil, "logRotator": log.Rotation != nil}
	maps.DeleteFunc(t.Resources, func(name string, _ corev1.ResourceRequirements) bool { return !runs[name] })
	switch kind {
	case RBD:
		t.Topology = own.NodePlugin.Topology
	case CephFS:
		t.ForceKernel = cmp.Or(own.CephFSClientType, shared.CephFSClientType) == kernelClient
		t.MountOptions = own.KernelMountOptions
		if t.MountOptions == nil {
			t.MountOptions = shared.KernelMountOptions
		}
	}
	return t
}

// inherit fills a Driver's unset fields from the defaults.
func (pod Pod) inherit(shared Pod) Pod {
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, shared.ServiceAccountName)
	pod.PriorityClassName = cmp.Or(pod.PriorityClassName, shared.PriorityClassName)
	pod.ImagePullPolicy = cmp.Or(pod.ImagePullPolicy, shared.ImagePullPolicy, corev1.PullIfNotPresent)
	pod.Affinity = cmp.Or(pod.Affinity, shared.Affinity)
	if pod.Labels == nil {
		pod.Labels = shared.Labels
	}
	if pod.Tolerations == nil {
		pod.Tolerations = shared.Tolerations
	}
	resources := Resources{}
	maps.Copy(resources, shared.Resources)
	maps.Copy(resources, pod.Resources)
	pod.Resources = resources
	return pod
}
