package budget

import (
	"fmt"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

var guard = &api.DrainGuard{
	ObjectMeta: metav1.ObjectMeta{Name: "g", UID: "guard"}, Spec: api.Spec{Selector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "s"}}},
}

func build(t *testing.T, r record.Record, inPlace *Budget, options Options) *policyv1.PodDisruptionBudget {
	t.Helper()
	pdb, err := Build(guard, &r, inPlace, options)
	if err != nil {
		t.Fatal(err)
	}
	return pdb
}

func TestTheSpecFollowsFromTheRecord(t *testing.T) {
	turn := record.Turn{Grants: []record.Grant{{Pod: "p2"}, {Pod: "p1"}}}
	for _, c := range []struct {
		r       record.Record
		options Options
		want    string
	}{
		{record.Record{Allowance: record.Closed}, Options{}, "app=s max 0 min <nil>"},
		{record.Record{Allowance: record.Open}, Options{}, "app=s max 1 min <nil>"},
		{record.Record{Allowance: record.Sealed}, Options{}, "app=s max <nil> min 2147483647"},
		{record.Record{Allowance: record.Sealed}, Options{NeedsMaxUnavailable: true}, "app=s max 0 min <nil>"},
		{record.Record{Allowance: record.Closed, Turn: turn, Yielded: []types.UID{"p3"}}, Options{}, "app=s,bulkhead.dev/pod notin (p1,p2,p3) max 0 min <nil>"},
	} {
		b := Read(build(t, c.r, nil, c.options))
		if got := fmt.Sprint(b.Selector, " max ", b.Spec.MaxUnavailable, " min ", b.Spec.MinAvailable); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if !b.Ours || !b.Intact || b.Owner != guard.UID || !b.Record.Equal(&c.r) {
			t.Errorf("%s reads back as %+v", c.want, b)
		}
	}
}

func TestAnEditShowsAndOtherPeoplesMarksStay(t *testing.T) {
	pdb := build(t, record.Record{Allowance: record.Closed}, nil, Options{})
	pdb.Spec.MaxUnavailable, pdb.Labels, pdb.ResourceVersion = new(intstr.FromInt32(5)), map[string]string{"team": "x"}, "7"
	edited := Read(pdb)
	restored := Read(build(t, *edited.Record, edited, Options{}))
	if edited.Intact || !restored.Intact || restored.Labels["team"] != "x" || restored.Version() != "7" || edited.Spec.MaxUnavailable.IntVal != 5 {
		t.Errorf("edited: %+v\nrestored: %+v", edited, restored)
	}
}

func TestAGuardThatIsNotValidKeepsItsPodsAndTakesBackItsGrants(t *testing.T) {
	inPlace := Read(build(t, record.Record{Yielded: []types.UID{"p1"}}, nil, Options{}))
	inPlace.Spec.Selector.MatchLabels = map[string]string{"app": "earlier"}
	if got := Read(build(t, record.Record{}, inPlace, Options{KeepSelector: true})).Selector.String(); got != "app=earlier" {
		t.Errorf("the selector is %s", got)
	}
}

func TestOtherPeoplesBudgetsAreNotOurs(t *testing.T) {
	if b := Read(&policyv1.PodDisruptionBudget{}); b.Ours || b.Record != nil || b.Intact {
		t.Errorf("got %+v", b)
	}
}
