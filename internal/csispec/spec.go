package csispec

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Spec is the part of a Driver's spec, or of the OperatorConfig's
// driverSpecDefaults, that the keys map to. What is empty is not written.
type Spec struct {
	Log                *Log                         `json:"log,omitempty"`
	ImageSet           *corev1.LocalObjectReference `json:"imageSet,omitempty"`
	ClusterName        string                       `json:"clusterName,omitempty"`
	EnableMetadata     *bool                        `json:"enableMetadata,omitempty"`
	GRPCTimeout        int                          `json:"grpcTimeout,omitempty"`
	SnapshotPolicy     string                       `json:"snapshotPolicy,omitempty"`
	GenerateOMapInfo   *bool                        `json:"generateOMapInfo,omitempty"`
	FSGroupPolicy      storagev1.FSGroupPolicy      `json:"fsGroupPolicy,omitempty"`
	Encryption         *Encryption                  `json:"encryption,omitempty"`
	AttachRequired     *bool                        `json:"attachRequired,omitempty"`
	LeaderElection     *LeaderElection              `json:"leaderElection,omitempty"`
	DeployCSIAddons    *bool                        `json:"deployCsiAddons,omitempty"`
	CephFSClientType   string                       `json:"cephFsClientType,omitempty"`
	KernelMountOptions map[string]string            `json:"kernelMountOptions,omitempty"`
	NodePlugin         NodePlugin                   `json:"nodePlugin,omitzero"`
	ControllerPlugin   ControllerPlugin             `json:"controllerPlugin,omitzero"`
	// Liveness is only read: it tells that the pods have that sidecar.
	Liveness *struct{} `json:"liveness,omitempty"`
}

// Log is spec.log.
type Log struct {
	Verbosity int `json:"verbosity"`
	// Rotation is only read: it tells that the pods have that sidecar.
	Rotation *struct{} `json:"rotation,omitempty"`
}

// Encryption is spec.encryption.
type Encryption struct {
	ConfigMapName corev1.LocalObjectReference `json:"configMapName"`
}

// LeaderElection is in seconds. The operator fills in no missing field, but passes a zero on.
type LeaderElection struct {
	LeaseDuration int `json:"leaseDuration"`
	RenewDeadline int `json:"renewDeadline"`
	RetryPeriod   int `json:"retryPeriod"`
}

// Pod is what the two plugins have in common.
type Pod struct {
	ServiceAccountName string            `json:"serviceAccountName,omitempty"`
	PriorityClassName  string            `json:"priorityClassName,omitempty"`
	Labels             map[string]string `json:"labels,omitempty"`
	Affinity           *corev1.Affinity  `json:"affinity,omitempty"`
	// An empty list is written: it overrides the defaults' list.
	Tolerations     []corev1.Toleration `json:"tolerations,omitzero"`
	ImagePullPolicy corev1.PullPolicy   `json:"imagePullPolicy,omitempty"`
	Resources       Resources           `json:"resources,omitempty"`
}

// NodePlugin becomes a DaemonSet.
type NodePlugin struct {
	Pod                    `json:",inline"`
	UpdateStrategy         *appsv1.DaemonSetUpdateStrategy `json:"updateStrategy,omitempty"`
	KubeletDirPath         string                          `json:"kubeletDirPath,omitempty"`
	EnableSELinuxHostMount *bool                           `json:"enableSeLinuxHostMount,omitempty"`
	Topology               *Topology                       `json:"topology,omitempty"`
	Volumes                []Volume                        `json:"volumes,omitempty"`
}

// Topology is spec.nodePlugin.topology.
type Topology struct {
	DomainLabels []string `json:"domainLabels"`
}

// Volume is a volume, a mount, or both. Either replaces the built-in one of its name.
type Volume struct {
	Volume *corev1.Volume      `json:"volume,omitempty"`
	Mount  *corev1.VolumeMount `json:"mount,omitempty"`
}

// ControllerPlugin becomes a Deployment.
type ControllerPlugin struct {
	Pod         `json:",inline"`
	HostNetwork *bool `json:"hostNetwork,omitempty"`
	Replicas    int   `json:"replicas,omitempty"`
}
