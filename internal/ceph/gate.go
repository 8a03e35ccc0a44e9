package ceph

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bulkhead.dev/bulkhead/internal/kube"
)

// Clusters is Rook's CephCluster resource.
var Clusters = schema.GroupVersionResource{Group: "ceph.rook.io", Version: "v1", Resource: "cephclusters"}

const gateLease = time.Minute

// rookGate decides whether a namespace may use what lies outside it: Rook's
// operator and --ceph-command. Anyone who can write a DrainGuard can ask for
// health.ceph, and must not gain a say over someone else's cluster by it.
type rookGate struct {
	env       *kube.Env
	namespace string
	openUntil atomic.Int64
}

type sweepingKey struct{}

// sweeping marks calls that only undo what the namespace was once allowed to do.
// They must work after its CephCluster has gone.
func sweeping(ctx context.Context) context.Context {
	return context.WithValue(ctx, sweepingKey{}, true)
}

func (g *rookGate) open(ctx context.Context) (bool, error) {
	if g.namespace == g.env.RookNamespace || ctx.Value(sweepingKey{}) != nil || time.Now().Unix() < g.openUntil.Load() {
		return true, nil
	}
	list, err := g.env.Dynamic.Resource(Clusters).Namespace(g.namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for a CephCluster: %w", kube.Explain(err))
	}
	open := slices.ContainsFunc(list.Items, func(cluster unstructured.Unstructured) bool {
		external, _, _ := unstructured.NestedBool(cluster.Object, "spec", "external", "enable")
		return !external
	})
	if open {
		g.openUntil.Store(time.Now().Add(gateLease).Unix())
	}
	return open, nil
}
