package pdb

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/keymutex"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/commit"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/planner"
	"bulkhead.dev/bulkhead/workqueue"
)

// statusDelay lets the steps of one change end in one write.
const statusDelay = 100 * time.Millisecond

// statusWriter writes statuses apart from the budgets, so that no admission or revocation waits behind them.
type statusWriter struct {
	env *kube.Env
	// answers are the statuses that follow an edit of their guard: a person is waiting for those.
	answers, others *workqueue.Queue[types.UID]
	// writing keeps the two queues from writing for one guard at once.
	writing keymutex.KeyMutex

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
	w := &statusWriter{env: env, writing: keymutex.NewHashed(256), wanted: map[types.UID]*wantedStatus{}}
	w.answers, w.others = workqueue.New("status-answers", 30*time.Second, w.sync), workqueue.New("status", 30*time.Second, w.sync)
	return w
}

// overlay shows the planner each guard with the status that it last asked for.
func (w *statusWriter) overlay(s *planner.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	unseen := map[types.UID]*wantedStatus{}
	for _, g := range s.Guards {
		wanted := w.wanted[g.UID]
		if wanted == nil || wanted.written && commit.Newer(g.ResourceVersion, wanted.version) {
			continue
		}
		guard := *g.DrainGuard
		guard.Status = *wanted.status
		g.DrainGuard, unseen[g.UID] = &guard, wanted
	}
	w.wanted = unseen
}

// set queues a write.
func (w *statusWriter) set(g *api.DrainGuard, status *api.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted[g.UID] = &wantedStatus{namespace: g.Namespace, name: g.Name, status: status}
	if g.Status.Phase != "" && g.Status.ObservedGeneration != status.ObservedGeneration {
		w.answers.AddAfter(g.UID, statusDelay)
	} else {
		w.others.AddAfter(g.UID, statusDelay)
	}
}

func (w *statusWriter) sync(ctx context.Context, uid types.UID) error {
	w.writing.LockKey(string(uid))
	defer w.writing.UnlockKey(string(uid)) //nolint:errcheck // it never fails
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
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
