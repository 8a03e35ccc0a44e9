package informers

import (
	"context"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/kube"
)

// factory is a shared informer factory, typed or dynamic.
type factory interface {
	Start(stop <-chan struct{})
	Shutdown()
}

// guardWatch is a set of informers that runs while some guard needs it. Its
// fields are under Drains.mu.
type guardWatch struct {
	stop context.CancelFunc
	// answered says that its caches have filled, or else refusal says why they cannot.
	answered bool
	refusal  string
}

// memberWatch serves the guards that share a namespace and a selector.
type memberWatch struct {
	guardWatch
	pods        *Cache[memberPod]
	podsOn      func(node string) []*memberPod
	replicaSets *Cache[podOwner]
}

func (w *memberWatch) states() []*admission.Pod {
	pods := w.pods.List()
	states := make([]*admission.Pod, len(pods))
	for i, pod := range pods {
		states[i] = &pod.state
	}
	return states
}

// namespaceWatch serves the guards in one namespace.
type namespaceWatch struct {
	guardWatch
	budgets      *Cache[guardedBudget]
	statefulSets *Cache[podOwner]
}

func (d *Drains) rewatch() {
	select {
	case d.stale <- struct{}{}:
	default:
	}
}

// matchWatches starts and stops watches to fit the guards, and reports whether all have answered.
func (d *Drains) matchWatches(ctx context.Context) (complete bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	scopes, namespaces := map[Scope]bool{}, map[string]bool{}
	var labelsInUse []string
	complete = true
	for _, g := range d.liveGuards() {
		if namespaces[g.Namespace] = true; d.namespaces[g.Namespace] == nil {
			d.namespaces[g.Namespace] = d.watchNamespace(ctx, g.Namespace)
		}
		if scopes[g.members] = true; g.fault == "" && d.members[g.members] == nil {
			d.members[g.members] = d.watchMembers(ctx, g.members)
		}
		if domain := g.Spec.FailureDomain; domain != nil && !slices.Contains(labelsInUse, domain.TopologyKey) {
			labelsInUse = append(labelsInUse, domain.TopologyKey)
		}
		complete = complete && d.answered(g)
	}
	d.labelsInUse.Store(&labelsInUse)

	maps.DeleteFunc(d.namespaces, func(name string, watch *namespaceWatch) bool {
		if !namespaces[name] {
			watch.stop()
		}
		return !namespaces[name]
	})
	maps.DeleteFunc(d.members, func(scope Scope, watch *memberWatch) bool {
		if !scopes[scope] {
			watch.stop()
			for _, pod := range watch.pods.List() {
				d.NodeChanged(pod.state.Node)
			}
		}
		return !scopes[scope]
	})
	return complete
}

func (d *Drains) answered(g *drainGuard) bool {
	space, members := d.namespaces[g.Namespace], d.members[g.members]
	return space != nil && space.answered && (g.fault != "" || members != nil && members.answered)
}

func (d *Drains) watchMembers(ctx context.Context, scope Scope) *memberWatch {
	typed := Factory(d.env, scope)
	w := &memberWatch{
		pods:        trimPaged(typed, scope, d.env.Core.CoreV1().Pods(scope.Namespace), trimMember),
		replicaSets: trimPaged(typed, scope, d.env.Core.AppsV1().ReplicaSets(scope.Namespace), trimReplicaSet),
	}
	w.podsOn = w.pods.Index("node", func(pod *memberPod) string { return pod.state.Node })
	w.pods.Handle("member", memberChanged, func(*memberPod) { d.Replan() })
	w.pods.Handle("member-moved", memberMoved, func(pod *memberPod) { d.NodeChanged(pod.state.Node) })
	w.replicaSets.Handle("owner", podOwnerChanged, func(*podOwner) { d.Replan() })
	d.start(ctx, &w.guardWatch, []Waiter{w.pods, w.replicaSets}, typed)
	return w
}

func (d *Drains) watchNamespace(ctx context.Context, namespace string) *namespaceWatch {
	typed, custom := Factory(d.env, Scope{Namespace: namespace}), DynamicFactory(d.env, Scope{Namespace: namespace})
	w := &namespaceWatch{
		budgets:      Foreign(custom, d.Budgets.Resource, trimGuardedBudget),
		statefulSets: Trim(typed.Apps().V1().StatefulSets().Informer(), trimStatefulSet),
	}
	w.budgets.Handle("budget", guardedBudgetChanged, func(*guardedBudget) { d.Replan() })
	w.statefulSets.Handle("owner", podOwnerChanged, func(*podOwner) { d.Replan() })
	d.start(ctx, &w.guardWatch, []Waiter{w.budgets, w.statefulSets}, typed, custom)
	return w
}

// start runs a watch, and notes each refusal until its caches have filled.
func (d *Drains) start(ctx context.Context, w *guardWatch, caches []Waiter, factories ...factory) {
	ctx, w.stop = context.WithCancel(ctx)
	d.keep(ctx, factories...)
	d.running.Go(func() {
		for {
			err, refusal := WaitAll(ctx, caches...), ""
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				refusal = "Bulkhead cannot " + kube.Explain(err).Error()
				klog.FromContext(ctx).Error(kube.Explain(err), "A guard is blocked")
			}
			d.mu.Lock()
			w.answered, w.refusal = true, refusal
			d.mu.Unlock()
			if d.rewatch(); err == nil {
				return
			}
		}
	})
}

// keep runs factories until ctx ends.
func (d *Drains) keep(ctx context.Context, factories ...factory) {
	for _, f := range factories {
		f.Start(ctx.Done())
	}
	d.running.Go(func() {
		<-ctx.Done()
		for _, f := range factories {
			f.Shutdown()
		}
	})
}
