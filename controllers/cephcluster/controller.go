// Package cephcluster turns a CephCluster into the DrainGuards of its mons, OSDs
// and only mgr, keeps the budgets of its gateways and metadata servers, and hands all of
// them over from Rook and back.
//
// Both queues are keyed by namespace. The first talks to Kubernetes alone, so that
// protection never waits for Ceph; the second does what needs Ceph.
package cephcluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/budget"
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
	env  *kube.Env
	ceph *ceph.Client

	objects, visits *workqueue.Queue[string]
	// These two are set before the first key is queued on objects.
	clustersIn func(namespace string) []*informers.RookCluster
	budgets    *budget.Client
	services   []*service

	tended tendedClusters
	told   warnings
}

// service is a kind of Rook resource whose pods get a plain budget.
type service struct {
	resource               schema.GroupVersionResource
	kind, prefix, podLabel string
	trim                   func(*unstructured.Unstructured) *informers.RookService
	// in is nil until the resource is served and its cache has filled.
	in atomic.Pointer[func(namespace string) []*informers.RookService]
}

// New returns a controller that reaches Ceph through client.
func New(env *kube.Env, client *ceph.Client) *Controller {
	rook := ceph.Clusters.GroupVersion()
	c := &Controller{env: env, ceph: client, services: []*service{
		{resource: rook.WithResource("cephobjectstores"), kind: "CephObjectStore", prefix: rgwPrefix, podLabel: "rgw", trim: informers.TrimRookStore},
		{resource: rook.WithResource("cephfilesystems"), kind: "CephFilesystem", prefix: mdsPrefix, podLabel: "rook_file_system", trim: informers.TrimRookFilesystem},
	}}
	c.objects = workqueue.New("cephcluster", maxBackoff, c.sync)
	c.visits = workqueue.New("ceph", maxBackoff, c.visit)
	return c
}

// Run works until ctx ends. Until Rook's CRDs exist it watches only its own records.
func (c *Controller) Run(outer context.Context) error {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	var running sync.WaitGroup
	start := func(part func(context.Context) error) {
		running.Go(func() {
			if err := part(ctx); err != nil {
				stop(err)
			}
		})
	}
	start(c.runVisits)
	start(func(ctx context.Context) error {
		if err := informers.AwaitResource(ctx, c.env, ceph.Clusters); err != nil {
			return err
		}
		for _, s := range c.services {
			start(func(ctx context.Context) error { return c.watchService(ctx, s) })
		}
		return c.runObjects(ctx)
	})
	running.Wait()
	if outer.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// runVisits needs no Rook: a guard that a person wrote can leave noout behind too.
func (c *Controller) runVisits(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	factory := informers.Factory(c.env, informers.Scope{Namespace: c.env.Namespace, Labels: ceph.RecordLabel})
	defer factory.Shutdown()
	defer stop()
	records := informers.RookNotes(factory, ceph.RecordKey)
	records.Handle("ceph-record", informers.RookNoteChanged, func(r *informers.RookNote) { c.visits.Add(ceph.RecordNamespace(r.Name)) })
	factory.Start(ctx.Done())
	if err := records.Wait(ctx); err != nil {
		return err
	}
	c.visits.Run(ctx, cephWorkers)
	return nil
}

func (c *Controller) runObjects(ctx context.Context) (err error) {
	if c.budgets, err = budget.NewClient(ctx, c.env.Clients); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	rook := informers.DynamicFactory(c.env, informers.Scope{})
	dependents := metadatainformer.NewSharedInformerFactory(c.env.Metadata, 0)
	configMaps := informers.Factory(c.env, informers.Scope{Fields: "metadata.name=" + ceph.EndpointsName})
	defer rook.Shutdown()
	defer dependents.Shutdown()
	defer configMaps.Shutdown()
	defer stop()

	clusters := informers.Foreign(rook, ceph.Clusters, informers.TrimRookCluster)
	c.clustersIn = clusters.Index("in", func(cluster *informers.RookCluster) string { return cluster.Namespace })
	clusters.Handle("cephcluster", informers.RookClusterChanged, func(cluster *informers.RookCluster) { c.objects.Add(cluster.Namespace) })
	guards, budgets := informers.RookDependents(dependents, api.DrainGuards), informers.RookDependents(dependents, c.budgets.Resource)
	wake := func(d *informers.RookDependent) { c.objects.Add(d.Namespace) }
	guards.Handle("ceph-guard", informers.RookDependentChanged, wake)
	budgets.Handle("ceph-budget", informers.RookDependentChanged, wake)
	endpoints := informers.RookNotes(configMaps, ceph.EndpointsKey)
	endpoints.Handle("ceph-mons", informers.RookNoteChanged, func(list *informers.RookNote) { c.resurvey(list.Namespace) })

	rook.Start(ctx.Done())
	dependents.Start(ctx.Done())
	configMaps.Start(ctx.Done())
	if err := informers.WaitAll(ctx, clusters, guards, budgets, endpoints); err != nil {
		return err
	}
	// A cluster may have gone while no controller ran.
	for _, d := range append(guards.List(), budgets.List()...) {
		if d.Marked {
			wake(d)
		}
	}
	c.objects.Run(ctx, c.env.Workers)
	return nil
}

func (c *Controller) watchService(ctx context.Context, s *service) error {
	if err := informers.AwaitResource(ctx, c.env, s.resource); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	factory := informers.DynamicFactory(c.env, informers.Scope{})
	defer factory.Shutdown()
	defer stop()
	cache := informers.Foreign(factory, s.resource, s.trim)
	in := cache.Index("in", func(o *informers.RookService) string { return o.Namespace })
	factory.Start(ctx.Done())
	if err := cache.Wait(ctx); err != nil {
		return err
	}
	s.in.Store(&in)
	// A handler that is added now hears of every object in the cache.
	cache.Handle(s.resource.Resource, informers.RookServiceChanged, func(o *informers.RookService) { c.objects.Add(o.Namespace) })
	<-ctx.Done()
	return nil
}
