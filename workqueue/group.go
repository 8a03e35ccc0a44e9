package workqueue

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Runner returns when ctx has ended and its goroutines have, or sooner with the reason why it cannot work.
type Runner = func(ctx context.Context) error

// RunAll stops every runner when one fails, and returns that failure after all have stopped.
func RunAll(ctx context.Context, runners ...Runner) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range runners {
		group.Go(func() error { return run(ctx) })
	}
	return group.Wait()
}

// Runner returns one that calls each of first in order, and then works the queue.
func (q *Queue[K]) Runner(workers int, first ...Runner) Runner {
	return func(ctx context.Context) error {
		defer q.keys.ShutDown()
		for _, prepare := range first {
			if err := prepare(ctx); err != nil {
				return err
			}
		}
		q.Run(ctx, workers)
		return nil
	}
}
