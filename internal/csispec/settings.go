// Package csispec maps the CSI keys of Rook's operator ConfigMap to the objects
// that ceph-csi-operator runs the driver from. It is pure: it reads no cluster.
package csispec

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Kind is one of the drivers.
type Kind string

// The drivers, as their names spell them.
const (
	RBD    Kind = "rbd"
	CephFS Kind = "cephfs"
	NFS    Kind = "nfs"
)

// Kinds lists the drivers.
var Kinds = []Kind{RBD, CephFS, NFS}

func (k Kind) suffix() string { return "." + string(k) + ".csi.ceph.com" }

// KindOf tells the kind of a Driver from its name.
func KindOf(name string) (Kind, bool) {
	for _, kind := range Kinds {
		if strings.HasSuffix(name, kind.suffix()) {
			return kind, true
		}
	}
	return "", false
}

// Settings are the values of the CSI keys. A nil or empty field is an unset key.
type Settings struct {
	Disabled    bool
	NamePrefix  string
	ClusterName string
	LogLevel    int
	GRPCTimeout int

	Metadata, OMapGenerator, Addons, Encryption bool
	KernelClient                                bool
	KernelMountOptions                          []string

	// In seconds.
	LeaseDuration, RenewDeadline, RetryPeriod int

	HostNetwork      bool
	Replicas         int
	KubeletDir       string
	SELinuxHostMount bool
	Topology         *bool
	DomainLabels     []string

	PullPolicy corev1.PullPolicy
	Images     Images

	Plugin, Provisioner Placement
	RBD, CephFS, NFS    DriverSettings
}

// Images are the entries of the image set.
type Images struct {
	Plugin, Provisioner, Attacher, Resizer, Snapshotter, Registrar, Addons string
}

// Placement says where one kind of pod runs.
type Placement struct {
	PriorityClass string
	Affinity      *corev1.NodeAffinity
	Tolerations   []corev1.Toleration
}

// DriverSettings are the keys that each driver has for itself.
type DriverSettings struct {
	Enabled        bool
	AttachRequired bool
	Snapshotter    bool
	FSGroupPolicy  storagev1.FSGroupPolicy
	UpdateStrategy appsv1.DaemonSetUpdateStrategyType
	MaxUnavailable *intstr.IntOrString
	PodLabels      map[string]string
	Volumes        []corev1.Volume
	Mounts         []corev1.VolumeMount

	Plugin, Provisioner                   Placement
	PluginResources, ProvisionerResources Resources
}

// Resources are requests and limits by the CRD's name for each container.
type Resources map[string]corev1.ResourceRequirements

func (s *Settings) driver(kind Kind) *DriverSettings {
	switch kind {
	case RBD:
		return &s.RBD
	case CephFS:
		return &s.CephFS
	default:
		return &s.NFS
	}
}
