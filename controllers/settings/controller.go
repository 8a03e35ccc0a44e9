// Package settings keeps the settings store in step with the ConfigMap
// bulkhead-config and the environment.
package settings

import (
	"context"
	"flag"
	"os"
	"strconv"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/keys"
	"bulkhead.dev/bulkhead/internal/keys/live"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/settings"
	"bulkhead.dev/bulkhead/workqueue"
)

const maxBackoff = 30 * time.Second

// Controller is the one writer of the settings store.
type Controller struct {
	env       *kube.Env
	source    cache.ObjectName
	tracker   *live.Tracker[settings.Values]
	verbosity verbosity
	config    *informers.Cache[informers.SettingsMap]
}

// New returns a controller that has read nothing yet.
func New(env *kube.Env, watches *informers.Watches) *Controller {
	source := cache.NewObjectName(env.Namespace, settings.ConfigName)
	return &Controller{
		env: env, source: source, verbosity: newVerbosity(), config: watches.Settings(source),
		tracker: live.NewTracker(env, settings.Table, source, settings.StateName),
	}
}

// Run follows the ConfigMap until ctx ends. The other controllers wait for its first sync.
func (c *Controller) Run(ctx context.Context) error {
	queue := workqueue.New("settings", maxBackoff, c.sync)
	c.config.Handle("settings-configmap", informers.SettingsChanged(c.source.Name), func(*informers.SettingsMap) { queue.Add(c.source) })
	queue.Add(c.source) // a ConfigMap that does not exist causes no event
	return queue.Runner(1, c.config.Wait)(ctx)
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	klog.FromContext(ctx).V(2).Info("Reading the settings")
	reading, err := c.tracker.Read(ctx, c.config.Get(key.Namespace, key.Name))
	if err != nil {
		return err
	}
	// First, so that a hold takes effect even if nothing can be written.
	if reading.Changed {
		c.verbosity.set(reading.Values.LogLevel)
		c.env.Settings.Set(reading.Values)
	}
	return c.tracker.Save(ctx, reading.Warnings)
}

// SetFromEnvironment fills the store once, for a run without the controller.
func SetFromEnvironment(store *settings.Store) {
	result := settings.Table.Resolve(keys.Layers{Environment: keys.Environ(os.Environ())}, keys.Layers{})
	for _, p := range result.Problems {
		klog.InfoS("Warning", "reason", p.Reason, "message", p.Message)
	}
	newVerbosity().set(result.Values.LogLevel)
	store.Set(result.Values)
}

// verbosity is klog's -v, and the value that it had on the command line.
type verbosity struct {
	flag    flag.Value
	initial string
}

func newVerbosity() verbosity {
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	v := flags.Lookup("v").Value
	return verbosity{flag: v, initial: v.String()}
}

func (v verbosity) set(level *int) {
	text := v.initial
	if level != nil {
		text = strconv.Itoa(*level)
	}
	utilruntime.Must(v.flag.Set(text)) // it refuses only what is not a number
}
