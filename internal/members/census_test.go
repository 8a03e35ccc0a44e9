package members

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

// twoMembers is a StatefulSet with s-0 in zone a and s-1 in zone b, which the roster remembers.
func twoMembers() (*Sources, *Owner) {
	set := &Owner{Kind: StatefulSet, Name: "s", Replicas: 2, Template: map[string]string{"app": "s"}}
	from := &Sources{
		Spec: &api.Spec{MemberLabel: appsv1.StatefulSetPodNameLabel}, Selector: labels.SelectorFromSet(set.Template), Placement: Placement{NodeLabel: "zone"},
		Nodes: map[string]*Node{}, StatefulSets: IndexStatefulSets([]*Owner{set}), Evicted: func(*Pod) bool { return false }, Record: &record.Record{},
		Status: &api.Status{},
	}
	for i, zone := range []string{"a", "b"} {
		id, node := fmt.Sprint("s-", i), zone+"1"
		from.Nodes[node] = &Node{Name: node, Ready: true, Labels: map[string]string{"zone": zone}}
		from.Pods = append(from.Pods, &Pod{Name: id, UID: types.UID(id), Node: node, Ready: true, OwnerKind: StatefulSet, OwnerName: "s", Labels: set.podLabels(i)})
		from.Record.Roster = append(from.Record.Roster, record.Entry{ID: id, Node: node, Domain: zone})
	}
	return from, set
}

// orphan deletes the set, with s-1 gone.
func orphan(s *Sources) {
	s.Pods, s.StatefulSets = s.Pods[:1], IndexStatefulSets(nil)
	s.Pods[0].OwnerKind, s.Pods[0].OwnerName = "", ""
}

// operate gives the members a custom owner, with s-1 gone.
func operate(s *Sources) {
	orphan(s)
	s.Pods[0].OwnerName, s.Record.Roster[1].Owner = "operator", ownerUnknown
}

func TestTakeCensus(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Sources, *Owner)
		want string
	}{
		"all up":                 {func(*Sources, *Owner) {}, "s-0@a s-1@b"},
		"a pod is gone":          {func(s *Sources, _ *Owner) { s.Pods = s.Pods[:1] }, "s-0@a s-1@b!"},
		"its node is not Ready":  {func(s *Sources, _ *Owner) { s.Nodes["b1"].Ready = false }, "s-0@a s-1@b!"},
		"its eviction is let":    {func(s *Sources, _ *Owner) { s.Evicted = func(p *Pod) bool { return p.Name == "s-1" } }, "s-0@a s-1@b!"},
		"it has moved":           {func(s *Sources, _ *Owner) { s.Pods[1].Node = "a1" }, "s-0@a s-1@a"},
		"but is not Ready there": {func(s *Sources, _ *Owner) { s.Pods[1].Node, s.Pods[1].Ready = "a1", false }, "s-0@a s-1@b!"},
		"scaled up":              {func(_ *Sources, set *Owner) { set.Replicas = 3 }, "s-0@a s-1@b s-2@?member/s-2!"},
		"scaled down":            {func(s *Sources, set *Owner) { s.Pods, set.Replicas = s.Pods[:1], 1 }, "s-0@a"},
		"a surplus pod":          {func(_ *Sources, set *Owner) { set.Replicas = 1 }, "s-0@a s-1@b uncountable"},
		"its set is orphaned":    {func(s *Sources, _ *Owner) { orphan(s) }, "s-0@a s-1@b! uncountable"},
		"its set is deleted":     {func(s *Sources, _ *Owner) { orphan(s); s.Pods[0].Terminating = true }, "s-0@a! uncountable"},
		"an edit leaves it out":  {func(s *Sources, _ *Owner) { operate(s); s.SpecChanged = true }, "s-0@a"},
		"but it was down before": {func(s *Sources, _ *Owner) {
			operate(s)
			s.SpecChanged, s.Status.DownMembers = true, []api.DownMember{{ID: "s-1"}}
		}, "s-0@a s-1@b!"},
		"or before an edit that was put off": {func(s *Sources, _ *Owner) {
			operate(s)
			s.SpecChanged, s.Record.Roster = true, FreezeRoster(s.Record, &api.Status{DownMembers: []api.DownMember{{ID: "s-1"}}})
		}, "s-0@a s-1@b!"},
		"an orphan outlasts a typo": {func(s *Sources, _ *Owner) {
			orphan(s)
			s.Record.Roster = TakeCensus(s).Members.Roster()
			s.Pods, s.SpecChanged, s.Status.DownMembers = nil, true, []api.DownMember{{ID: "s-1"}}
		}, "s-1@b!"},
		"its set is made again, smaller": {func(s *Sources, set *Owner) {
			s.Pods, set.Replicas, s.Record.Roster[1].Owner = s.Pods[:1], 1, ownerUnknown
		}, "s-0@a"},
		"an excuse leaves no member alone": {func(s *Sources, _ *Owner) { operate(s); s.Spec.Excused = []string{"s-1"} }, "s-0@a s-1@b!"},
		"an excuse forgets a replaced id": {func(s *Sources, _ *Owner) {
			s.Record.Roster, s.Spec.Excused = append(s.Record.Roster, record.Entry{ID: "t", Owner: ownerUnknown}), []string{"t"}
		}, "s-0@a s-1@b"},
		"a node lacks the label": {func(s *Sources, _ *Owner) { s.Nodes["b1"].Labels = nil }, "s-0@a s-1@?node/b1"},
		"a pod lacks an id":      {func(s *Sources, _ *Owner) { s.Pods[1].Labels = nil }, "s-0@a MissingID"},
		"two pods share an id":   {func(s *Sources, _ *Owner) { s.Pods[1].Labels = s.Pods[0].Labels }, "s-0@a DuplicateID"},
	} {
		from, set := twoMembers()
		c.edit(from, set)
		census := TakeCensus(from)
		var got []string
		for _, m := range census.Members {
			got = append(got, m.ID+"@"+m.Domain+map[bool]string{true: "!"}[m.Down()])
		}
		if census.Uncountable {
			got = append(got, "uncountable")
		}
		if census.Fault != nil {
			got = append(got, string(census.Fault.Reason))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
