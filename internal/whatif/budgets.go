package whatif

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/planner"
)

// waitBudget is the reason of an obstacle that no guard puts up.
const waitBudget api.WaitReason = "Budget"

// readEvictions returns the pods that a drain of the node would evict through a budget, and all budgets.
func (c *Cluster) readEvictions(ctx context.Context, node string) ([]corev1.Pod, []*policyv1.PodDisruptionBudget, error) {
	pods, err := c.env.Core.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, nil, fmt.Errorf("list the node's pods: %w", err)
	}
	list, err := c.env.Dynamic.Resource(c.source.Budgets.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("list budgets: %w", err)
	}
	budgets := make([]*policyv1.PodDisruptionBudget, len(list.Items))
	for i := range list.Items {
		if budgets[i], err = kube.DecodeBudget(&list.Items[i]); err != nil {
			return nil, nil, err
		}
	}
	return pods.Items, budgets, nil
}

// judgeBudgets adds what the eviction API would say of the budgets that the planner does not speak for.
func (a *Answer) judgeBudgets(pods []corev1.Pod, budgets []*policyv1.PodDisruptionBudget, plan *planner.Plan) {
	planned := map[string]bool{}
	for _, out := range plan.Guards {
		planned[out.Guard.Key()] = out.Record != nil && out.Guard.SpecError == nil
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !meetsBudgets(&pod) })
	covered := map[*corev1.Pod]string{}
	for _, pdb := range budgets {
		key, selector := pdb.Namespace+"/"+pdb.Name, budget.Read(pdb).Selector
		var spending []string
		for i := range pods {
			pod := &pods[i]
			if pod.Namespace != pdb.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			if other, twice := covered[pod]; twice {
				a.Obstacles = append(a.Obstacles, Obstacle{Budget: key, Reason: waitBudget, Message: fmt.Sprintf(
					"it and %s both select pod %s, which Kubernetes then refuses to evict; delete or narrow one", other, pod.Name)})
			}
			covered[pod] = pdb.Name
			if spends(pod, pdb) {
				spending = append(spending, pod.Name)
			}
		}
		names, status := Few(spending), pdb.Status
		switch {
		case len(spending) == 0 || planned[key]:
		case status.DisruptionsAllowed <= 0 || status.ObservedGeneration < pdb.Generation:
			a.Obstacles = append(a.Obstacles, Obstacle{Budget: key, Reason: waitBudget, Message: fmt.Sprintf(
				"it allows no eviction of %s, with %d pods healthy and %d wanted; repair or add pods, or loosen it",
				names, status.CurrentHealthy, status.DesiredHealthy)})
		case int(status.DisruptionsAllowed) < len(spending):
			a.Notes = append(a.Notes, fmt.Sprintf("budget %s lets %s leave only %d at a time", key, names, status.DisruptionsAllowed))
		}
	}
}

// meetsBudgets is false of a pod that a drain leaves alone, or that Kubernetes evicts without asking a budget.
func meetsBudgets(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	daemon := owner != nil && owner.Kind == "DaemonSet" && strings.HasPrefix(owner.APIVersion, "apps/")
	idle := slices.Contains([]corev1.PodPhase{corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase)
	return !mirror && !daemon && !idle && pod.DeletionTimestamp == nil
}

// spends is false of an unready pod that a budget lets go for free.
func spends(pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	free := ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy
	return ready || !free
}
