package informers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
)

// retriesWithin is longer than an informer's longest pause between two tries.
const retriesWithin = 90 * time.Second

// failing is a run of failed lists and watches, in which the cache got no further.
type failing struct {
	err         error
	version     string
	first, last time.Time
}

func (f *failing) lasts(version string) bool {
	return f != nil && f.version == version && time.Since(f.last) < retriesWithin
}

func (c *Cache[T]) watchFailed(ctx context.Context, reflector *cache.Reflector, err error) {
	// Every watch ends in one of these ways now and then.
	if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) && !errors.Is(err, io.EOF) {
		c.noteFailure(err)
	}
	if apierrors.IsForbidden(err) && c.refused.Err() == nil && !c.Filled() {
		c.refuse(fmt.Errorf("watch the cluster: %w", err)) // Wait reports it, with the remedy
		return
	}
	cache.DefaultWatchErrorHandler(ctx, reflector, err)
}

func (c *Cache[T]) noteFailure(err error) {
	now := time.Now()
	run := &failing{err: fmt.Errorf("watch the cluster: %w", err), version: c.Version(), first: now, last: now}
	if before := c.failing.Load(); before.lasts(run.version) {
		run.first = before.first
	}
	c.failing.Store(run)
	if tell := c.onFailure.Load(); tell != nil {
		(*tell)()
	}
}

// OnFailure has tell called whenever Failure may have changed for the worse, once the cache has filled. It must not block.
func (c *Cache[T]) OnFailure(tell func()) { c.onFailure.Store(&tell) }

// Failure says why a cache of Watches cannot be relied on, or is nil. One that has yet to fill is refused,
// has failed twice, or gets no answer. One that has filled has kept failing for hangAfter. The watch goes on trying.
func (c *Cache[T]) Failure() error {
	switch run, filled := c.failing.Load(), c.Filled(); {
	case filled && run.lasts(c.Version()) && run.last.Sub(run.first) >= hangAfter:
		return run.err
	case filled:
	case run != nil && (apierrors.IsForbidden(run.err) || run.last.After(run.first) || c.wasHung.Load()):
		return run.err
	case c.wasHung.Load() || c.hung():
		c.wasHung.Store(true) // a new watch elsewhere is no progress of this one
		return fmt.Errorf("watch the cluster: the API server has not answered within %s", hangAfter)
	}
	return nil
}
