// Package csi keeps the objects that ceph-csi-operator runs the Ceph CSI driver
// from in step with the keys of Rook's operator ConfigMap.
package csi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/csispec"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/keys/live"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	configName = "rook-ceph-operator-config"
	stateName  = "bulkhead-csi-state"
	// burstWindow gathers changes that come together into one sync, and so into one rollout.
	burstWindow = 200 * time.Millisecond
	maxBackoff  = 30 * time.Second
)

// Controller has one queue key, the ConfigMap's name: every input bears on every object.
type Controller struct {
	env     *kube.Env
	source  cache.ObjectName
	tracker *live.Tracker[csispec.Settings]
	// refused is the API server's answer to the last write, if it turned that down.
	refused []event.Event
	// made holds the names that the latest sync has created. If one reaches the
	// cache only after the next sync has looked, its creation must cause another.
	made sync.Map

	queue *workqueue.Queue[cache.ObjectName]

	config                      *informers.Cache[informers.SettingsMap]
	drivers, defaults, imageSet *informers.Cache[informers.CSIObject]
	clusters                    *informers.Cache[informers.RookCluster]
	nodes                       *informers.Cache[informers.Node]
	accounts                    *informers.Cache[informers.Presence]
	volumes                     *informers.Cache[informers.CSIVolume]
	volumesOf                   func(driver string) []*informers.CSIVolume
}

// New returns a controller for the namespace of Rook's operator.
func New(env *kube.Env, watches *informers.Watches, namespace string) *Controller {
	source := cache.NewObjectName(namespace, configName)
	c := &Controller{
		env: env, source: source, tracker: live.NewTracker(env, csispec.Table, source, stateName),
		config:   watches.Settings(source),
		drivers:  watches.CSIObjects(driverType.resource, informers.Scope{Namespace: namespace}),
		defaults: watches.CSIObjects(operatorConfigType.resource, informers.Named(cache.NewObjectName(namespace, csispec.OperatorConfigName))),
		imageSet: watches.CSIObjects(imageSetType.resource, informers.Named(cache.NewObjectName(namespace, csispec.ImageSetName))),
		clusters: watches.RookClusters(), nodes: watches.Nodes(), accounts: watches.ServiceAccounts(namespace), volumes: watches.CSIVolumes(),
	}
	c.queue = workqueue.New("csi", maxBackoff, c.sync)
	c.volumesOf = c.volumes.Index("driver", func(v *informers.CSIVolume) string { return v.Driver })
	for _, objects := range []*informers.Cache[informers.CSIObject]{c.drivers, c.defaults, c.imageSet} {
		wakeOn(c, objects, "csi-object", informers.CSIObjectChanged(c.justMade))
	}
	wakeOn(c, c.config, "csi-configmap", informers.SettingsChanged(configName))
	wakeOn(c, c.clusters, "csi-cephcluster", informers.Through((*informers.RookCluster).AsPresence, informers.FirstOrLastInNamespace()))
	wakeOn(c, c.nodes, "csi-node", informers.Through((*informers.Node).AsPresence, informers.CameOrWent))
	wakeOn(c, c.accounts, "csi-serviceaccount", informers.CameOrWent)
	wakeOn(c, c.volumes, "csi-volume", informers.CSIVolumeGone)
	return c
}

func wakeOn[T any](c *Controller, cached *informers.Cache[T], name string, filter func(before, after *T) bool) {
	cached.Handle(name, filter, func(*T) { c.queue.AddAfter(c.source, burstWindow) })
}

// Run works until ctx ends, once the CRDs of Rook and ceph-csi-operator are there.
func (c *Controller) Run(ctx context.Context) error {
	c.queue.Add(c.source)
	// A cache that has not filled would read as "no CephCluster" or "no volume".
	return c.queue.Runner(1, c.clusters.Wait, c.drivers.Wait, c.defaults.Wait, c.imageSet.Wait,
		c.config.Wait, c.nodes.Wait, c.accounts.Wait, c.volumes.Wait, c.env.Settings.Wait)(ctx)
}

func (c *Controller) justMade(name string) bool {
	_, made := c.made.Load(name)
	return made
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	klog.FromContext(ctx).V(2).Info("Syncing the CSI objects")
	c.made.Clear()
	reading, err := c.tracker.Read(ctx, c.config.Get(key.Namespace, key.Name))
	if err != nil {
		return err
	}
	s := &snapshot{
		namespace:  key.Namespace,
		settings:   &reading.Values,
		given:      reading.Given,
		hasCluster: len(c.clusters.List()) > 0,
		oneNode:    len(c.nodes.List()) == 1,
		inUse:      func(driver string) bool { return len(c.volumesOf(driver)) > 0 },
		drivers:    c.drivers.List(),
		defaults:   c.defaults.Get(key.Namespace, csispec.OperatorConfigName),
		imageSet:   c.imageSet.Get(key.Namespace, csispec.ImageSetName),
	}
	for _, account := range c.accounts.List() {
		s.accounts = append(s.accounts, account.Name)
	}
	p := decide(s)
	if len(p.remove) > 0 {
		// The cache may not have seen the newest volume yet.
		if s.inUse, err = c.driversInUse(ctx); err != nil {
			return fmt.Errorf("list the PersistentVolumes: %w", err)
		}
		p = decide(s)
	}

	// A value is remembered as good before it shows in any object. If that fails, it still applies.
	warnings := slices.Concat(reading.Warnings, p.warnings)
	_ = c.tracker.Save(ctx, slices.Concat(warnings, c.refused)) // tried again below
	err = c.carryOut(ctx, s, p)
	c.noteRefusal(err)
	return errors.Join(err, c.tracker.Save(ctx, slices.Concat(warnings, c.refused)))
}

// noteRefusal makes an Event of a failure that retries will not mend.
func (c *Controller) noteRefusal(err error) {
	var failed *writeError
	switch {
	case err == nil:
		c.refused = nil
	case errors.As(err, &failed) && isRefusal(failed.cause):
		answer := strings.Join(strings.Fields(kube.Explain(failed.cause).Error()), " ")
		c.refused = []event.Event{live.Warning(failed.object.reference(), reasonWriteRefused, fmt.Sprintf("%.900s", answer))}
	}
}

// isRefusal includes 500, which is the answer to an apply of a field that the CRD lacks.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)
}

func (c *Controller) driversInUse(ctx context.Context) (func(driver string) bool, error) {
	used := map[string]bool{}
	err := kube.InPages(ctx, metav1.ListOptions{}, c.env.Core.CoreV1().PersistentVolumes().List, func(page *corev1.PersistentVolumeList) {
		for i := range page.Items {
			used[informers.TrimCSIVolume(&page.Items[i]).Driver] = true
		}
	})
	return func(driver string) bool { return used[driver] }, err
}
