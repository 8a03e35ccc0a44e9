package snapshot

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/kube"
)

// WatchNodes has the pods on these nodes watched, with the budgets of their namespaces, and those on no other node.
func (s *Source) WatchNodes(nodes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := sets.New(nodes...)
	for node := range wanted.Difference(sets.KeySet(s.nodePods)) {
		s.nodePods[node] = s.watches.NodePods(node)
		s.nodePods[node].Handle("node-pod", informers.NodePodChanged, func(*informers.NodePod) { s.Replan() })
	}
	for node := range sets.KeySet(s.nodePods).Difference(wanted) {
		s.nodePods[node].Close()
		delete(s.nodePods, node)
	}
	s.closeIdleBudgets()
}

// WaitForNodes is WatchNodes, which returns once snapshots have the evictions of them all, or with the reason why they cannot.
func (s *Source) WaitForNodes(ctx context.Context, nodes sets.Set[string]) error {
	s.WatchNodes(nodes.UnsortedList())
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		evictions, err := s.readEvictions()
		return len(evictions) == len(nodes), err
	})
}

func (s *Source) watchBudgets(namespace string) *informers.Cache[informers.Budget] {
	if s.budgets[namespace] == nil {
		s.budgets[namespace] = s.watches.Budgets(s.Budgets.Resource, namespace)
		s.budgets[namespace].Handle("budget", informers.BudgetChanged, func(*informers.Budget) { s.Replan() })
		s.replanOnFailure(s.budgets[namespace])
	}
	return s.budgets[namespace]
}

// closeIdleBudgets closes the watches of namespaces with no guard, and no pod on a watched node.
func (s *Source) closeIdleBudgets() {
	wanted := sets.KeySet(s.namespaces)
	for _, pods := range s.nodePods {
		for _, pod := range pods.List() {
			wanted.Insert(pod.Namespace)
		}
	}
	for namespace := range sets.KeySet(s.budgets).Difference(wanted) {
		s.budgets[namespace].Close()
		delete(s.budgets, namespace)
	}
}

// readEvictions leaves out the nodes whose caches have yet to fill, or have failed. It returns one such failure.
func (s *Source) readEvictions() (all map[string]*budget.Evictions, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all = map[string]*budget.Evictions{}
	for node, pods := range s.nodePods {
		evictions, namespaces := &budget.Evictions{}, sets.New[string]()
		filled, err := pods.Filled(), pods.Failure()
		for _, pod := range pods.List() {
			if pod.State != nil {
				evictions.Pods = append(evictions.Pods, pod.State)
				namespaces.Insert(pod.Namespace)
			}
		}
		for namespace := range namespaces {
			budgets := s.watchBudgets(namespace)
			filled, err = filled && budgets.Filled(), cmp.Or(err, budgets.Failure())
			evictions.Budgets = append(evictions.Budgets, budgets.List()...)
		}
		if filled && err == nil {
			all[node] = evictions
		}
		failure = cmp.Or(failure, err)
	}
	return all, kube.Explain(failure)
}
