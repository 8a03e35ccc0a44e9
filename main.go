// Bulkhead makes maintenance safe for replicated storage on Kubernetes.
// With no subcommand it runs the controllers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/cli"
	"bulkhead.dev/bulkhead/internal/dryrun"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/metrics"
	"bulkhead.dev/bulkhead/internal/settings"
)

// gcPercent is half of Go's default. The heap is small and nearly still, so collecting is cheap.
const gcPercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	streams := cli.Streams{Out: os.Stdout, Err: os.Stderr, Plugin: strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-")}
	code := dispatch(ctx, os.Args[1:], streams)
	klog.Flush()
	os.Exit(code)
}

func dispatch(ctx context.Context, args []string, streams cli.Streams) int {
	if code, isCommand := cli.Run(ctx, args, streams); isCommand {
		return code
	}
	opts, err := parseOptions(args, streams)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(streams.Err, "bulkhead: %v (see bulkhead --help)\n", err)
		return 2
	}
	if err := run(ctx, opts); err != nil && ctx.Err() == nil {
		fmt.Fprintf(streams.Err, "bulkhead: %v\n", kube.Explain(err))
		return 1
	}
	return 0
}

// run serves until ctx ends, the lease is lost or a controller cannot go on.
func run(ctx context.Context, opts *options) error {
	metrics.InstrumentClient()
	env := &opts.env
	if env.DryRun {
		// The controllers log what they did, unaware that it was not sent.
		ctx = klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "dryRun", true))
	}
	if err := connect(ctx, opts); err != nil {
		return err
	}
	var ready atomic.Bool
	stopServing, err := serveAll(opts, &ready)
	if err != nil {
		return err
	}
	defer stopServing()

	running, err := build(ctx, env, opts.controllers)
	if err != nil {
		return err
	}
	// A standby is ready too: a rolling update stops the leader only once its successor is.
	ready.Store(true)
	klog.FromContext(ctx).Info("Starting", "version", cli.Version(), "server", env.Config.Host, "namespace", env.Namespace, "controllers", opts.controllers)
	work := func(ctx context.Context) error { return runAll(ctx, running) }
	switch {
	case env.DryRun:
		return work(ctx)
	case !opts.leaderElect:
		metrics.Unelected(kube.Name)
		return work(ctx)
	}
	return lead(ctx, env, work)
}

// connect completes opts.env.
func connect(ctx context.Context, opts *options) error {
	config, err := opts.target.Config()
	if err != nil {
		return err
	}
	env := &opts.env
	config.QPS, config.Burst = float32(opts.qps), opts.burst
	if env.DryRun {
		dryrun.Wrap(config)
	}
	if env.Clients, err = kube.Connect(ctx, config); err != nil {
		return err
	}
	env.InCluster = kube.InCluster(config)
	env.Events = kube.NewRecorder(ctx, env.Core)
	env.Settings = settings.NewStore()
	return nil
}
