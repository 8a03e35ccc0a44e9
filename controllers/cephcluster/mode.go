package cephcluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
)

// Rook's names for its budgets.
const (
	monGuard  = "rook-ceph-mon-pdb"
	osdGuard  = "rook-ceph-osd"
	mgrBudget = "rook-ceph-mgr-pdb"
	rgwPrefix = "rook-ceph-rgw-"
	mdsPrefix = "rook-ceph-mds-"

	// mgrGuard is Bulkhead's own name: Rook has no budget for a single mgr.
	mgrGuard = "rook-ceph-mgr"

	clusterKind = "CephCluster"
)

// guardNames are the guards that a cluster can have, in the order in which they are made.
var guardNames = []string{monGuard, osdGuard, mgrGuard}

// mode is what Bulkhead does about a namespace.
type mode int

const (
	// withdraw removes all that is ours.
	withdraw mode = iota
	// standStill changes nothing, because what is wanted is not clear.
	standStill
	// handBack removes the guards, and leaves the budgets for Rook to take over.
	handBack
	// manage keeps guards and budgets where Rook has none.
	manage
	// takeOver is manage, with leave to adopt what Rook has left.
	takeOver
)

type pdb = policyv1.PodDisruptionBudget

// chooseMode is the handover table. Its warnings are for each of the clusters.
func chooseMode(clusters []*informers.RookCluster, budgets map[string]*pdb) (mode, []warning) {
	if len(clusters) > 1 {
		return standStill, []warning{{reasonDuplicateCluster, "This namespace has more than one CephCluster. " +
			"Rook ignores them all, and Bulkhead changes nothing here until only one is left"}}
	}
	if len(clusters) == 0 || clusters[0].Deleting || clusters[0].External {
		return withdraw, nil
	}
	c := clusters[0]
	annotated := api.IsTrue(c.Manage)
	switch typed := strings.ToLower(strings.TrimSpace(c.Manage)); {
	case c.Fault != "":
		return standStill, []warning{{reasonInvalidSpec, "Bulkhead cannot read this spec, and changes nothing until it is mended: " + c.Fault}}
	case c.RookBudgets && !c.Operated && !slices.ContainsFunc(slices.Collect(maps.Values(budgets)), isRooks):
		return manage, nil
	case c.RookBudgets && annotated:
		return handBack, []warning{{reasonRookManagesBudgets, "Rook still manages this cluster's budgets, so Bulkhead writes none. " +
			"To hand them over, set spec.disruptionManagement.managePodBudgets to false"}}
	case c.RookBudgets:
		return handBack, nil
	case annotated:
		return takeOver, nil
	case typed != "" && typed != "false":
		return standStill, []warning{{reasonInvalidAnnotation, fmt.Sprintf("The annotation %s must be true or false, not %.40q. "+
			"Bulkhead changes nothing until it is", api.ManageAnnotation, c.Manage)}}
	}
	return withdraw, nil
}

// isRooks tells whether a budget shows that a Rook operator has been at work.
func isRooks(b *pdb) bool {
	named := slices.Contains([]string{monGuard, osdGuard, mgrBudget}, b.Name) || isBlocker(b) ||
		strings.HasPrefix(b.Name, rgwPrefix) || strings.HasPrefix(b.Name, mdsPrefix)
	return named && !labelled(b) && !recorded(b) && !ownedBy(b, api.Kind)
}

// isBlocker recognizes the budgets with which Rook shuts the other domains during a drain.
func isBlocker(b *pdb) bool {
	rest, ok := strings.CutPrefix(b.Name, osdGuard+"-")
	level, _, _ := strings.Cut(rest, "-")
	return ok && b.Spec.Selector != nil && b.Spec.Selector.MatchLabels[locationLabel(level)] != "" && !ownedBy(b, api.Kind)
}

func locationLabel(level string) string { return "topology-location-" + level }

func labelled(b *pdb) bool { return b.Labels[api.CephBudgetLabel] != "" }

func recorded(b *pdb) bool { return b.Annotations[api.RecordAnnotation] != "" }

func ownedBy(object metav1.Object, kind string) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.Kind == kind
}
