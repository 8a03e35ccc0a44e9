package cephcluster

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/kube"
)

// warnings tells each warning once. A CephCluster's status is Rook's, so the Event
// is its own record: it has a fixed name, by which a restarted controller finds it.
type warnings struct {
	mu sync.Mutex
	// standing holds, by namespace, the names of the Events that still apply.
	standing map[string]sets.Set[string]
}

func (w *warnings) tell(ctx context.Context, env *kube.Env, namespace string, clusters []*informers.RookCluster, all []warning) error {
	w.mu.Lock()
	told := w.standing[namespace]
	w.mu.Unlock()

	events, standing := env.Core.CoreV1().Events(namespace), sets.New[string]()
	for _, cluster := range clusters {
		for _, one := range all {
			event := one.event(cluster)
			if standing.Insert(event.Name); told.Has(event.Name) {
				continue
			}
			_, err := events.Get(ctx, event.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				_, err = events.Create(ctx, event, metav1.CreateOptions{})
			}
			if err != nil {
				return fmt.Errorf("warn of %s: %w", one.reason, err)
			}
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.standing == nil {
		w.standing = map[string]sets.Set[string]{}
	}
	if w.standing[namespace] = standing; len(standing) == 0 {
		delete(w.standing, namespace)
	}
	return nil
}

func (w warning) event(cluster *informers.RookCluster) *corev1.Event {
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, cluster.UID, w.reason, w.message) // a hash cannot fail
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", kube.Name, sum.Sum64())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: ceph.Clusters.GroupVersion().String(), Kind: clusterKind, Namespace: cluster.Namespace, Name: cluster.Name, UID: cluster.UID,
		},
		Type: corev1.EventTypeWarning, Reason: w.reason, Message: w.message,
		Source: corev1.EventSource{Component: kube.Name}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
