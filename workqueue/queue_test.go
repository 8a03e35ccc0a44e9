package workqueue

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBadKeysBackOffWhileOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var panics, failures, good atomic.Int32
		q := New("test", time.Second, func(_ context.Context, key string) error {
			switch key {
			case "panics":
				if panics.Add(1) < 3 {
					panic("on purpose")
				}
			case "poison":
				failures.Add(1)
				return errors.New("on purpose")
			default:
				good.Add(1)
			}
			return nil
		})
		for _, key := range []string{"panics", "poison", "good", "good"} {
			q.Add(key)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		q.Run(ctx, 1)
		// Nine tries lie 5 ms to 640 ms apart, and three more a second each.
		if panics.Load() != 3 || failures.Load() != 12 || good.Load() != 1 {
			t.Errorf("tries: %d of the key that panics, %d of the poison, %d of the good", panics.Load(), failures.Load(), good.Load())
		}
	})
}

func TestRunUsesItsWorkersAndJoinsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun, ended atomic.Int32
		q := New("test", time.Second, func(ctx context.Context, _ int) error {
			begun.Add(1)
			<-ctx.Done()
			time.Sleep(time.Minute)
			ended.Add(1)
			return nil
		})
		for key := range 10 {
			q.Add(key)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if q.Run(ctx, 3); begun.Load() != 3 || ended.Load() != 3 {
			t.Errorf("%d keys begun and %d ended, want 3 of each", begun.Load(), ended.Load())
		}
	})
}

func TestRunAllStopsAllWhenOneFails(t *testing.T) {
	failure, stopped, worked := errors.New("no permission"), false, false
	queue := New("test", time.Second, func(context.Context, int) error {
		worked = true
		return nil
	})
	queue.Add(1)
	err := RunAll(t.Context(), queue.Runner(1, func(context.Context) error { return failure }), func(ctx context.Context) error {
		<-ctx.Done()
		stopped = true
		return ctx.Err()
	})
	if !errors.Is(err, failure) || !stopped || worked {
		t.Errorf("%v; the other has stopped: %t; the queue was worked: %t", err, stopped, worked)
	}
}
