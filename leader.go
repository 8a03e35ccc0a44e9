package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var errLeaseLost = errors.New("lost the leader lease; exiting, since another replica may be acting")

// lead runs the runners while this process holds the lease.
func lead(ctx context.Context, env *kube.Env, runners []workqueue.Runner) error {
	lock, err := newLock(ctx, env)
	if err != nil {
		return err
	}
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: kube.Name, Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}

	// The lease fences nothing, so the election outlives ctx: it is released
	// only after the workers have stopped.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	released := make(chan struct{})
	go func() {
		defer close(released)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-released
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		working, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		err := workqueue.RunAll(working, runners...)
		if term.Err() != nil {
			return errLeaseLost
		}
		return err
	}
}

func newLock(ctx context.Context, env *kube.Env) (resourcelock.Interface, error) {
	// The elector would retry a refusal for ever.
	if _, err := env.Core.CoordinationV1().Leases(env.Namespace).Get(ctx, kube.Name, metav1.GetOptions{}); kube.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the leader lease: %w", err)
	}
	if _, err := env.Core.CoreV1().Namespaces().Get(ctx, env.Namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %q does not exist: run `kubectl apply -k manifests`, or name another with --namespace", env.Namespace)
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("name this replica: %w", err)
	}
	// The lock gets a client of its own, so that a busy controller cannot starve renewals.
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, env.Namespace, kube.Name,
		resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}, env.Config, renewDeadline)
}
