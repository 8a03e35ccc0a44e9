// Package blockdevice wipes each released BlockDevice with a Job, and only then
// makes it Unclaimed.
//
// A record on the device comes before any Job and goes after the last, and no
// claim gets a device that has one. Each step waits until the cache shows the
// step before, so a write that never lands starts no loop.
package blockdevice

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/internal/tenancy"
	"bulkhead.dev/bulkhead/workqueue"
)

// NDM's Event reasons.
const (
	reasonInProgress api.Reason = "BlockDeviceCleanUpInProgress"
	reasonCleaned    api.Reason = "BlockDeviceReleased"
	reasonUnclaimed  api.Reason = "BlockDeviceUnclaimed"
	reasonTrouble    api.Reason = "BlockDeviceCleanUp"
)

// Controller takes devices from Released to Unclaimed.
type Controller struct {
	env       *kube.Env
	storage   *tenancy.Storage
	tenancies *tenancy.Keeper
	options   JobOptions
	queue     *workqueue.Queue[cache.ObjectName]
	metrics   *Metrics
	// creating makes counting a node's Jobs and adding one a single step.
	creating sync.Mutex
}

// New returns a controller that has not started.
func New(env *kube.Env, tenancies *tenancy.Keeper, metrics *Metrics, options JobOptions) *Controller {
	storage := tenancies.Storage
	c := &Controller{env: env, storage: storage, metrics: metrics, tenancies: tenancies, options: options}
	c.queue = workqueue.New("blockdevice", time.Minute, c.sync)
	storage.Devices.Handle("blockdevice", informers.DeviceChanged, func(d *ndm.Device) {
		c.enqueue(d.Namespace, d.Name)
		c.enqueueAll(storage.DevicesOn(d.Host()))
	})
	storage.Ledgers.Handle("blockdevice-ledger", informers.LedgerChanged, func(l *disks.Ledger) { c.enqueueAll(storage.DevicesOn(l.Host)) })
	storage.Claims.Handle("blockdevice-claim", informers.ClaimChanged, func(claim *ndm.Claim) {
		c.enqueue(claim.Namespace, claim.DeviceName)
		c.enqueueAll(storage.Referring(claim))
	})
	storage.Jobs.Handle("blockdevice-job", informers.WipeJobChanged, func(job *informers.WipeJob) {
		c.enqueue(job.Namespace, job.Device)
		c.enqueueAll(storage.DevicesOn(job.Host))
	})
	storage.Pods.Handle("blockdevice-pod", informers.WipePodChanged, func(pod *informers.WipePod) { c.enqueue(pod.Namespace, pod.Device) })
	env.Settings.Subscribe(func() { c.enqueueAll(storage.Devices.List()) })
	return c
}

func (c *Controller) enqueue(namespace, name string) {
	if name != "" {
		c.queue.Add(cache.NewObjectName(namespace, name))
	}
}

func (c *Controller) enqueueAll(devices []*ndm.Device) {
	for _, d := range devices {
		c.enqueue(d.Namespace, d.Name)
	}
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	return c.queue.Runner(c.env.Workers, c.storage.Wait, c.env.Settings.Wait)(ctx)
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	v := view{
		device: c.storage.Devices.Get(key.Namespace, key.Name),
		wipes:  c.storage.WipesOf(key.Namespace, key.Name),
		bound:  c.storage.BoundTo(key.Namespace, key.Name),
		mode:   c.env.Settings.Get().WipeMode,
		now:    time.Now(),
	}
	if v.device != nil {
		var err error
		if v.owner, err = c.ownerOf(ctx, v.device); err != nil {
			return err
		}
		v.node = c.tenancies.Cached(v.device.Host())
		v.gaveUp = c.gaveUp(v.node.Tenancies[string(v.device.UID)])
	}
	s := plan(v)
	c.metrics.observe(key, v.device, s)
	if s.after > 0 {
		c.queue.AddAfter(key, s.after)
	}
	err := c.end(ctx, v, s.job)
	if err == nil {
		err = c.take(ctx, v, s)
	}
	if err != nil && v.device != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		c.env.Events.Warning(v.device.Ref(), reasonTrouble, kube.Explain(err).Error())
	}
	return err
}

