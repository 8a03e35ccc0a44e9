package admission

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/settings"
)

// scene is a cluster whose plans are carried out at once. A node's zone is its first letter.
type scene struct {
	Snapshot
	plan    *Plan
	notices []Notice
}

var (
	zones  = api.Spec{FailureDomain: &api.FailureDomain{TopologyKey: "zone"}}
	quorum = api.Spec{Quorum: &api.Quorum{}}
)

func newScene() *scene {
	return &scene{Snapshot: Snapshot{
		Now: time.Unix(1e9, 0), Settings: settings.Defaults(), Nodes: map[string]*Node{},
		HasCanary: func(string) bool { return true }, Cordons: map[types.UID]time.Time{},
	}}
}

// add guards a StatefulSet with a member on each of the nodes.
func (s *scene) add(name string, spec api.Spec, nodes ...string) *Guard {
	spec.MemberLabel, spec.SettleSeconds = appsv1.StatefulSetPodNameLabel, 5
	g := &Guard{
		DrainGuard: &api.DrainGuard{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, Spec: spec},
		Selector:   labels.SelectorFromSet(labels.Set{"app": name}),
		Owners:     []*Owner{{Kind: StatefulSet, Name: name, Replicas: len(nodes), Template: map[string]string{"app": name}}},
	}
	for i, node := range nodes {
		id := name + "-" + strconv.Itoa(i)
		s.Nodes[node] = &Node{Name: node, UID: types.UID(node), Ready: true, Labels: map[string]string{"zone": node[:1]}}
		g.Pods = append(g.Pods, &Pod{
			Name: id, UID: types.UID(id), Node: node, Ready: true, OwnerKind: StatefulSet, OwnerName: name,
			Labels: map[string]string{"app": name, spec.MemberLabel: id},
		})
	}
	s.Guards = append(s.Guards, g)
	return g
}

// after lets time pass, and plans until nothing changes.
func (s *scene) after(d time.Duration) {
	s.Now = s.Now.Add(d)
	for changed := true; changed; {
		s.plan, changed = Decide(&s.Snapshot), false
		for _, out := range s.plan.Guards {
			g := out.Guard
			if out.Status != nil {
				g.Status = *out.Status
			}
			if !out.Changed {
				continue
			}
			changed, g.Unchanged, s.notices = true, s.Now, append(s.notices, out.Notices...)
			if g.Budget = nil; out.Record != nil {
				g.Budget = &Budget{Name: g.Name, Ours: true, Owner: g.UID, Intact: true, Record: out.Record}
			}
		}
	}
}

// ask has nodes ask for a turn, a second apart.
func (s *scene) ask(nodes ...string) {
	s.after(0)
	for _, node := range nodes {
		s.Nodes[node].Requested = true
		s.after(time.Second)
	}
}

// standing gives each draining node as name:reason, in queue order.
func (s *scene) standing() (all []string) {
	for _, d := range s.plan.Drains {
		reason := "in"
		if len(d.Waits) > 0 {
			reason = string(d.Waits[0].Reason)
		}
		all = append(all, d.Node+":"+reason)
	}
	return all
}

