package ndm

import (
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
)

// ClaimState is where a device is in the cycle Unclaimed, Claimed, Released.
type ClaimState string

// The claim states.
const (
	Unclaimed ClaimState = "Unclaimed"
	Claimed   ClaimState = "Claimed"
	Released  ClaimState = "Released"
)

// State is what the node's daemon knows of a device.
type State string

// The states. The daemon marks its devices Unknown while it restarts.
const (
	Active   State = "Active"
	Inactive State = "Inactive"
	Unknown  State = "Unknown"
)

// Sparse is the type of a device that is a file.
const Sparse = "sparse"

// Device is a BlockDevice.
type Device struct {
	Object
	Node, Path, Type, Serial string
	Size                     int64
	ByID, ByPath             []string
	FSType, MountPoint       string
	Partitioned              bool
	// Legacy marks a device that NDM's daemon still knows by an outdated id.
	Legacy bool
	// Mode is the text of ModeAnnotation.
	Mode string
	// AsIs is set by AsIsAnnotation.
	AsIs bool

	State      State
	ClaimState ClaimState
	// ClaimName and ClaimUID are from spec.claimRef.
	ClaimName string
	ClaimUID  types.UID
	// Wipe is nil unless a wipe Job may exist. No claim gets a device that has one.
	Wipe *Wipe
}

// Host is the hostname label of the device's node.
func (d *Device) Host() string { return d.Labels[corev1.LabelHostname] }

// HeldBy tells whether the device is claimed by this very claim, and not by a namesake.
func (d *Device) HeldBy(claim *Claim) bool {
	return d != nil && d.ClaimState == Claimed && d.ClaimUID == claim.UID
}

// Conflict is the error for a decision that rested on an outdated view of the device. It is retried without a Warning.
func (d *Device) Conflict(why string) error {
	return apierrors.NewConflict(Devices.GroupResource(), d.Name, errors.New(why))
}

// RecordVersion is the version of what Bulkhead keeps in annotations.
const RecordVersion = 1

// Wipe is the record of one release of a device. One that cannot be read has Version 0.
type Wipe struct {
	Version int `json:"version"`
	// Release is the device's generation when the record was begun.
	Release int64 `json:"release"`
	// Seen is the last generation that is known to belong to the same release.
	Seen int64 `json:"seen"`
	// Target is a digest of what is wiped, and how.
	Target   string `json:"target"`
	Failures int    `json:"failures,omitempty"`
	// Failure is the reason of the last one.
	Failure string    `json:"failure,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
}

type blockDevice struct {
	Spec struct {
		Path     string `json:"path"`
		Capacity struct {
			Storage int64 `json:"storage"`
		} `json:"capacity"`
		ClaimRef corev1.ObjectReference `json:"claimRef"`
		Details  struct {
			DeviceType string `json:"deviceType"`
			Serial     string `json:"serial"`
		} `json:"details"`
		DevLinks []struct {
			Kind  string   `json:"kind"`
			Links []string `json:"links"`
		} `json:"devlinks"`
		FileSystem struct {
			FSType     string `json:"fsType"`
			MountPoint string `json:"mountPoint"`
		} `json:"filesystem"`
		NodeAttributes struct {
			NodeName string `json:"nodeName"`
		} `json:"nodeAttributes"`
		Partitioned string `json:"partitioned"`
	} `json:"spec"`
	Status struct {
		ClaimState ClaimState `json:"claimState"`
		State      State      `json:"state"`
	} `json:"status"`
}

// ReadDevice trims a BlockDevice. It notes what it cannot read in Fault.
func ReadDevice(from *unstructured.Unstructured) *Device {
	var raw blockDevice
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, &raw)
	spec, annotations := &raw.Spec, from.GetAnnotations()
	d := &Device{
		Object: readObject(from, "BlockDevice", err),
		Node:   spec.NodeAttributes.NodeName, Path: spec.Path, Size: spec.Capacity.Storage,
		Type: spec.Details.DeviceType, Serial: spec.Details.Serial,
		FSType: spec.FileSystem.FSType, MountPoint: spec.FileSystem.MountPoint,
		Partitioned: spec.Partitioned == "Yes",
		Legacy:      annotations[uuidSchemeAnnotation] == "legacy",
		Mode:        annotations[ModeAnnotation],
		AsIs:        api.IsTrue(annotations[AsIsAnnotation]),
		State:       raw.Status.State, ClaimState: raw.Status.ClaimState,
		ClaimName: spec.ClaimRef.Name, ClaimUID: spec.ClaimRef.UID,
	}
	d.Labels = from.GetLabels()
	for _, group := range spec.DevLinks {
		switch group.Kind {
		case "by-id":
			d.ByID = append(d.ByID, group.Links...)
		case "by-path":
			d.ByPath = append(d.ByPath, group.Links...)
		}
	}
	if text, ok := annotations[wipeAnnotation]; ok {
		d.Wipe = &Wipe{}
		if json.Unmarshal([]byte(text), d.Wipe) != nil || d.Wipe.Version != RecordVersion {
			d.Wipe = &Wipe{}
		}
	}
	return d
}
