package ceph

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

const (
	// rookStall is how long Rook may stay at one step while nothing else keeps a node waiting.
	// It can itself be waiting for that node: for a mon that has left it, or a Job that needs it.
	rookStall = 2 * time.Minute
	// waitGap is longer than the time between two checks for a node that waits.
	waitGap = 30 * time.Second

	rookUpdating = "Rook is updating the cluster, and restarts daemons without asking a budget: " +
		"wait for the CephCluster's condition Progressing to end, or to stay at one step for 2 minutes"
)

// rookCluster is what a check reads of a CephCluster.
type rookCluster struct {
	Spec struct {
		External struct {
			Enable bool `json:"enable"`
		} `json:"external"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// listClusters reads live. Without Rook's CRD there are none.
func listClusters(ctx context.Context, env *kube.Env, namespace string) ([]rookCluster, error) {
	list, err := env.Dynamic.Resource(api.CephClusters).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look for a CephCluster: %w", kube.Explain(err))
	}
	clusters := make([]rookCluster, len(list.Items))
	for i := range list.Items {
		if err := kube.Decode(&list.Items[i], &clusters[i]); err != nil {
			return nil, fmt.Errorf("read the CephCluster %s: %w", list.Items[i].GetName(), err)
		}
	}
	return clusters, nil
}

// awaitRook says why no new turn may begin on account of Rook's operator, or nothing.
func (c *cluster) awaitRook(ctx context.Context, p *patience) string {
	step, err := c.rookStep(ctx)
	if err != nil {
		return err.Error()
	}
	if step == "" || p.waited(step, c.clock.Now()) >= rookStall {
		return ""
	}
	return rookUpdating
}

// rookStep identifies the step of the orchestration that is running, or is empty.
func (c *cluster) rookStep(ctx context.Context) (string, error) {
	clusters, err := listClusters(ctx, c.env, c.namespace)
	if err != nil || len(clusters) != 1 { // Rook ignores two in one namespace
		return "", err
	}
	// Rook's health check writes over the phase, but leaves this condition.
	progress := meta.FindStatusCondition(clusters[0].Status.Conditions, "Progressing")
	if progress == nil || progress.Status != metav1.ConditionTrue {
		return "", nil
	}
	// An operator that a drain has evicted leaves the condition as it was.
	operators, err := c.env.Core.CoreV1().Pods(c.options.RookNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + operatorApp})
	if err != nil {
		return "", fmt.Errorf("look for Rook's operator: %w", kube.Explain(err))
	}
	if len(operators.Items) > 0 && !slices.ContainsFunc(operators.Items, func(pod corev1.Pod) bool { return serving(&pod) }) {
		return "", nil
	}
	return progress.LastTransitionTime.String() + " " + progress.Message, nil
}

// patience times an unbroken wait for one step. Time in which something else was in the way does not
// count: Rook waits for clean PGs too, and would go on at the very moment that a drain does.
type patience struct {
	mu          sync.Mutex
	step        string
	since, last time.Time
}

func (p *patience) waited(step string, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step != p.step || now.Sub(p.last) > waitGap {
		p.step, p.since = step, now
	}
	p.last = now
	return now.Sub(p.since)
}
