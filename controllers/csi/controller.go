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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/csispec"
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

var cephClusters = schema.GroupVersionResource{Group: "ceph.rook.io", Version: "v1", Resource: "cephclusters"}

// Controller has one queue key, the ConfigMap's name: every input bears on every object.
type Controller struct {
	env     *kube.Env
	source  cache.ObjectName
	tracker *live.Tracker[csispec.Settings]
	// refused is the API server's answer to the last write, if it turned that down.
	refused []live.Warning
	// made holds the names that the latest sync has created. If one reaches the
	// cache only after the next sync has looked, its creation must cause another.
	made sync.Map

	config                      *informers.Cache[informers.SettingsMap]
	drivers, defaults, imageSet *informers.Cache[informers.CSIObject]
	clusters, nodes, accounts   *informers.Cache[informers.Presence]
	volumesOf                   func(driver string) []*informers.CSIVolume
}

// New returns a controller for the namespace env.RookNamespace.
func New(env *kube.Env) *Controller {
	source := cache.NewObjectName(env.RookNamespace, configName)
	return &Controller{env: env, source: source, tracker: live.NewTracker(env, csispec.Table, source, stateName)}
}

// Run works until ctx ends, once the CRDs of Rook and ceph-csi-operator are there.
func (c *Controller) Run(ctx context.Context) error {
	for _, resource := range []schema.GroupVersionResource{cephClusters, driverType.resource, operatorConfigType.resource} {
		if served, _ := c.env.Serves(ctx, resource); served {
			continue
		}
		klog.FromContext(ctx).Info("The csi controller waits until a CRD is installed", "crd", resource.GroupResource())
		if err := informers.AwaitResource(ctx, c.env, resource); err != nil {
			return err
		}
	}

	queue := workqueue.New("csi", maxBackoff, c.sync)
	factories, caches := c.watch(func() { queue.AddAfter(c.source, burstWindow) })
	ctx, stop := context.WithCancel(ctx)
	for _, f := range factories {
		f.Start(ctx.Done())
		defer f.Shutdown()
	}
	defer stop()
	// A cache that has not filled would read as "no CephCluster" or "no volume".
	if err := informers.WaitAll(ctx, append(caches, c.env.Settings)...); err != nil {
		return err
	}
	queue.Add(c.source)
	queue.Run(ctx, 1)
	return nil
}

type factory interface {
	Start(stop <-chan struct{})
	Shutdown()
}

func (c *Controller) watch(wake func()) ([]factory, []informers.Waiter) {
	namespace := c.source.Namespace
	config := informers.Factory(c.env, informers.Named(c.source))
	cluster := informers.Factory(c.env, informers.Scope{})
	names := metadatainformer.NewSharedInformerFactory(c.env.Metadata, c.env.Resync)
	localNames := metadatainformer.NewFilteredSharedInformerFactory(c.env.Metadata, c.env.Resync, namespace, nil)
	factories := []factory{config, cluster, names, localNames}
	objects := func(t objectType, scope informers.Scope) *informers.Cache[informers.CSIObject] {
		f := informers.DynamicFactory(c.env, scope)
		factories = append(factories, f)
		cached := informers.Foreign(f, t.resource, informers.TrimCSIObject)
		cached.Handle("csi-object", informers.CSIObjectChanged(c.justMade), func(*informers.CSIObject) { wake() })
		return cached
	}

	c.drivers = objects(driverType, informers.Scope{Namespace: namespace})
	c.defaults = objects(operatorConfigType, informers.Named(cache.NewObjectName(namespace, csispec.OperatorConfigName)))
	c.imageSet = objects(imageSetType, informers.Named(cache.NewObjectName(namespace, csispec.ImageSetName)))
	c.config = informers.SettingsMaps(config)
	c.config.Handle("csi-configmap", informers.SettingsChanged(configName), func(*informers.SettingsMap) { wake() })
	c.clusters = informers.Presences(names, cephClusters)
	c.clusters.Handle("csi-cephcluster", informers.FirstOrLastInNamespace(), func(*informers.Presence) { wake() })
	c.nodes = informers.Presences(names, corev1.SchemeGroupVersion.WithResource("nodes"))
	c.nodes.Handle("csi-node", informers.CameOrWent, func(*informers.Presence) { wake() })
	c.accounts = informers.Presences(localNames, corev1.SchemeGroupVersion.WithResource("serviceaccounts"))
	c.accounts.Handle("csi-serviceaccount", informers.CameOrWent, func(*informers.Presence) { wake() })
	volumes := informers.CSIVolumes(cluster)
	volumes.Handle("csi-volume", informers.CSIVolumeGone, func(*informers.CSIVolume) { wake() })
	c.volumesOf = volumes.Index("driver", func(v *informers.CSIVolume) string { return v.Driver })
	return factories, []informers.Waiter{c.drivers, c.defaults, c.imageSet, c.config, c.clusters, c.nodes, c.accounts, volumes}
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
			return err
		}
		p = decide(s)
	}

	// A value is remembered as good before it shows in any object. If that fails, it still applies.
	standing := slices.Concat(reading.Warnings, p.warnings)
	_ = c.tracker.Record(ctx, slices.Concat(standing, c.refused)) // tried again below
	err = c.carryOut(ctx, s, p)
	c.noteRefusal(err)
	return errors.Join(err, c.tracker.Record(ctx, slices.Concat(standing, c.refused)))
}

// noteRefusal makes an Event of a failure that retries will not mend.
func (c *Controller) noteRefusal(err error) {
	var failed *writeError
	switch {
	case err == nil:
		c.refused = nil
	case errors.As(err, &failed) && isRefusal(failed.cause):
		answer := strings.Join(strings.Fields(kube.Explain(failed.cause).Error()), " ")
		c.refused = []live.Warning{{About: failed.object.reference(), Reason: "WriteRefused", Message: fmt.Sprintf("%.900s", answer)}}
	}
}

// isRefusal includes 500, which is the answer to an apply of a field that the CRD lacks.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)
}

func (c *Controller) driversInUse(ctx context.Context) (func(driver string) bool, error) {
	used := map[string]bool{}
	options := metav1.ListOptions{Limit: 500}
	for {
		page, err := c.env.Core.CoreV1().PersistentVolumes().List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the PersistentVolumes: %w", err)
		}
		for i := range page.Items {
			used[informers.TrimCSIVolume(&page.Items[i]).Driver] = true
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return func(driver string) bool { return used[driver] }, nil
		}
	}
}
