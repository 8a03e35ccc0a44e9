package ndm

import (
	"cmp"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Phase is a claim's. Any but Bound means that it waits for a device.
type Phase string

// The phases that Bulkhead writes.
const (
	Pending Phase = "Pending"
	Bound   Phase = "Bound"
)

// Claim is a BlockDeviceClaim.
type Claim struct {
	Object
	// DeviceName is the device asked for by name, or the one bound.
	DeviceName string
	Selector   *metav1.LabelSelector
	Host, Node string
	// Storage is the quantity requested, as it was written.
	Storage                  string
	Type, VolumeMode, Format string
	Phase                    Phase
	// Binding is the device of a binding that has begun and not finished.
	Binding string
}

type binding struct {
	Version int    `json:"version"`
	Device  string `json:"device"`
}

type blockDeviceClaim struct {
	Spec struct {
		BlockDeviceName string `json:"blockDeviceName"`
		NodeAttributes  struct {
			HostName string `json:"hostName"`
			NodeName string `json:"nodeName"`
		} `json:"blockDeviceNodeAttributes"`
		Details struct {
			BlockVolumeMode string `json:"blockVolumeMode"`
			FormatType      string `json:"formatType"`
		} `json:"deviceClaimDetails"`
		DeviceType string                `json:"deviceType"`
		HostName   string                `json:"hostName"`
		Selector   *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		Phase Phase `json:"phase"`
	} `json:"status"`
}

// ReadClaim trims a BlockDeviceClaim. It notes what it cannot read in Fault.
func ReadClaim(from *unstructured.Unstructured) *Claim {
	var raw blockDeviceClaim
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, &raw)
	spec := &raw.Spec
	c := &Claim{
		Object:     readObject(from, "BlockDeviceClaim", err),
		DeviceName: spec.BlockDeviceName, Selector: spec.Selector,
		Host: cmp.Or(spec.NodeAttributes.HostName, spec.HostName), Node: spec.NodeAttributes.NodeName,
		Type: spec.DeviceType, VolumeMode: spec.Details.BlockVolumeMode, Format: spec.Details.FormatType,
		Phase: raw.Status.Phase,
	}
	// The CRD admits quantities that do not parse, and these must not hide the rest of the claim.
	if storage, _, _ := unstructured.NestedFieldNoCopy(from.Object, "spec", "resources", "requests", "storage"); storage != nil {
		c.Storage = fmt.Sprint(storage)
	}
	var begun binding
	if json.Unmarshal([]byte(from.GetAnnotations()[bindingAnnotation]), &begun) == nil && begun.Version == RecordVersion {
		c.Binding = begun.Device
	}
	return c
}
