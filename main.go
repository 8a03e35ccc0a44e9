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
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/cli"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/settings"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	code := dispatch(ctx, os.Args[1:])
	klog.Flush()
	os.Exit(code)
}

func dispatch(ctx context.Context, args []string) int {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, ok := cli.Lookup(args[0])
		if !ok {
			fmt.Fprintf(os.Stderr, "bulkhead: unknown command %q; the commands are: %s\n", args[0], strings.Join(cli.Names(), ", "))
			return 2
		}
		return command.Run(ctx, args[1:], cli.Streams{Out: os.Stdout, Err: os.Stderr})
	}

	opts, err := parseOptions(args, os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "bulkhead: %v (see bulkhead --help)\n", err)
		return 2
	}
	if err := run(ctx, opts); err != nil && ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "bulkhead: %v\n", kube.Explain(err))
		return 1
	}
	return 0
}

// run serves until ctx ends, the lease is lost or a controller cannot go on.
func run(ctx context.Context, opts *options) error {
	config, err := opts.target.Config()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = float32(opts.qps), opts.burst

	env := &opts.env
	if env.Clients, err = kube.Connect(ctx, config); err != nil {
		return err
	}
	env.InCluster = kube.InCluster(config)
	env.Events = kube.NewRecorder(ctx, env.Core)
	env.Settings = settings.NewStore()

	var ready atomic.Bool
	stopProbes, err := serve("--health-probe-bind-address", opts.probeAddress, probes(&ready))
	if err != nil {
		return err
	}
	defer stopProbes()
	stopMetrics, err := serve("--metrics-bind-address", opts.metricsAddress, metricsPage())
	if err != nil {
		return err
	}
	defer stopMetrics()

	running, err := build(ctx, env, opts.controllers)
	if err != nil {
		return err
	}
	// A standby is ready too: a rolling update stops the leader only once its successor is.
	ready.Store(true)
	klog.InfoS("Starting", "server", config.Host, "namespace", env.Namespace, "controllers", opts.controllers)
	work := func(ctx context.Context) error { return runAll(ctx, running) }
	if !opts.leaderElect {
		return work(ctx)
	}
	return lead(ctx, env, work)
}
