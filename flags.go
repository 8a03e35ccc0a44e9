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
	controllerList string
	controllers    []string
	leaderElect    bool
	qps            float64
	burst          int
	probeAddress   string
	metricsAddress string
	pprofAddress   string
}

// flags declares Bulkhead's own, which docs/flags.md lists.
func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("bulkhead", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.target.AddFlags(flags)
	flags.StringVar(&o.env.Namespace, "namespace", kube.DefaultNamespace, "Bulkhead's own `namespace`, for canaries, the lease and settings")
	flags.IntVar(&o.env.Workers, "workers", 4, "worker goroutines for each queue; drains are always planned by one")
	flags.DurationVar(&o.env.Resync, "resync-period", 10*time.Minute, "how often to look at every cached object again; 0 is never")
	flags.StringVar(&o.controllerList, "controllers", "*", "`list` of controllers: * is those on by default, name adds one, -name removes one; "+describeControllers())
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "act only while holding the Lease \"bulkhead\"")
	flags.BoolVar(&o.env.DryRun, "dry-run", false, "log each change as a diff, and write nothing to Kubernetes or Ceph, not even the lease")
	flags.Float64Var(&o.qps, "kube-api-qps", 50, "requests a second to the API server")
	flags.IntVar(&o.burst, "kube-api-burst", 100, "requests that may exceed that rate in a burst")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "`address` for /metrics; 0 is off")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "`address` for /healthz and /readyz; 0 is off")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0", "`address` for /debug/pprof/, which asks for no credentials; 0 is off")
	flags.StringVar(&o.env.Image, "image", "", "Bulkhead's own `image`, for wipe Jobs")
	o.env.AddCephFlags(flags)
	return flags
}

// parseOptions prints the usage if asked, and then returns flag.ErrHelp.
func parseOptions(args []string, streams cli.Streams) (*options, error) {
	o := &options{}
	flags := o.flags()
	klog.InitFlags(flags)
	var refusal error
	flags.VisitAll(func(f *flag.Flag) { f.Value = typedValue{Value: f.Value, name: f.Name, refusal: &refusal} })

	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		usage(streams)
		return nil, err
	case refusal != nil:
		return nil, refusal
	case err != nil:
		return nil, explainFlagError(err)
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: a command comes first, and a switch is written --name=false", flags.Arg(0))
	}
	var err error
	if o.controllers, err = chooseControllers(o.controllerList); err != nil {
		return nil, err
	}
	return o, o.validate()
}

// typedValue forgives the white space that YAML and scripts leave around a
// value, and says what was expected where package flag says "parse error".
type typedValue struct {
	flag.Value
	name    string
	refusal *error
}

func (v typedValue) IsBoolFlag() bool {
	_, is := v.Value.(interface{ IsBoolFlag() bool })
	return is
}

func (v typedValue) Set(text string) error {
	err := v.Value.Set(strings.TrimSpace(text))
	getter, typed := v.Value.(flag.Getter)
	if err == nil || !typed {
		return err
	}
	var expected string
	switch getter.Get().(type) {
	case bool:
		expected = "true or false"
	case int, uint64, klog.Level:
		expected = "a whole number"
	case float64:
		expected = "a number"
	case time.Duration:
		expected = "a time with its unit, such as 30s or 10m"
	default:
		return err
	}
	*v.refusal = fmt.Errorf("--%s takes %s, not %q", v.name, expected, text)
	return err
}

func explainFlagError(err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if first, value, joined := strings.Cut(name, " "); unknown && joined {
		return fmt.Errorf("%q is one argument; write --%s=%s", "--"+name, first, value)
	} else if unknown {
		return fmt.Errorf("unknown flag --%s", name)
	}
	return err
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

func usage(streams cli.Streams) {
	cli.Overview(streams)
	fmt.Fprint(streams.Out, "\nWith no command, it runs the controllers:\n  bulkhead --kubeconfig ~/.kube/config --dry-run\n\nFlags of the controllers:\n")
	new(options).flags().VisitAll(func(f *flag.Flag) {
		kind, help := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			help += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(streams.Out, "  --%s\n        %s\n", strings.TrimSpace(f.Name+" "+kind), help)
	})
	fmt.Fprint(streams.Out, "  -v level\n        0 logs changes, 2 decisions, 4 traces; klog's other flags work too\n")
}
