package api

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Members parses the spec's selector. It repeats the CRD's CEL rules, which servers before 1.25 ignore.
func (s *Spec) Members() (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(&s.Selector)
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	requirements, _ := selector.Requirements()
	switch {
	case slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == PodLabel }):
		return nil, errors.New("selector: the label " + PodLabel + " is Bulkhead's own")
	case selector.Empty():
		return nil, errors.New("the selector is empty; give matchLabels or matchExpressions")
	}
	return selector, nil
}
