// Package workqueue holds Bulkhead's one worker loop: a rate-limited queue of
// keys, and the goroutines that hand them to a controller's sync func.
package workqueue

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/kube"
)

const firstBackoff = 5 * time.Millisecond

// Queue hands each key to one worker at a time, and retries a key that fails
// until it succeeds.
type Queue[K comparable] struct {
	name string
	keys workqueue.TypedRateLimitingInterface[K]
	sync func(context.Context, K) error
}

// New returns a queue whose retries back off to at most maxBackoff. The name
// appears in logs and metrics.
func New[K comparable](name string, maxBackoff time.Duration, sync func(context.Context, K) error) *Queue[K] {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstBackoff, maxBackoff)
	keys := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[K]{Name: name})
	return &Queue[K]{name: name, keys: keys, sync: sync}
}

// Add queues key, unless it is already waiting.
func (q *Queue[K]) Add(key K) { q.keys.Add(key) }

// AddAfter queues key after delay. Of several delays for a key, the shortest counts.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) { q.keys.AddAfter(key, delay) }

// Run works the queue until ctx ends, and returns once every worker has.
func (q *Queue[K]) Run(ctx context.Context, workers int) {
	ctx = klog.NewContext(ctx, klog.LoggerWithName(klog.FromContext(ctx), q.name))
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	q.keys.ShutDown()
	running.Wait()
}

func (q *Queue[K]) next(ctx context.Context) bool {
	key, shutDown := q.keys.Get()
	if shutDown {
		return false
	}
	defer q.keys.Done(key)
	if ctx.Err() != nil {
		return false
	}

	err := q.try(ctx, key)
	switch {
	case err == nil:
		q.keys.Forget(key)
		return true
	case ctx.Err() != nil:
		return false
	case kube.OnlyConflicts(err):
		klog.FromContext(ctx).V(2).Info("Lost a race, will look again", "key", key, "err", err)
	default:
		klog.FromContext(ctx).Error(kube.Explain(err), "Sync failed, will retry", "key", key)
	}
	q.keys.AddRateLimited(key)
	return true
}

// try turns a panic into that key's error, so that other keys go on.
func (q *Queue[K]) try(ctx context.Context, key K) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return q.sync(ctx, key)
}