// ownerOf asks the server before it lets a claim count as gone: the advice then is to wipe.
func (c *Controller) ownerOf(ctx context.Context, d *ndm.Device) (*ndm.Claim, error) {
	owner := c.storage.Claims.Get(d.Namespace, d.ClaimName)
	if d.ClaimState != ndm.Claimed || owner != nil && owner.UID == d.ClaimUID {
		return owner, nil
	}
	return ndm.LiveClaim(ctx, c.env.Dynamic, d.Namespace, d.ClaimName)
}

func (c *Controller) gaveUp(t disks.Tenancy) string {
	claim := c.storage.Claims.Get(t.Namespace, t.Claim)
	wanted := claim != nil && claim.UID == t.ClaimUID && (claim.Phase != ndm.Bound || claim.DeviceName == t.Device)
	if t.Reserved == "" || wanted {
		return ""
	}
	return t.Claim
}

// confirm asks the server whether a device's wipe is still the one planned, and then calls also.
func (c *Controller) confirm(ctx context.Context, v view, planned target, also func(*disks.Node) error) error {
	return c.tenancies.Confirm(ctx, v.device, func(node *disks.Node) error {
		if live, err := targetOf(v.device, node, v.mode); err != nil || live.digest() != planned.digest() {
			return v.device.Conflict("other devices of its node have changed")
		}
		return also(node)
	})
}

func (c *Controller) write(ctx context.Context, patch *ndm.Patch) error {
	_, err := patch.Apply(ctx, c.env.Dynamic)
	return err
}

func (c *Controller) take(ctx context.Context, v view, s step) error {
	d := v.device
	switch s.action {
	case ignore:
		return nil
	case protect, unprotect:
		return c.write(ctx, d.Patch().Finalizer(ndm.DeviceFinalizer, s.action == protect))
	case note:
		return c.write(ctx, d.Patch().Wipe(s.record).Waiting(keepIf(d.Waiting, s.why)))
	case unlock:
		if err := c.confirmQuiet(ctx, d, d.Namespace, d.Name); err != nil {
			return err
		}
		return c.write(ctx, d.Patch().Wipe(nil).Waiting(keepIf(d.Waiting, s.why)))
	case create:
		return c.create(ctx, d, s.target)
	case start:
		return c.start(ctx, v, s)
	case watchStart:
		return c.watchStart(ctx, v, s.job)
	case fail:
		return c.fail(ctx, d, s.why)
	case free:
		return c.free(ctx, v, s)
	default:
		return d.Explain(ctx, c.env, event.Warning, reasonTrouble, s.why)
	}
}

// keepIf keeps an explanation that still holds. A new one is left for Explain, which adds its Event.
func keepIf(said, current string) string {
	if said == current {
		return said
	}
	return ""
}

func (c *Controller) fail(ctx context.Context, d *ndm.Device, reason string) error {
	record := failed(*d.Wipe, reason, time.Now())
	why := retrying(record)
	if err := c.write(ctx, d.Patch().Wipe(record).Waiting(why)); err != nil {
		return err
	}
	c.metrics.failed.Inc()
	klog.FromContext(ctx).Info("A wipe failed", "device", klog.KObj(d), "attempt", record.Failures, "reason", record.Failure)
	c.env.Events.Warning(d.Ref(), reasonTrouble, why)
	return nil
}

// free tells the ledger first, which would else take the device's new state for a waiver.
func (c *Controller) free(ctx context.Context, v view, s step) error {
	d := v.device
	err := c.confirm(ctx, v, s.target, func(node *disks.Node) error {
		for _, ended := range node.MarkWiped(d) {
			if err := c.confirmQuiet(ctx, d, ended.Namespace, ended.Device); err != nil {
				return err
			}
		}
		return c.confirmQuiet(ctx, d, d.Namespace, d.Name)
	})
	if err != nil {
		return err
	}
	if err := c.write(ctx, d.Patch().Wiped(d)); err != nil {
		return err
	}
	c.metrics.succeeded.Inc()
	klog.FromContext(ctx).Info("Wiped a device", "device", klog.KObj(d), "job", s.job.Name)
	c.env.Events.Normal(d.Ref(), reasonCleaned, fmt.Sprintf("The Job %s wiped %s", s.job.Name, s.target))
	c.env.Events.Normal(d.Ref(), reasonUnclaimed, "The device is free for a new claim")
	return nil
}
