package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
)

// ErrNotSent is the error of a request whose context ended while it waited for the rate limit.
var ErrNotSent = errors.New("the request was still waiting for --kube-api-qps")

type urgentKey struct{}

// Urgently marks requests that go ahead of all others when the rate limit is reached.
func Urgently(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// limiter is one token bucket for the whole process. An urgent request books the next token
// that is not booked. Others take only a token that is there, so they never book one ahead of it.
type limiter struct {
	flowcontrol.RateLimiter
	// first is held by the ordinary request at the head of their line.
	first chan struct{}
}

func newLimiter(qps float32, burst int) *limiter {
	return &limiter{flowcontrol.NewTokenBucketRateLimiter(qps, burst), make(chan struct{}, 1)}
}

func (l *limiter) Wait(ctx context.Context) error {
	if ctx.Value(urgentKey{}) != nil {
		return l.RateLimiter.Wait(ctx)
	}
	select {
	case l.first <- struct{}{}:
		defer func() { <-l.first }()
	case <-ctx.Done():
		return ErrNotSent
	}
	halfAToken := max(time.Duration(float32(time.Second/2)/l.QPS()), time.Microsecond)
	if wait.PollUntilContextCancel(ctx, halfAToken, true, func(context.Context) (bool, error) { return l.TryAccept(), nil }) != nil {
		return ErrNotSent
	}
	return nil
}
