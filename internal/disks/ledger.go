package disks

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/internal/api"
)

// LedgerLabel marks the ConfigMaps that are ledgers. Its value is the node's hostname label.
const LedgerLabel = api.Group + "/disks-of"

const (
	ledgerPrefix   = "bulkhead-disks-"
	tenancyVersion = 1
)

// Ledger holds a node's tenancies. It is a ConfigMap in Bulkhead's namespace, and so outlives any device.
type Ledger struct {
	metav1.ObjectMeta
	Host string
	// Tenancies has each one whose device is still there under that device's UID.
	Tenancies map[string]Tenancy
	// Fault, unless empty, says why the ledger cannot be read.
	Fault string
}

// Tenancy says that a disk has, or has had, a tenant whose data it may hold.
type Tenancy struct {
	Version int      `json:"version"`
	Disk    Identity `json:"disk"`
	// Namespace and Device name the BlockDevice through which it was handed out.
	Namespace string    `json:"namespace"`
	Device    string    `json:"device"`
	Claim     string    `json:"claim,omitempty"`
	ClaimUID  types.UID `json:"claimUID,omitempty"`
	// Reserved is the device's resourceVersion while a claim is about to take it at that version.
	Reserved string `json:"reserved,omitempty"`
	// Wiped is the device's generation when its wipe succeeded.
	Wiped int64 `json:"wiped,omitempty"`
}

// NewLedger returns a host's ledger as it is before its first write.
func NewLedger(namespace, host string) *Ledger {
	name := ledgerPrefix + host
	if len(validation.IsDNS1123Subdomain(name)) > 0 { // a label may hold capitals and underscores
		sum := fnv.New64a()
		_, _ = sum.Write([]byte(host)) // a hash cannot fail
		name = fmt.Sprintf("%s%x", ledgerPrefix, sum.Sum64())
	}
	return &Ledger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Host: host}
}

// ReadLedger trims a ConfigMap.
func ReadLedger(from *corev1.ConfigMap) *Ledger {
	l := &Ledger{
		ObjectMeta: metav1.ObjectMeta{Namespace: from.Namespace, Name: from.Name, ResourceVersion: from.ResourceVersion},
		Host:       from.Labels[LedgerLabel], Tenancies: map[string]Tenancy{},
	}
	for _, key := range slices.Sorted(maps.Keys(from.Data)) {
		var t Tenancy
		if err := json.Unmarshal([]byte(from.Data[key]), &t); err != nil || t.Version != tenancyVersion {
			l.Fault = fmt.Sprintf("the key %s of the ConfigMap %s/%s is damaged or from a later release, "+
				"so it is not known which disks have had a tenant; "+
				"restore it, or find its disk, wipe that, and remove the key", key, from.Namespace, from.Name)
			break
		}
		l.Tenancies[key] = t
	}
	return l
}

// Encode returns the ConfigMap's data.
func Encode(tenancies map[string]Tenancy) map[string]string {
	data := make(map[string]string, len(tenancies))
	for key, t := range tenancies {
		text, _ := json.Marshal(t) // plain data always encodes
		data[key] = string(text)
	}
	return data
}
