package csi

import (
	"cmp"
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/csispec"
)

// ceph-csi-operator does not watch the image set, so a new image would wait for
// an unrelated edit. These digests of it on each Driver make the operator look.
const (
	imagesAnnotation     = api.Group + "/images"
	nodeImagesAnnotation = api.Group + "/node-images"
)

// carryOut writes in the order that the operator needs: OnDelete before anything
// that would roll a node plugin, and the image set before a Driver that names it.
func (c *Controller) carryOut(ctx context.Context, s *snapshot, p plan) error {
	imageSet, defaults := s.shared()
	before := make([]csispec.Inputs, len(p.drivers))
	for i := range p.drivers {
		d := &p.drivers[i]
		before[i] = inputs(d.object, defaults, imageSet)
		if patch := d.hiddenDefaults(defaults); len(patch) > 0 {
			if err := c.patch(ctx, &d.object, patch); err != nil {
				return err
			}
		}
		if d.live != nil && !before[i].OnDelete() && (csispec.Inputs{Driver: d.want}).OnDelete() {
			strategy := fields{"updateStrategy": fields{"type": appsv1.OnDeleteDaemonSetStrategyType}}
			if err := c.patch(ctx, &d.object, fields{"spec": fields{"nodePlugin": strategy}}); err != nil {
				return err
			}
		}
	}

	if p.imageSet {
		if _, err := c.apply(ctx, &imageSet, s.settings.ImageSet(), nil); err != nil {
			return err
		}
	}
	if p.defaults != nil {
		if _, err := c.apply(ctx, &defaults, p.defaults.want, p.defaults.marks()); err != nil {
			return err
		}
	}

	var failures []error
	for i, d := range p.drivers {
		failures = append(failures, c.applyDriver(ctx, d, before[i], defaults, imageSet))
	}
	for _, o := range p.handBack {
		failures = append(failures, c.handBack(ctx, &o))
	}
	// Drivers come first in the list, so none is left without its image set.
	for _, o := range p.remove {
		if err := c.remove(ctx, o); err != nil {
			return errors.Join(append(failures, err)...)
		}
	}
	return errors.Join(failures...)
}

func inputs(driver, defaults, imageSet object) csispec.Inputs {
	return csispec.Inputs{Driver: driver.spec(), Defaults: defaults.spec(),
		NodeImages: cmp.Or(driver.annotation(nodeImagesAnnotation), digest(csispec.NodeImages(imageSet.images())))}
}

func (c *Controller) applyDriver(ctx context.Context, d target, before csispec.Inputs, defaults, imageSet object) error {
	images, isNew := imageSet.images(), d.live == nil
	marks := d.marks()
	marks[imagesAnnotation] = digest(images)
	marks[nodeImagesAnnotation] = digest(csispec.NodeImages(images))
	if d.choosesAccounts() {
		marks[accountsAnnotation] = accountsVersion
	}
	wrote, err := c.apply(ctx, &d.object, d.want, marks)
	if err != nil {
		return err
	}

	after := inputs(d.object, defaults, imageSet)
	changed := csispec.ChangesNodePlugins(d.flavor, before, after)
	switch {
	case isNew:
		c.env.Events.Normal(d.reference(), reasonCreated, "created from "+configName)
	case changed && after.OnDelete():
		c.env.Events.Normal(d.reference(), reasonNodePluginsOutdated,
			"updated; the update strategy is OnDelete, so each node plugin gets this change when you delete its pod")
	case changed:
		c.env.Events.Warning(d.reference(), reasonNodePluginsRestarting,
			"updated; this change restarts the node plugins, which breaks FUSE and rbd-nbd mounts; the update strategy OnDelete avoids that")
	case before.OnDelete() && !after.OnDelete():
		c.env.Events.Warning(d.reference(), reasonNodePluginsRestarting,
			"updated; leaving OnDelete restarts the node plugins that have missed a change")
	case wrote:
		c.env.Events.Normal(d.reference(), reasonUpdated, "updated; the node plugins keep running")
	}
	return nil
}
