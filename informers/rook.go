package informers

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata/metadatainformer"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

// RookPrefix starts the name of every budget that Rook makes, and so of the guards that replace them.
const RookPrefix = "rook-ceph-"

const rookFinalizer = "cephcluster.ceph.rook.io"

// RookCluster is a CephCluster.
type RookCluster struct {
	metav1.ObjectMeta
	RookTerms
}

// RookTerms is all that is read of a CephCluster.
type RookTerms struct {
	// Manage, MonIdle and OSDIdle are annotations, as typed.
	Manage, MonIdle, OSDIdle string
	// Fault, unless empty, is why the spec could not be read.
	Fault string

	Deleting, External bool
	// RookBudgets is managePodBudgets. Operated says that an operator has put its finalizer on.
	RookBudgets, Operated bool
	// Mons is the number of voters that the spec asks for.
	Mons int
	// StandbyMgr says that it asks for more than one mgr, and Portable for OSDs that can change their node.
	StandbyMgr, Portable bool
	MaintenanceMinutes   int64
	PGHealthyRegex       string
}

type rookDeviceSet struct {
	Portable bool `json:"portable"`
}

// TrimRookCluster reads a CephCluster.
func TrimRookCluster(whole *unstructured.Unstructured) *RookCluster {
	var object struct {
		Spec struct {
			External struct {
				Enable bool `json:"enable"`
			} `json:"external"`
			Mon struct {
				Count    int      `json:"count"`
				External []string `json:"externalMonIDs"`
			} `json:"mon"`
			Mgr struct {
				Count int `json:"count"`
			} `json:"mgr"`
			Storage struct {
				DeviceSets []rookDeviceSet `json:"storageClassDeviceSets"`
			} `json:"storage"`
			Disruption struct {
				Manage  bool   `json:"managePodBudgets"`
				Minutes int64  `json:"osdMaintenanceTimeout"`
				Regex   string `json:"pgHealthyRegex"`
			} `json:"disruptionManagement"`
		} `json:"spec"`
	}
	err := kube.Decode(whole, &object)
	spec, notes := &object.Spec, whole.GetAnnotations()
	if spec.Mon.Count <= 0 {
		spec.Mon.Count = 3 // as Rook reads it
	}
	c := &RookCluster{identity(whole), RookTerms{
		Manage: notes[api.ManageAnnotation], MonIdle: notes[api.MonIdleAnnotation], OSDIdle: notes[api.OSDIdleAnnotation],
		Deleting: whole.GetDeletionTimestamp() != nil, External: spec.External.Enable,
		RookBudgets: spec.Disruption.Manage, Operated: slices.Contains(whole.GetFinalizers(), rookFinalizer),
		Mons: spec.Mon.Count + len(spec.Mon.External), MaintenanceMinutes: spec.Disruption.Minutes, PGHealthyRegex: spec.Disruption.Regex,
		StandbyMgr: spec.Mgr.Count > 1, Portable: slices.Contains(spec.Storage.DeviceSets, rookDeviceSet{Portable: true}),
	}}
	if err != nil {
		c.Fault = err.Error()
	}
	return c
}

// RookClusterChanged drops the status, which Rook writes every minute, and the rest of the spec.
func RookClusterChanged(before, after *RookCluster) bool {
	return before == nil || after == nil || before.UID != after.UID || before.RookTerms != after.RookTerms
}

// AsPresence is the cluster as FirstOrLastInNamespace sees it.
func (c *RookCluster) AsPresence() *Presence { return &Presence{c.ObjectMeta} }

// RookService is a CephObjectStore or a CephFilesystem.
type RookService struct {
	metav1.ObjectMeta
	// MinAvailable is the number of its pods that must stay up. Below 1 it needs no budget.
	MinAvailable int64
}

// TrimRookStore reads a CephObjectStore.
func TrimRookStore(whole *unstructured.Unstructured) *RookService {
	instances, _, _ := unstructured.NestedInt64(whole.Object, "spec", "gateway", "instances") // absent is 0
	return &RookService{identity(whole), instances - 1}
}

// TrimRookFilesystem reads a CephFilesystem.
func TrimRookFilesystem(whole *unstructured.Unstructured) *RookService {
	active, _, _ := unstructured.NestedInt64(whole.Object, "spec", "metadataServer", "activeCount") // absent is 0
	if standby, _, _ := unstructured.NestedBool(whole.Object, "spec", "metadataServer", "activeStandby"); standby {
		active++
	}
	return &RookService{identity(whole), active - 1}
}

// RookServiceChanged passes what changes a service's budget.
func RookServiceChanged(before, after *RookService) bool {
	return before == nil || after == nil || before.UID != after.UID || before.MinAvailable != after.MinAvailable
}

// RookDependent is a guard or a budget that may belong to a CephCluster.
type RookDependent struct {
	metav1.ObjectMeta
	// OwnerKind is its controller's.
	OwnerKind string
	// Marked says that a budget has api.CephBudgetLabel, or a guard api.AdoptAnnotation.
	Marked bool
}

// RookDependents caches guards or budgets. The server sends their metadata alone.
func RookDependents(factory metadatainformer.SharedInformerFactory, resource schema.GroupVersionResource) *Cache[RookDependent] {
	return Trim(factory.ForResource(resource).Informer(), trimRookDependent)
}

func trimRookDependent(whole *metav1.PartialObjectMetadata) *RookDependent {
	d := &RookDependent{ObjectMeta: identity(whole)}
	d.Generation = whole.Generation
	d.Marked = whole.Labels[api.CephBudgetLabel] != "" || whole.Annotations[api.AdoptAnnotation] != ""
	if owner := metav1.GetControllerOfNoCopy(whole); owner != nil {
		d.OwnerKind = owner.Kind
	}
	return d
}

// RookDependentChanged passes the edit or deletion of an object with one of Rook's
// names, and its creation by someone else. A guard's budget, which changes with
// every turn, is the planner's to watch.
func RookDependentChanged(before, after *RookDependent) bool {
	switch {
	case after == nil:
		return strings.HasPrefix(before.Name, RookPrefix)
	case !strings.HasPrefix(after.Name, RookPrefix):
		return false
	case before == nil:
		return !after.Marked
	}
	return before.UID != after.UID || before.OwnerKind != after.OwnerKind || before.Marked != after.Marked ||
		before.Generation != after.Generation && after.OwnerKind != api.Kind
}

// RookNote is one entry of a ConfigMap.
type RookNote struct {
	metav1.ObjectMeta
	Text string
}

// RookNotes caches one key of the ConfigMaps in a factory's scope.
func RookNotes(factory informers.SharedInformerFactory, key string) *Cache[RookNote] {
	return Trim(factory.Core().V1().ConfigMaps().Informer(), func(whole *corev1.ConfigMap) *RookNote {
		return &RookNote{identity(whole), whole.Data[key]}
	})
}

// RookNoteChanged passes only when the entry differs.
func RookNoteChanged(before, after *RookNote) bool {
	return before == nil || after == nil || before.Text != after.Text
}
