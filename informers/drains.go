package informers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Drains holds the caches that the planner and the canaries share. Nodes,
// guards and canaries are always watched; all else only where a guard asks.
type Drains struct {
	// Replan is called when the plan may have changed, and NodeChanged when a
	// node's canary may have to. Set them before Run; they must not block.
	Replan      func()
	NodeChanged func(node string)
	Budgets     *budget.Client

	env         *kube.Env
	factories   []factory
	nodes       *Cache[Node]
	guards      *Cache[drainGuard]
	canaries    *Cache[Canary]
	canaryPods  *Cache[canaryPod]
	canariesOn  func(node string) []*canaryPod
	labelsInUse atomic.Pointer[[]string]

	// stale asks Run to match the watches to the guards again.
	stale      chan struct{}
	filled     chan struct{}
	running    sync.WaitGroup
	mu         sync.RWMutex
	members    map[Scope]*memberWatch
	namespaces map[string]*namespaceWatch
}

// NewDrains sets the caches up, but starts nothing.
func NewDrains(ctx context.Context, env *kube.Env) (*Drains, error) {
	served, err := env.Serves(ctx, api.DrainGuards)
	if err != nil {
		return nil, err
	}
	if !served {
		return nil, errors.New("the DrainGuard CRD is not installed: run `kubectl apply -k manifests`")
	}
	d := &Drains{
		Replan: func() {}, NodeChanged: func(string) {}, env: env,
		stale: make(chan struct{}, 1), filled: make(chan struct{}),
		members: map[Scope]*memberWatch{}, namespaces: map[string]*namespaceWatch{},
	}
	if d.Budgets, err = budget.NewClient(ctx, env.Clients); err != nil {
		return nil, err
	}
	d.labelsInUse.Store(new([]string))

	cluster, custom := Factory(env, Scope{}), DynamicFactory(env, Scope{})
	canaries := Scope{Namespace: env.Namespace, Labels: api.NameLabel + "=" + api.CanaryName}
	own := Factory(env, canaries)
	d.factories = []factory{cluster, custom, own}
	d.nodes = trimPaged(cluster, Scope{}, env.Core.CoreV1().Nodes(), trimNode)
	d.guards = Foreign(custom, api.DrainGuards, trimDrainGuard)
	d.canaries = trimPaged(own, canaries, env.Core.AppsV1().Deployments(env.Namespace), TrimCanary)
	d.canaryPods = trimPaged(own, canaries, env.Core.CoreV1().Pods(env.Namespace), trimCanaryPod)
	d.canariesOn = d.canaryPods.Index("node", func(pod *canaryPod) string { return pod.node })

	d.nodes.Handle("node",
		func(before, after *Node) bool { return nodeChanged(before, after, *d.labelsInUse.Load()) },
		func(node *Node) { d.Replan(); d.NodeChanged(node.Name) })
	d.guards.Handle("drainguard", drainGuardChanged, func(*drainGuard) { d.rewatch() })
	d.canaries.Handle("canary", canaryChanged, func(canary *Canary) { d.NodeChanged(canary.Node) })
	d.canaryPods.Handle("canary-pod", canaryPodChanged, func(*canaryPod) { d.Replan() })
	return d, nil
}

// Run fills the caches and keeps them so until ctx ends.
func (d *Drains) Run(ctx context.Context) error {
	defer d.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d.keep(ctx, d.factories...)
	if err := WaitAll(ctx, d.nodes, d.guards, d.canaries, d.canaryPods); err != nil {
		return err
	}
	for first := true; ; {
		if complete := d.matchWatches(ctx); complete && first {
			first = false
			close(d.filled)
		}
		d.Replan()
		select {
		case <-ctx.Done():
			return nil
		case <-d.stale:
		}
	}
}

// Wait returns once the caches have filled for every guard that there was at the start.
func (d *Drains) Wait(ctx context.Context) error {
	select {
	case <-d.filled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Snapshot returns the state of the cluster, with no time, evidence or memory yet.
func (d *Drains) Snapshot() *admission.Snapshot {
	nodes := d.nodes.List()
	s := &admission.Snapshot{
		Settings: d.env.Settings.Get(), Nodes: make(map[string]*admission.Node, len(nodes)),
		HasCanary: func(node string) bool { return len(d.canariesOn(node)) > 0 },
	}
	for _, node := range nodes {
		s.Nodes[node.Name] = &node.State
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, cached := range d.liveGuards() {
		if g := d.assemble(cached); g != nil {
			s.Guards = append(s.Guards, g)
		} else {
			s.Incomplete = true
		}
	}
	return s
}

// liveGuards leaves out those being deleted, whose budgets are the garbage collector's.
func (d *Drains) liveGuards() []*drainGuard {
	return slices.DeleteFunc(d.guards.List(), func(g *drainGuard) bool { return g.DeletionTimestamp != nil })
}

// assemble returns nil while a guard's caches are filling.
func (d *Drains) assemble(cached *drainGuard) *admission.Guard {
	space, members := d.namespaces[cached.Namespace], d.members[cached.members]
	if !d.answered(cached) {
		return nil
	}
	g := &admission.Guard{DrainGuard: &cached.DrainGuard, Selector: cached.selector, Fault: cached.fault}
	if space.refusal != "" {
		g.Fault = space.refusal
		return g
	}
	for _, b := range space.budgets.List() {
		if g.Budgets = append(g.Budgets, b.state); b.Name == g.Name {
			g.Budget = b.state
		}
	}
	if g.Fault != "" {
		return g
	}
	if g.Fault = members.refusal; g.Fault != "" {
		return g
	}
	owners := slices.Concat(space.statefulSets.List(), members.replicaSets.List())
	g.Pods, g.Owners = members.states(), make([]*admission.Owner, len(owners))
	for i, owner := range owners {
		g.Owners[i] = &owner.state
	}
	return g
}

// Node returns a node, or nil.
func (d *Drains) Node(name string) *Node { return d.nodes.Get("", name) }

// Nodes returns every node.
func (d *Drains) Nodes() []*Node { return d.nodes.List() }

// Canary returns a canary Deployment, or nil.
func (d *Drains) Canary(name string) *Canary { return d.canaries.Get(d.env.Namespace, name) }

// MembersOn returns the tolerations of the member pods on a node, and whether there are any such pods.
func (d *Drains) MembersOn(node string) (tolerations []corev1.Toleration, found bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, watch := range d.members {
		for _, pod := range watch.podsOn(node) {
			if !pod.state.Finished {
				tolerations, found = append(tolerations, pod.tolerations...), true
			}
		}
	}
	return tolerations, found
}

// MayHaveMembers tells whether a roster names a node, or a guard's pods are not known.
func (d *Drains) MayHaveMembers(node string) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.ContainsFunc(d.liveGuards(), func(g *drainGuard) bool {
		if !d.answered(g) {
			return true
		}
		b := d.namespaces[g.Namespace].budgets.Get(g.Namespace, g.Name)
		return b != nil && b.state.Record != nil &&
			slices.ContainsFunc(b.state.Record.Roster, func(e admission.Entry) bool { return e.Node == node })
	})
}