func TestWhoIsAdmitted(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*scene)
		want string
	}{
		"a node joins the open domain": {func(s *scene) {
			s.add("s", zones, "a1", "a2", "b1")
			s.ask("a1", "a2", "b1")
		}, "a1:in a2:in b1:Turn"},
		"but not after another domain has asked": {func(s *scene) {
			s.add("s", zones, "a1", "a2", "b1")
			s.ask("a1", "b1", "a2")
		}, "a1:in b1:Turn a2:Turn"},
		"five voters spare two": {func(s *scene) {
			s.add("q", quorum, "a1", "b1", "c1", "d1", "e1")
			s.ask("c1", "b1", "a1")
		}, "c1:in b1:in a1:Turn"},
		"four voters spare one": {func(s *scene) {
			s.add("q", quorum, "a1", "b1", "c1", "d1")
			s.ask("a1", "b1")
		}, "a1:in b1:Turn"},
		"a size counts voters that were never seen": {func(s *scene) {
			s.add("q", api.Spec{Quorum: &api.Quorum{Size: 5}}, "a1", "b1", "c1")
			s.ask("a1")
		}, "a1:Repair"},
		"a waiter holds back only the guards that it touches": {func(s *scene) {
			s.add("one", zones, "a1", "b1")
			s.add("two", zones, "b1", "c1")
			s.add("far", zones, "d1", "e1")
			s.ask("a1", "b1", "c1", "d1")
		}, "a1:in d1:in b1:Turn c1:Turn"},
		"and none while it waits for a hold": {func(s *scene) {
			s.add("one", zones, "a1", "b1").Spec.Hold = "backup"
			s.add("two", zones, "b1", "c1")
			s.ask("b1", "c1")
		}, "c1:in b1:Hold"},
		"the broken domain may be drained, and no other": {func(s *scene) {
			s.add("s", zones, "a1", "b1", "b2").Pods[1].Ready = false
			s.ask("a1", "b2")
		}, "b2:in a1:Repair"},
		"a member with no pod is down where it last ran": {func(s *scene) {
			g := s.add("s", zones, "a1", "b1", "b2")
			s.after(0)
			g.Pods = g.Pods[:2]
			s.ask("a1", "b1")
		}, "b1:in a1:Repair"},
		"a member that is not Ready in a new guard holds its own domain": {func(s *scene) {
			s.add("s", zones, "a1", "a2", "b1").Pods[0].Ready = false
			s.ask("a2")
		}, "a2:in"},
		"but may have come from anywhere once the record is damaged": {func(s *scene) {
			g := s.add("s", zones, "a1", "a2", "b1")
			s.after(0)
			g.Pods[0].Ready, g.Budget.Record, g.Budget.Intact = false, nil, false
			s.ask("a1", "a2")
			s.after(time.Minute)
		}, "a1:Repair a2:Repair"},
		"or the budget is deleted": {func(s *scene) {
			g := s.add("s", zones, "a1", "a2", "b1")
			s.after(0)
			g.Pods[0].Ready, g.Budget = false, nil
			s.ask("a2")
			s.after(time.Minute)
		}, "a2:Repair"},
		"a member that was never seen conflicts with every domain": {func(s *scene) {
			s.add("s", zones, "a1", "b1").Owners[0].Replicas = 3
			s.ask("a1", "b1")
		}, "a1:Repair b1:Repair"},
		"a member that has moved must be Ready before it leaves again": {func(s *scene) {
			g := s.add("s", zones, "a1", "b1")
			s.add("other", zones, "c1")
			s.after(0)
			g.Pods[0].Node, g.Pods[0].Ready = "c1", false
			s.ask("c1")
		}, "c1:Repair"},
		"a voter on its way from a dirty node takes no other past the check": {func(s *scene) {
			g := s.add("q", quorum, "a1", "b1", "c1", "d1", "e1")
			g.Spec.Health = &api.Health{HTTPGet: &api.HTTPGet{Port: 80}}
			s.after(0)
			g.Evidence = &Evidence{Finding: Finding{Passed: true}, Fingerprint: s.plan.Guards[0].Question.Fingerprint}
			s.after(0)
			g.Pods[0].Node, g.Pods[0].Ready = "b1", false
			s.ask("b1")
		}, "b1:Check"},
		"a voter that is down does not leave past one that is catching up": {func(s *scene) {
			g := s.add("q", quorum, "a1", "a1", "b1", "c1")
			g.Spec.Health = &api.Health{HTTPGet: &api.HTTPGet{Port: 80}}
			s.ask("a1")
			g.Evidence = &Evidence{Finding: Finding{Passed: true}, Fingerprint: s.plan.Guards[0].Question.Fingerprint, Began: s.Now, Ended: s.Now}
			s.after(0)
			g.Pods[0].UID, g.Pods[1].Ready = "returned", false
			s.after(time.Minute)
		}, "a1:Check"},
		"an eviction in flight counts as down": {func(s *scene) {
			g := s.add("q", quorum, "a1", "b1", "c1")
			s.after(0)
			g.Pods[2].Disrupted = true
			s.ask("a1")
		}, "a1:Repair"},
		"the next waits for what was taken back to settle": {func(s *scene) {
			s.add("s", zones, "a1", "b1")
			s.ask("a1", "b1")
			s.Nodes["a1"].Requested = false
			s.after(0)
			s.after(5*time.Second - time.Millisecond)
		}, "b1:Settling"},
		"and no longer": {func(s *scene) {
			s.add("s", zones, "a1", "b1")
			s.ask("a1", "b1")
			s.Nodes["a1"].Requested = false
			s.after(0)
			s.after(5 * time.Second)
		}, "b1:in"},
		"an unused turn goes to the next": {func(s *scene) {
			s.add("s", zones, "a1", "b1")
			s.ask("a1", "b1")
			s.after(5 * time.Minute)
			s.after(5 * time.Second)
		}, "b1:in a1:Backoff"},
		"a node with a new UID loses its place": {func(s *scene) {
			s.add("s", zones, "a1", "b1", "c1")
			s.ask("a1", "b1", "c1")
			s.Nodes["b1"].UID = "new"
			s.after(time.Second)
		}, "a1:in c1:Turn b1:Turn"},
		"without canaries a cordon is enough": {func(s *scene) {
			s.add("s", zones, "a1", "b1")
			s.after(0)
			s.Settings.Canaries, s.Nodes["a1"].Cordoned = false, true
			s.after(0)
		}, "a1:in"},
		"nothing is admitted while a guard is unknown": {func(s *scene) {
			s.add("s", zones, "a1", "b1")
			s.Incomplete = true
			s.ask("a1")
		}, "a1:Settling"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.play(s)
			if got := strings.Join(s.standing(), " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEvidenceMustBeCurrentYoungAndVetted(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*scene, *Evidence)
		want  string
	}{
		"good":                   {func(*scene, *Evidence) {}, "a1:in"},
		"about other members":    {func(s *scene, _ *Evidence) { s.Guards[0].Pods[1].Restarts++ }, "a1:Check"},
		"too old":                {func(s *scene, _ *Evidence) { s.Now = s.Now.Add(MaxEvidenceAge + time.Second) }, "a1:Check"},
		"begun before the drain": {func(_ *scene, e *Evidence) { e.Began = e.Began.Add(-time.Second) }, "a1:Check"},
		"no verdict":             {func(_ *scene, e *Evidence) { e.Verdicts = nil }, "a1:Check"},
		"refused":                {func(_ *scene, e *Evidence) { e.Verdicts[0].Refusal = "no" }, "a1:Health"},
		"failed":                 {func(_ *scene, e *Evidence) { e.Passed = false }, "a1:Health"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			g := s.add("s", zones, "a1", "b1")
			g.Spec.Health = &api.Health{Ceph: &api.Ceph{Daemon: api.CephOSD}}
			s.ask("a1")
			question := s.plan.Guards[0].Question
			g.Evidence = &Evidence{
				Finding:     Finding{Passed: true, Verdicts: []Verdict{{Members: []string{"s-0"}}}},
				Fingerprint: question.Fingerprint, Candidates: question.Candidates, Began: s.Now, Ended: s.Now,
			}
			c.spoil(s, g.Evidence)
			s.after(0)
			if got := strings.Join(s.standing(), " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestBareCordonIsHintedAtOnce(t *testing.T) {
	s := newScene()
	s.add("one", zones, "a1", "b1")
	s.add("two", zones, "a1", "b1")
	s.Nodes["a1"].Cordoned, s.Cordons["a1"] = true, s.Now
	if s.after(0); len(s.notices) > 0 || !s.plan.Wake.Equal(s.Now.Add(time.Minute)) {
		t.Fatalf("at first: %v, wake at %v", s.notices, s.plan.Wake)
	}
	s.after(time.Minute)
	s.after(time.Hour)
	if diff := cmp.Diff([]Notice{{Node: "a1", Reason: "CordonedNotDraining"}}, s.notices, cmpopts.IgnoreFields(Notice{}, "Message")); diff != "" {
		t.Error(diff)
	}
}

func TestSurplusPodsSealTheBudget(t *testing.T) {
	s := newScene()
	g := s.add("s", zones, "a1", "b1", "c1")
	for replicas, want := range []Limit{LimitSealed, LimitSealed, LimitSealed, LimitClosed} {
		g.Owners[0].Replicas = replicas
		if s.after(0); g.Budget.Record.Limit != want {
			t.Errorf("with 3 pods for %d replicas the limit is %s, want %s", replicas, g.Budget.Record.Limit, want)
		}
	}
}

func TestPastALimitAGuardStaysClosed(t *testing.T) {
	for want, grow := range map[string]func(*scene){
		"more than 10000 members": func(s *scene) { s.add("z", quorum, slices.Repeat([]string{"a1"}, MaxMembers+1)...) },
		"more than 5000 nodes":    func(s *scene) { s.add("z", zones, append(hosts(MaxNodes), "a1")...) },
		"more than 1000 guards": func(s *scene) {
			for i := range MaxGuards {
				s.add("g"+strconv.Itoa(i), zones, "b1").Namespace = "n" + strconv.Itoa(i)
			}
			s.add("z", zones, "a1")
		},
	} {
		s := newScene()
		grow(s)
		s.ask("a1")
		g := s.Guards[len(s.Guards)-1]
		if !strings.Contains(g.Status.Message, want) || g.Status.Phase != api.Blocked || g.Budget.Record.Limit != LimitClosed || len(g.Budget.Record.Turn.Grants) > 0 {
			t.Errorf("want %q and a closed budget; got %q, %s, %v", want, g.Status.Message, g.Budget.Record.Limit, g.Budget.Record.Turn)
		}
	}
}

func hosts(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%c-host-%04d", 'a'+i%3, i))
	}
	return names
}

// BenchmarkDecide plans for one guard with two members a node and a health
// check, while one node is admitted and ten wait.
func BenchmarkDecide(b *testing.B) {
	for _, owner := range []string{StatefulSet, ReplicaSet} {
		for _, nodes := range []int{50, 500, 5000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", owner, nodes), func(b *testing.B) {
				s := newScene()
				g := s.add("osd", zones, slices.Repeat(hosts(nodes), 2)...)
				g.Spec.Health = &api.Health{HTTPGet: &api.HTTPGet{Port: 80}}
				if owner == ReplicaSet {
					giveEachPodADeployment(g)
				}
				s.ask("a-host-0000")
				g.Evidence = &Evidence{Finding: Finding{Passed: true}, Fingerprint: s.plan.Guards[0].Question.Fingerprint, Began: s.Now, Ended: s.Now}
				if s.ask(hosts(11)[1:]...); s.standing()[0] != "a-host-0000:in" {
					b.Fatal(s.standing())
				}
				b.ReportAllocs()
				for b.Loop() {
					Decide(&s.Snapshot)
				}
			})
		}
	}
}

func giveEachPodADeployment(g *Guard) {
	g.Owners = nil
	for _, pod := range g.Pods {
		pod.OwnerKind, pod.OwnerName = ReplicaSet, pod.Name+"-5d8f7c6b9"
		g.Owners = append(g.Owners, &Owner{Kind: ReplicaSet, Name: pod.OwnerName, Deployment: pod.Name, Revision: 1, Replicas: 1, Template: pod.Labels})
	}
}

func TestTheNextNodeIsVettedWhileTheLastCatchesUp(t *testing.T) {
	s := newScene()
	spec := zones
	spec.Health = &api.Health{Ceph: &api.Ceph{Daemon: api.CephOSD}}
	g := s.add("s", spec, "a1", "b1", "c1")
	answer := func(finding Finding) {
		q := s.plan.Guards[0].Question
		g.Evidence = &Evidence{Finding: finding, Fingerprint: q.Fingerprint, Candidates: q.Candidates, Began: s.Now, Ended: s.Now}
		s.after(0)
	}
	s.ask("a1", "b1", "c1")
	answer(Finding{Passed: true, Verdicts: []Verdict{{Members: []string{"s-0"}}}})
	g.Pods[0].UID, g.Pods[0].Ready, s.Nodes["a1"].Requested = "new", false, false
	s.after(0)
	answer(Finding{Down: []string{"s-0"}})
	if got := s.plan.Guards[0].Question.Candidates; len(got) > 0 {
		t.Errorf("while a pod is down the check is asked about %v", got)
	}

	g.Pods[0].Ready = true
	s.after(0)
	want := []Departure{{Members: []string{"s-1"}, Domain: "b", NeedsPass: true}}
	if diff := cmp.Diff(want, s.plan.Guards[0].Question.Candidates); diff != "" {
		t.Errorf("candidates (-want +got):\n%s", diff)
	}
	answer(Finding{Passed: true, Verdicts: []Verdict{{Members: []string{"s-1"}}}})
	if got := s.standing(); !slices.Equal(got, []string{"b1:in", "c1:Turn"}) {
		t.Errorf("after one answer the queue is %q", got)
	}
}
