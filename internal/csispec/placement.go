package csispec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/internal/keys"
)

// The CRDs take any toleration and any affinity. A bad one would fail only
// later, when the operator writes its DaemonSet, so they are checked here.

func tolerations() keys.Type[[]corev1.Toleration] { return listOf("tolerations", cleanToleration) }

func cleanToleration(t *corev1.Toleration) error {
	if err := errors.Join(
		cleanWord("operator", &t.Operator, corev1.TolerationOpExists, corev1.TolerationOpEqual),
		cleanWord("effect", &t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute),
	); err != nil {
		return err
	}
	// Rook mended these two mistakes, so working ConfigMaps hold them.
	if t.Key == "" {
		t.Operator = corev1.TolerationOpExists
	}
	if t.Operator == corev1.TolerationOpExists {
		t.Value = ""
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		return errors.New("tolerationSeconds needs the effect NoExecute")
	}
	if t.Key == "" {
		return nil
	}
	return errors.Join(keys.Validate(t.Key, validation.IsQualifiedName), keys.Validate(t.Value, validation.IsValidLabelValue))
}

// cleanWord gives a field that is set the spelling of the word that it means.
func cleanWord[T ~string](name string, field *T, words ...T) error {
	if *field == "" {
		return nil
	}
	typ := keys.OneOf(words...)
	word, err := typ.Parse(string(*field))
	if err != nil {
		return fmt.Errorf("%s %q is not %s", name, *field, typ.Expect)
	}
	*field = word
	return nil
}

func nodeAffinity() keys.Type[*corev1.NodeAffinity] {
	long := keys.YAML[*corev1.NodeAffinity]("a node affinity in YAML, or key=v1,v2; key2")
	return keys.Type[*corev1.NodeAffinity]{Expect: long.Expect, Parse: func(text string) (*corev1.NodeAffinity, error) {
		parse := parseShortAffinity
		if strings.ContainsAny(text, ":{#") { // no label holds one
			parse = long.Parse
		}
		affinity, err := parse(text)
		if err != nil || affinity == nil {
			return nil, err
		}
		return affinity, cleanAffinity(affinity)
	}}
}

func parseShortAffinity(text string) (*corev1.NodeAffinity, error) {
	var term corev1.NodeSelectorTerm
	for clause := range strings.SplitSeq(text, ";") {
		if strings.TrimSpace(clause) == "" {
			continue
		}
		name, values, listed := strings.Cut(clause, "=")
		need := corev1.NodeSelectorRequirement{Key: strings.TrimSpace(name), Operator: corev1.NodeSelectorOpExists}
		if listed {
			need.Operator = corev1.NodeSelectorOpIn
			for value := range strings.SplitSeq(values, ",") {
				need.Values = append(need.Values, strings.TrimSpace(value))
			}
		}
		term.MatchExpressions = append(term.MatchExpressions, need)
	}
	if len(term.MatchExpressions) == 0 {
		return nil, nil
	}
	return &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}, nil
}

func cleanAffinity(a *corev1.NodeAffinity) error {
	var faults []error
	if required := a.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		if len(required.NodeSelectorTerms) == 0 {
			return errors.New("nodeSelectorTerms is empty")
		}
		for _, term := range required.NodeSelectorTerms {
			faults = append(faults, cleanTerm(term))
		}
	}
	for _, preferred := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		if preferred.Weight < 1 || preferred.Weight > 100 {
			return fmt.Errorf("weight %d is not from 1 to 100", preferred.Weight)
		}
		faults = append(faults, cleanTerm(preferred.Preference))
	}
	return cmp.Or(faults...)
}

var selectorOperators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

func cleanTerm(term corev1.NodeSelectorTerm) error {
	if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
		return errors.New("an empty term matches no node")
	}
	for i := range term.MatchExpressions {
		need := &term.MatchExpressions[i]
		err := cmp.Or(keys.Validate(need.Key, validation.IsQualifiedName),
			cleanWord("operator", &need.Operator, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists,
				corev1.NodeSelectorOpDoesNotExist, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt))
		if err != nil {
			return err
		}
		if _, err := labels.NewRequirement(need.Key, selectorOperators[need.Operator], need.Values); err != nil {
			return err
		}
	}
	for _, need := range term.MatchFields {
		if need.Key != metav1.ObjectNameField || len(need.Values) != 1 ||
			need.Operator != corev1.NodeSelectorOpIn && need.Operator != corev1.NodeSelectorOpNotIn {
			return errors.New("matchFields takes metadata.name, In or NotIn, and one value")
		}
	}
	return nil
}
