package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/cli"
	"bulkhead.dev/bulkhead/internal/kube"
)

const maxWorkers = 1000

// options are the controller's flags.
type options struct {
	target         kube.Target
	env            kube.Env
	controllers    []string
	leaderElect    bool
	qps            float64
	burst          int
	probeAddress   string
	metricsAddress string
}

// parseOptions prints the usage to help if asked, and then returns flag.ErrHelp.
func parseOptions(args []string, help io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("bulkhead", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.target.AddFlags(flags)
	flags.StringVar(&o.env.Namespace, "namespace", "bulkhead-system", "Bulkhead's own `namespace`, for canaries, the lease and settings")
	flags.IntVar(&o.env.Workers, "workers", 4, "worker goroutines for each queue; drains are always planned by one")
	flags.DurationVar(&o.env.Resync, "resync-period", 10*time.Minute, "how often to look at every cached object again; 0 is never")
	chosen := flags.String("controllers", "*", "`list` of controllers: * is those on by default, name adds one, -name removes one\n"+describeControllers())
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "act only while holding the Lease \"bulkhead\"")
	flags.Float64Var(&o.qps, "kube-api-qps", 50, "requests a second to the API server")
	flags.IntVar(&o.burst, "kube-api-burst", 100, "requests that may exceed that rate in a burst")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "`address` for /metrics; 0 is off")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "`address` for /healthz and /readyz; 0 is off")
	flags.StringVar(&o.env.Image, "image", "", "Bulkhead's own `image`, for wipe Jobs")
	flags.StringVar(&o.env.RookNamespace, "rook-namespace", "rook-ceph", "`namespace` of Rook's operator")
	flags.StringVar(&o.env.CephCommand, "ceph-command", "", "local `program` to run as ceph, in place of an exec into a pod")
	klog.InitFlags(flags)

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		usage(help, flags)
	}
	if err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: a command comes first, and a switch is written --name=false", flags.Arg(0))
	}
	if o.controllers, err = chooseControllers(*chosen); err != nil {
		return nil, err
	}
	return o, o.validate()
}

func (o *options) validate() error {
	switch {
	case o.env.Workers < 1 || o.env.Workers > maxWorkers:
		return fmt.Errorf("--workers must be from 1 to %d, not %d", maxWorkers, o.env.Workers)
	case o.env.Resync != 0 && o.env.Resync < time.Second:
		return fmt.Errorf("--resync-period must be 0, or 1s or more, not %s", o.env.Resync)
	case !(o.qps > 0):
		return fmt.Errorf("--kube-api-qps must be above 0, not %v", o.qps)
	case o.burst < 1:
		return fmt.Errorf("--kube-api-burst must be 1 or more, not %d", o.burst)
	}
	return errors.Join(validNamespace("--namespace", o.env.Namespace), validNamespace("--rook-namespace", o.env.RookNamespace))
}

func validNamespace(flagName, value string) error {
	if len(validation.IsDNS1123Label(value)) > 0 {
		return fmt.Errorf("%s must be up to 63 lower-case letters, digits and dashes, not %q", flagName, value)
	}
	return nil
}

func usage(to io.Writer, flags *flag.FlagSet) {
	var text strings.Builder
	text.WriteString("Bulkhead makes maintenance safe for replicated storage.\n\nUsage:\n  bulkhead [flags]     run the controllers\n")
	for _, name := range cli.Names() {
		command, _ := cli.Lookup(name)
		fmt.Fprintf(&text, "  bulkhead %-11s %s\n", name, command.Summary)
	}
	text.WriteString("\nFlags:\n")
	flags.SetOutput(&text)
	flags.PrintDefaults()
	_, _ = io.WriteString(to, text.String())
}
