// Package cephcluster turns a CephCluster into the DrainGuards of its mons, OSDs
// and only mgr, keeps the budgets of its gateways and metadata servers, and hands all of
// them over from Rook and back.
//
// Both queues are keyed by namespace. The first talks to Kubernetes alone, so that
// protection never waits for Ceph; the second does what needs Ceph.
package cephcluster

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	maxBackoff = 30 * time.Second
	// cephWorkers spend their time waiting. With few, clusters that hang would hold up the rest.
	cephWorkers = 32
)

// Controller keeps the guards and budgets of every CephCluster.
type Controller struct {
	env     *kube.Env
	watches *informers.Watches
	ceph    *ceph.Client

	objects, cephWork *workqueue.Queue[string]
	clusters          *informers.Cache[informers.RookCluster]
	clustersIn        func(namespace string) []*informers.RookCluster
	// These two are set before the workers of objects start.
	budgets  *kube.Budgets
	services map[*service]*informers.Cache[informers.RookService]

	managed managedClusters
	told    toldWarnings
}

// service is a kind of Rook resource whose pods get a plain budget.
type service struct {
	resource, kind, prefix, podLabel string
	trim                             func(*unstructured.Unstructured) *informers.RookService
}

var services = []*service{
	{resource: "cephfilesystems", kind: "CephFilesystem", prefix: mdsPrefix, podLabel: "rook_file_system", trim: informers.TrimRookFilesystem},
	{resource: "cephobjectstores", kind: "CephObjectStore", prefix: rgwPrefix, podLabel: "rgw", trim: informers.TrimRookStore},
}

// New returns a controller that reaches Ceph through client.
func New(env *kube.Env, watches *informers.Watches, client *ceph.Client) *Controller {
	c := &Controller{
		env: env, watches: watches, ceph: client, clusters: watches.RookClusters(),
		services: map[*service]*informers.Cache[informers.RookService]{}, managed: managedClusters{byNamespace: map[string]*managedCluster{}},
	}
	c.objects = workqueue.New("cephcluster", maxBackoff, c.sync)
	c.cephWork = workqueue.New("ceph", maxBackoff, c.syncCeph)
	c.clustersIn = c.clusters.Index("in", func(cluster *informers.RookCluster) string { return cluster.Namespace })
	c.clusters.Handle("cephcluster", informers.RookClusterChanged, func(cluster *informers.RookCluster) { c.objects.Add(cluster.Namespace) })
	return c
}

// Run works until ctx ends. Until Rook's CRDs exist it watches only its own
// ConfigMaps: a guard that a person wrote can leave noout behind too.
func (c *Controller) Run(ctx context.Context) error {
	states := c.watches.RookNotes(informers.Scope{Namespace: c.env.Namespace, Labels: ceph.StateLabel}, ceph.StateKey)
	states.Handle("ceph-record", informers.RookNoteChanged, func(state *informers.RookNote) {
		c.cephWork.Add(ceph.StateNamespace(state.Name))
	})
	return workqueue.RunAll(ctx, c.cephWork.Runner(cephWorkers, states.Wait),
		c.objects.Runner(c.env.Workers, c.clusters.Wait, c.watchDependents))
}

// watchDependents opens the watches that only a cluster with Rook needs.
func (c *Controller) watchDependents(ctx context.Context) (err error) {
	if c.budgets, err = c.env.Budgets(ctx); err != nil {
		return err
	}
	for _, s := range services {
		c.services[s] = c.watches.RookServices(api.CephClusters.GroupVersion().WithResource(s.resource), s.trim)
		c.services[s].Handle(s.resource, informers.RookServiceChanged, func(o *informers.RookService) { c.objects.Add(o.Namespace) })
	}
	wake := func(d *informers.RookDependent) {
		if strings.HasPrefix(d.Name, informers.RookPrefix) { // a resync brings every object
			c.objects.Add(d.Namespace)
		}
	}
	guards, budgets := c.watches.Guards(), c.watches.RookBudgets(c.budgets.Resource)
	guards.Handle("ceph-guard", informers.Through((*informers.Guard).AsDependent, informers.RookDependentChanged), func(g *informers.Guard) {
		wake(g.AsDependent())
	})
	budgets.Handle("ceph-budget", informers.RookDependentChanged, wake)
	endpoints := c.watches.RookNotes(informers.Scope{Fields: "metadata.name=" + ceph.EndpointsName}, ceph.EndpointsKey)
	endpoints.Handle("ceph-mons", informers.RookNoteChanged, func(list *informers.RookNote) { c.readLayoutSoon(list.Namespace) })
	if err := informers.WaitAll(ctx, guards, budgets, endpoints); err != nil {
		return err
	}
	// A cluster may have gone while no controller ran.
	for _, g := range guards.List() {
		wake(g.AsDependent())
	}
	for _, b := range budgets.List() {
		wake(b)
	}
	return nil
}
