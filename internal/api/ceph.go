package api

import "k8s.io/apimachinery/pkg/runtime/schema"

// CephClusters is Rook's resource.
var CephClusters = schema.GroupVersionResource{Group: "ceph.rook.io", Version: "v1", Resource: "cephclusters"}

// Labels and annotations for Ceph clusters.
const (
	// MonIdleAnnotation and OSDIdleAnnotation, on a CephCluster, choose a generated guard's Posture.
	MonIdleAnnotation = Group + "/mon-idle"
	OSDIdleAnnotation = Group + "/osd-idle"

	// CephBudgetLabel set to "true" on a budget says that it is kept for a CephCluster and has no guard.
	CephBudgetLabel = Group + "/ceph-budget"
)
