// Package claim binds each BlockDeviceClaim to one device, and releases the
// device when the claim is deleted.
//
// A binding is four writes, each at a resourceVersion: the claim gets its finalizer
// and the name of the device; the node's ledger reserves the disk; the device is
// taken; the claim is Bound. The second lets only one device have a disk, and the
// third only one claim a device. The first tells whoever comes after a crash, or
// with a stale cache, which device to ask the server about.
package claim

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/internal/tenancy"
	"bulkhead.dev/bulkhead/workqueue"
)

// Event reasons. All but reasonReleaseWaiting are NDM's.
const (
	reasonClaimed         api.Reason = "BlockDeviceClaimed"
	reasonBound           api.Reason = "BlockDeviceClaimBound"
	reasonReleased        api.Reason = "BlockDeviceReleased"
	reasonCleanUp         api.Reason = "BlockDeviceCleanUpInProgress"
	reasonInvalidCapacity api.Reason = "InvalidCapacity"
	reasonSelectionFailed api.Reason = "SelectionFailed"
	reasonNotFound        api.Reason = "BlockDeviceNotFound"
	reasonUpdateFailed    api.Reason = "UpdateOperationFailed"
	reasonReleaseWaiting  api.Reason = "ReleaseWaiting"
)

// Controller binds and releases claims.
type Controller struct {
	env       *kube.Env
	storage   *tenancy.Storage
	tenancies *tenancy.Keeper
	queue     *workqueue.Queue[cache.ObjectName]

	mu sync.Mutex
	// picks keeps workers from all reaching for the same smallest device. Safety does not rest on it.
	picks map[types.UID]pick
	// explained is when each Pending claim last said why.
	explained map[cache.ObjectName]time.Time
}

// New returns a controller that has not started.
func New(env *kube.Env, tenancies *tenancy.Keeper) *Controller {
	storage := tenancies.Storage
	c := &Controller{
		env: env, storage: storage, tenancies: tenancies, picks: map[types.UID]pick{}, explained: map[cache.ObjectName]time.Time{},
	}
	c.queue = workqueue.New("claim", time.Minute, c.sync)
	storage.Claims.Handle("claim", informers.ClaimChanged, func(claim *ndm.Claim) {
		c.queue.Add(cache.MetaObjectToName(claim))
		if claim.Phase == ndm.Bound {
			c.wakeIfUnclaimed(claim.Namespace, claim.DeviceName)
		}
	})
	storage.Devices.Handle("claim-device", informers.DeviceChanged, func(d *ndm.Device) {
		c.enqueueAll(storage.WaitingIn(d.Namespace))
		c.enqueueAll(storage.BoundTo(d.Namespace, d.Name))
	})
	storage.Ledgers.Handle("claim-ledger", informers.LedgerChanged, func(l *disks.Ledger) {
		namespaces := sets.New[string]()
		for _, d := range storage.DevicesOn(l.Host) {
			namespaces.Insert(d.Namespace)
		}
		for namespace := range namespaces {
			c.enqueueAll(storage.WaitingIn(namespace))
		}
	})
	storage.Jobs.Handle("claim-job", informers.WipeJobChanged, func(job *informers.WipeJob) { c.wakeIfUnclaimed(job.Namespace, job.Device) })
	storage.Pods.Handle("claim-pod", informers.WipePodChanged, func(pod *informers.WipePod) { c.wakeIfUnclaimed(pod.Namespace, pod.Device) })
	return c
}

// wakeIfUnclaimed is for a change in something else that can keep a device from a claim.
func (c *Controller) wakeIfUnclaimed(namespace, device string) {
	if d := c.storage.Devices.Get(namespace, device); d != nil && d.ClaimState == ndm.Unclaimed {
		c.enqueueAll(c.storage.WaitingIn(namespace))
	}
}

// enqueueAll puts the oldest claim first.
func (c *Controller) enqueueAll(claims []*ndm.Claim) {
	slices.SortFunc(claims, func(a, b *ndm.Claim) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, claim := range claims {
		c.queue.Add(cache.MetaObjectToName(claim))
	}
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	return c.queue.Runner(c.env.Workers, c.storage.Wait)(ctx)
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (err error) {
	claim := c.storage.Claims.Get(key.Namespace, key.Name)
	if claim == nil || claim.Phase == ndm.Bound {
		c.mu.Lock()
		delete(c.explained, key)
		c.mu.Unlock()
	}
	switch {
	case claim == nil || claim.HandsOff:
		return nil
	case claim.Fault != "":
		err = claim.Explain(ctx, c.env, event.Warning, reasonSelectionFailed, "The claim cannot be read: "+claim.Fault)
	case claim.Deleting():
		err = c.release(ctx, claim)
	case claim.Phase == ndm.Bound:
		err = c.checkBound(ctx, claim)
	default:
		err = c.bind(ctx, claim)
	}
	if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		c.env.Events.Warning(claim.Ref(), reasonUpdateFailed, kube.Explain(err).Error())
	}
	return err
}
