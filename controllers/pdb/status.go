package pdb

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/workqueue"
)

// statusDelay lets the steps of one change end in one write.
const statusDelay = 100 * time.Millisecond

// statusWriter writes statuses on a queue of its own, so that no admission or
// revocation waits behind them.
type statusWriter struct {
	env   *kube.Env
	queue *workqueue.Queue[types.UID]

	mu     sync.Mutex
	wanted map[types.UID]*wantedStatus
}

// wantedStatus is a status that the cache does not show yet.
type wantedStatus struct {
	namespace, name string
	status          *api.Status
	written         bool
	// version is the guard's resourceVersion once it is written.
	version string
}

func newStatusWriter(env *kube.Env) *statusWriter {
	w := &statusWriter{env: env, wanted: map[types.UID]*wantedStatus{}}
	w.queue = workqueue.New("status", 30*time.Second, w.sync)
	return w
}

// overlay shows the planner each guard with the status that it last asked for.
func (w *statusWriter) overlay(s *admission.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	unseen := map[types.UID]*wantedStatus{}
	for _, g := range s.Guards {
		wanted := w.wanted[g.UID]
		if wanted == nil || wanted.written && newer(g.ResourceVersion, wanted.version) {
			continue
		}
		guard := *g.DrainGuard
		guard.Status = *wanted.status
		g.DrainGuard, unseen[g.UID] = &guard, wanted
	}
	w.wanted = unseen
}

// set queues a write, and reports whether the status differs from the guard's.
func (w *statusWriter) set(g *api.DrainGuard, status *api.Status) bool {
	if equality.Semantic.DeepEqual(&g.Status, status) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted[g.UID] = &wantedStatus{namespace: g.Namespace, name: g.Name, status: status}
	w.queue.AddAfter(g.UID, statusDelay)
	return true
}

func (w *statusWriter) sync(ctx context.Context, uid types.UID) error {
	w.mu.Lock()
	wanted := w.wanted[uid]
	w.mu.Unlock()
	if wanted == nil || wanted.written {
		return nil
	}
	status, err := json.Marshal(wanted.status)
	if err != nil {
		return fmt.Errorf("encode the status of guard %s/%s: %w", wanted.namespace, wanted.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, uid, status)
	guard, err := w.env.Dynamic.Resource(api.DrainGuards).Namespace(wanted.namespace).
		Patch(ctx, wanted.name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("write the status of guard %s/%s: %w", wanted.namespace, wanted.name, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted.written, wanted.version = true, guard.GetResourceVersion()
	return nil
}
