package planner

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/settings"
)

// scene is a cluster whose plans are carried out at once. A node's zone is its first letter.
type scene struct {
	Snapshot
	plan   *Plan
	events []event.Event
	// counted is the status that Kubernetes gives each budget.
	counted policyv1.PodDisruptionBudgetStatus
}

var (
	zones  = api.Spec{FailureDomain: &api.FailureDomain{TopologyKey: "zone"}}
	quorum = api.Spec{Quorum: &api.Quorum{}}
)

func newScene() *scene {
	return &scene{Snapshot: Snapshot{
		Now: time.Unix(1e9, 0), Settings: settings.Defaults(), Nodes: map[string]*members.Node{},
		HasCanary: func(string) bool { return true }, CanaryRefusal: func(string) string { return "" }, Evictions: map[string]*budget.Evictions{},
	}}
}

// add guards a StatefulSet with a member on each of the nodes.
func (s *scene) add(name string, spec api.Spec, nodes ...string) *Guard {
	spec.MemberLabel, spec.SettleSeconds = appsv1.StatefulSetPodNameLabel, 5
	spec.Selector.MatchLabels = map[string]string{"app": name}
	g := &Guard{
		DrainGuard: &api.DrainGuard{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, Spec: spec},
	}
	g.setReplicas(len(nodes))
	for i, node := range nodes {
		id := name + "-" + strconv.Itoa(i)
		s.Nodes[node] = &members.Node{Name: node, UID: types.UID(node), Ready: true, Labels: map[string]string{"zone": node[:1]}}
		g.Pods = append(g.Pods, &members.Pod{
			Name: id, UID: types.UID(id), Node: node, Ready: true, OwnerKind: members.StatefulSet, OwnerName: name,
			Labels: map[string]string{"app": name, spec.MemberLabel: id},
		})
	}
	s.Guards = append(s.Guards, g)
	return g
}

func (g *Guard) setReplicas(replicas int) {
	set := &members.Owner{Kind: members.StatefulSet, Name: g.Name, Replicas: replicas, Template: g.Spec.Selector.MatchLabels}
	g.Surroundings = &Surroundings{StatefulSets: members.IndexStatefulSets([]*members.Owner{set})}
}

// order makes the guard's StatefulSet OrderedReady.
func (g *Guard) order(replicas int) {
	set := &members.Owner{Kind: members.StatefulSet, Name: g.Name, Replicas: replicas, Template: g.Spec.Selector.MatchLabels, Ordered: true}
	g.StatefulSets = members.IndexStatefulSets([]*members.Owner{set})
}

// operate gives the guard's pods a custom owner.
func (g *Guard) operate() {
	g.StatefulSets = members.IndexStatefulSets(nil)
	for _, pod := range g.Pods {
		pod.OwnerKind = ""
	}
}

// after lets time pass, and plans until nothing changes.
func (s *scene) after(d time.Duration) {
	s.Now = s.Now.Add(d)
	for _, g := range s.Guards {
		g.Rules = ReadRules(&g.Spec, health.Describe, nil)
	}
	for round, changed := 0, true; changed; round++ {
		if round > 1000 {
			panic("the plan never comes to rest")
		}
		s.plan, changed = Decide(&s.Snapshot), false
		s.Carried = s.plan.Carried
		for _, node := range s.plan.Watch {
			if s.Evictions[node] == nil {
				changed, s.Evictions[node] = true, &budget.Evictions{}
			}
		}
		for _, out := range s.plan.Guards {
			g := out.Guard
			if out.Shut != nil { // it is written first, and the next plan sees only that
				out.Change, out.Status = *out.Shut, nil
			}
			if out.Status != nil {
				g.Status = *out.Status
			}
			if !out.Changed {
				continue
			}
			changed, g.Unchanged, s.events = true, s.Now, append(s.events, out.Events...)
			selector := g.Selector
			if out.Record != nil && out.Record.SpecHash != g.specHash {
				selector = g.Budget.Selector
			}
			if g.Budget = nil; out.Record != nil {
				g.Budget = &budget.Budget{Selector: selector, Ours: true, Owner: g.UID, Intact: true, Record: out.Record}
				g.Budget.Status = s.counted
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

// queue gives each draining node as name:reason, in queue order.
func (s *scene) queue() (all []string) {
	for _, d := range s.plan.Queue {
		reason := "in"
		if len(d.Waits) > 0 {
			reason = string(d.Waits[0].Reason)
		}
		all = append(all, d.Node+":"+reason)
	}
	return all
}
