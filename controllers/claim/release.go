package claim

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// release gives up a deleted claim's devices, and only then its finalizer.
func (c *Controller) release(ctx context.Context, claim *ndm.Claim) error {
	if !slices.Contains(claim.Finalizers, ndm.ClaimFinalizer) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(claim.Finalizers), func(name string) bool { return name == ndm.ClaimFinalizer })
	if len(others) > 0 {
		return claim.Explain(ctx, c.env, event.Normal, reasonReleaseWaiting,
			"The device is released once these finalizers are gone: "+strings.Join(others, ", "))
	}
	held, named, err := c.heldDevices(ctx, claim)
	if err != nil {
		return err
	}
	for _, d := range held {
		if d.HandsOff {
			return claim.Explain(ctx, c.env, event.Warning, reasonReleaseWaiting,
				fmt.Sprintf("The device %s is released once its annotation openebs.io/reconcile=false is removed", d.Name))
		}
	}
	for _, d := range held {
		if _, err := d.Patch().Released().Apply(ctx, c.env.Dynamic); err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Released a device", "claim", klog.KObj(claim), "device", d.Name)
		c.env.Events.Normal(d.Ref(), reasonCleanUp, fmt.Sprintf("Released by the claim %s", claim.Name))
		c.env.Events.Normal(claim.Ref(), reasonReleased, fmt.Sprintf("Released the device %s", d.Name))
	}
	if _, err := claim.Patch().Finalizer(ndm.ClaimFinalizer, false).Apply(ctx, c.env.Dynamic); err != nil {
		return err
	}
	// A Released device is this claim's own doing, before a crash.
	if len(held) == 0 && claim.Phase == ndm.Bound && (named == nil || named.ClaimState != ndm.Released) {
		c.env.Events.Warning(claim.Ref(), reasonNotFound, "The claim had nothing to release: "+lost(claim, named))
	}
	return nil
}
