package cephcluster

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
)

// The reasons of a CephCluster's Events, beside api.ReasonWriteFailed.
const (
	reasonDuplicateCluster   api.Reason = "DuplicateCluster"
	reasonGuardExists        api.Reason = "GuardExists"
	reasonInvalidAnnotation  api.Reason = "InvalidAnnotation"
	reasonInvalidSpec        api.Reason = "InvalidSpec"
	reasonRookManagesBudgets api.Reason = "RookManagesBudgets"
)

// warning is an Event for a CephCluster.
type warning struct {
	reason  api.Reason
	message string
}

// toldWarnings holds, by namespace, the keys of the Events that still apply.
type toldWarnings struct{ keys sync.Map }

// warn gives each of the clusters the warnings that are new. A CephCluster's status is Rook's, so what
// outlasts a restart is the Event itself: its key is its name, by which the next controller finds it.
func (c *Controller) warn(ctx context.Context, namespace string, clusters []*informers.RookCluster, warnings []warning) error {
	var current []event.Event
	for _, cluster := range clusters {
		for _, w := range warnings {
			current = append(current, w.about(cluster))
		}
	}
	told, _ := c.told.keys.LoadOrStore(namespace, []string{})
	events, now := c.env.Core.CoreV1().Events(namespace), metav1.Now()
	for _, e := range event.Untold(told.([]string), current...) {
		_, err := events.Get(ctx, e.Key, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = events.Create(ctx, &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: e.Key}, InvolvedObject: *e.About,
				Type: string(e.Type), Reason: string(e.Reason), Message: e.Message,
				Source: corev1.EventSource{Component: kube.Name}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
			}, metav1.CreateOptions{})
		}
		if err != nil {
			return fmt.Errorf("warn of %s: %w", e.Reason, err)
		}
	}
	c.told.keys.Store(namespace, event.Keys(current))
	return nil
}

func (w warning) about(cluster *informers.RookCluster) event.Event {
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, cluster.UID, w.reason, w.message) // a hash cannot fail
	return event.Event{
		About: &corev1.ObjectReference{
			APIVersion: api.CephClusters.GroupVersion().String(), Kind: clusterKind,
			Namespace: cluster.Namespace, Name: cluster.Name, UID: cluster.UID,
		},
		Type: event.Warning, Reason: w.reason, Message: w.message, Key: fmt.Sprintf("%s.%x", kube.Name, sum.Sum64()),
	}
}
