package budget

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
)

// Read returns what the planner needs of a budget.
func Read(pdb *policyv1.PodDisruptionBudget) *admission.Budget {
	b := &admission.Budget{Name: pdb.Name, UID: pdb.UID, ResourceVersion: pdb.ResourceVersion, Generation: pdb.Generation}
	var err error
	if b.Selector, err = metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err != nil {
		b.Selector = labels.Nothing() // as the eviction API takes it
	}
	for pod := range pdb.Status.DisruptedPods {
		if b.Disrupted == nil {
			b.Disrupted = map[string]bool{}
		}
		b.Disrupted[pod] = true
	}
	if owner := metav1.GetControllerOfNoCopy(pdb); owner != nil && owner.APIVersion == api.GroupVersion && owner.Kind == api.Kind {
		b.Owner = owner.UID
	}
	text, recorded := pdb.Annotations[api.RecordAnnotation]
	b.Ours = recorded || b.Owner != ""
	if record, digest, err := admission.DecodeRecord(text); err == nil {
		b.Record, b.Intact = record, digest == specDigest(&pdb.Spec)
	}
	return b
}

// Build returns the guard's budget for a record. Of the live one, which may be
// nil, it keeps the resourceVersion and other people's labels and annotations.
func Build(g *admission.Guard, record *admission.Record, live *policyv1.PodDisruptionBudget) (*policyv1.PodDisruptionBudget, error) {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: g.Name}}
	if live != nil {
		pdb = live.DeepCopy()
	}
	// With a second owner, deleting the guard would not delete its budget.
	pdb.OwnerReferences = []metav1.OwnerReference{{APIVersion: api.GroupVersion, Kind: api.Kind, Name: g.Name, UID: g.UID, Controller: ptr.To(true)}}

	selector := g.Spec.Selector.DeepCopy()
	if g.Selector == nil {
		selector = pdb.Spec.Selector // an invalid guard keeps the pods that it had
	}
	pdb.Spec = policyv1.PodDisruptionBudgetSpec{Selector: excluding(selector, record)}
	switch {
	case record.Limit == admission.LimitOpen:
		pdb.Spec.MaxUnavailable = ptr.To(intstr.FromInt32(1))
	case record.Limit == admission.LimitClosed, !g.Spec.Sealable():
		pdb.Spec.MaxUnavailable = ptr.To(intstr.FromInt32(0))
	default:
		pdb.Spec.MinAvailable = ptr.To(intstr.FromInt32(math.MaxInt32))
	}

	text, err := record.Encode(specDigest(&pdb.Spec))
	if err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&pdb.ObjectMeta, api.RecordAnnotation, text)
	return pdb, nil
}

// excluding makes selector leave out the record's pods, and no others.
func excluding(selector *metav1.LabelSelector, record *admission.Record) *metav1.LabelSelector {
	if selector == nil {
		return nil
	}
	selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == api.PodLabel })
	notIn := metav1.LabelSelectorRequirement{Key: api.PodLabel, Operator: metav1.LabelSelectorOpNotIn}
	for _, uid := range record.Excluded() {
		notIn.Values = append(notIn.Values, string(uid))
	}
	if len(notIn.Values) > 0 {
		selector.MatchExpressions = append(selector.MatchExpressions, notIn)
	}
	return selector
}

// specDigest is stored in records, and so is part of their format.
func specDigest(spec *policyv1.PodDisruptionBudgetSpec) string {
	text, _ := json.Marshal(spec) // an API type always encodes
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
