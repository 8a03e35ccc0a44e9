package snapshot

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/members"
	"bulkhead.dev/bulkhead/internal/planner"
)

// followed is one version of a guard, with the caches that it needs. It never changes.
type followed struct {
	guard     *informers.Guard
	rules     *planner.Rules
	namespace *namespace
	// selection is nil if the spec is not valid.
	selection *selection
}

// namespace serves the guards in one.
type namespace struct {
	budgets      *informers.Cache[informers.Budget]
	statefulSets *informers.Cache[informers.Owner]
}

// selection serves the guards that share a namespace and a selector.
type selection struct {
	scope       informers.Scope
	pods        *informers.Cache[informers.Member]
	podsOn      func(node string) []*informers.Member
	replicaSets *informers.Cache[informers.Owner]
}

// follow opens and closes watches to fit the guards, and returns those. It leaves
// out guards that are being deleted, whose budgets are the garbage collector's.
func (s *Source) follow() (guards []*followed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.followed
	s.followed = make(map[types.UID]*followed, len(known))
	namespaces, selections, nodeLabels := sets.New[*namespace](), sets.New[*selection](), sets.New[string]()
	for _, g := range slices.DeleteFunc(s.guards.List(), func(g *informers.Guard) bool { return g.DeletionTimestamp != nil }) {
		f := known[g.UID]
		if f == nil || f.guard != g {
			f = s.followOne(g)
		}
		s.followed[g.UID] = f
		guards = append(guards, f)
		namespaces.Insert(f.namespace)
		selections.Insert(f.selection)
		nodeLabels.Insert(f.rules.Limits.Placement.NodeLabel)
	}
	s.nodeLabels.Store(new(nodeLabels.UnsortedList()))
	s.closeAllBut(namespaces, selections)
	return guards
}

func (s *Source) followOne(g *informers.Guard) *followed {
	f := &followed{guard: g, rules: planner.ReadRules(&g.Spec, health.Describe, g.Fault), namespace: s.watchNamespace(g.Namespace)}
	if f.rules.SpecError == nil {
		f.selection = s.watchSelection(informers.Scope{Namespace: g.Namespace, Labels: f.rules.Selector.String()})
	}
	return f
}

func (s *Source) watchNamespace(name string) *namespace {
	if s.namespaces[name] == nil {
		n := &namespace{budgets: s.watchBudgets(name), statefulSets: s.watches.StatefulSets(name)}
		n.statefulSets.Handle("owner", informers.OwnerChanged, func(*informers.Owner) { s.Replan() })
		s.replanOnFailure(n.statefulSets)
		s.namespaces[name] = n
	}
	return s.namespaces[name]
}

func (s *Source) watchSelection(scope informers.Scope) *selection {
	if s.selections[scope] == nil {
		l := &selection{scope: scope, pods: s.watches.Members(scope), replicaSets: s.watches.ReplicaSets(scope)}
		l.podsOn = l.pods.Index("node", func(pod *informers.Member) string { return pod.State.Node })
		l.pods.Handle("member", informers.MemberChanged, func(*informers.Member) { s.Replan() })
		l.pods.Handle("member-moved", informers.MemberMoved, func(pod *informers.Member) { s.NodeChanged(pod.State.Node) })
		l.replicaSets.Handle("owner", informers.OwnerChanged, func(*informers.Owner) { s.Replan() })
		s.replanOnFailure(l.pods, l.replicaSets)
		s.selections[scope] = l
	}
	return s.selections[scope]
}

func (s *Source) closeAllBut(namespaces sets.Set[*namespace], selections sets.Set[*selection]) {
	for name, n := range s.namespaces {
		if !namespaces.Has(n) {
			n.statefulSets.Close()
			delete(s.namespaces, name)
		}
	}
	s.closeIdleBudgets()
	for scope, l := range s.selections {
		if selections.Has(l) {
			continue
		}
		l.pods.Close()
		l.replicaSets.Close()
		delete(s.selections, scope)
		for _, pod := range l.pods.List() {
			s.NodeChanged(pod.State.Node)
		}
	}
}

func (f *followed) filled() bool {
	return f.namespace.budgets.Filled() && f.namespace.statefulSets.Filled() &&
		(f.selection == nil || f.selection.pods.Filled() && f.selection.replicaSets.Filled())
}

// failure says why one of the guard's caches cannot be relied on, or is nil.
func (f *followed) failure() error {
	err := cmp.Or(f.namespace.budgets.Failure(), f.namespace.statefulSets.Failure())
	if f.selection != nil {
		err = cmp.Or(err, f.selection.pods.Failure(), f.selection.replicaSets.Failure())
	}
	return kube.Explain(err)
}

func (f *followed) filling() bool { return !f.filled() && f.failure() == nil }

// read takes the failure, if any, from before the surroundings were read.
func (f *followed) read(around *planner.Surroundings, failure error) *planner.Guard {
	g := &planner.Guard{
		DrainGuard: &f.guard.DrainGuard, Rules: f.rules, Surroundings: around, WatchError: failure,
		Budget: f.namespace.budgets.Get(f.guard.Namespace, f.guard.Name),
	}
	if f.selection != nil && failure == nil {
		g.Pods, g.PodsVersion = f.selection.readPods()
		g.ReplicaSets = readOwners(f.selection.replicaSets)
	}
	return g
}

// read takes the version first: the budgets then have every change up to it.
func (n *namespace) read() *planner.Surroundings {
	return &planner.Surroundings{
		BudgetsVersion: n.budgets.Version(), Budgets: n.budgets.List(), StatefulSets: members.IndexStatefulSets(readOwners(n.statefulSets)),
	}
}

func (l *selection) readPods() (pods []*members.Pod, version string) {
	version = l.pods.Version()
	cached := l.pods.List()
	pods = make([]*members.Pod, len(cached))
	for i, pod := range cached {
		pods[i] = &pod.State
	}
	return pods, version
}

func readOwners(cache *informers.Cache[informers.Owner]) (owners []*members.Owner) {
	for _, owner := range cache.List() {
		owners = append(owners, &owner.State)
	}
	return owners
}
