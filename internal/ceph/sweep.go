package ceph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

// sweepEvery bounds how long a flag outlives a guard whose deletion wakes nothing.
const sweepEvery = 30 * time.Second

var flagCountOpts = prometheus.GaugeOpts{
	Name: "bulkhead_ceph_noout_flags",
	Help: "The noout flags of open turns, by state: setting, set, yielded (to a person) or expired (the turn outlasted its timeout).",
}

// Sweep unsets the flags that no check will: those whose guard has gone, and
// those that expire while their guard is not being checked. It returns how soon
// to sweep again, or 0. With nothing to unset it does not call Ceph.
func (c *Client) Sweep(ctx context.Context, namespace string) (time.Duration, error) {
	if c.env.DryRun {
		return 0, nil
	}
	k := c.cluster(namespace)
	k.stateLock.Lock()
	defer k.stateLock.Unlock()
	r, err := k.load(ctx)
	if err != nil {
		return 0, err
	}
	if r.stored != nil {
		err = k.sweep(sweeping(ctx), r)
	}
	c.flagCount.DeletePartialMatch(prometheus.Labels{"ceph_namespace": namespace})
	var next time.Duration
	if r.stored != nil {
		next = sweepEvery
	}
	for _, f := range r.Flags {
		c.flagCount.WithLabelValues(namespace, string(f.State)).Inc()
		if left := max(f.Until.Sub(c.clock.Now()), time.Second); f.ours() {
			next = min(next, left)
		}
	}
	return next, err
}

func (c *cluster) sweep(ctx context.Context, r *clusterState) error {
	guards, err := c.osdGuards(ctx)
	if err != nil {
		return err
	}
	if len(guards) == 0 {
		r.Excused = nil
	}
	wanted := func(f flag) bool {
		return slices.ContainsFunc(guards, func(g *api.DrainGuard) bool { return g.Name == f.Guard })
	}
	var present sets.Set[string]
	if slices.ContainsFunc(r.Flags, func(f flag) bool { return f.ours() && (!wanted(f) || !c.clock.Now().Before(f.Until)) }) {
		m, err := c.osdMap(ctx)
		if errors.Is(err, errNoPod) && len(guards) == 0 && c.dismantled(ctx) {
			klog.FromContext(ctx).Info("Forgot the noout flags of a cluster that has no mons", "namespace", c.namespace)
			r.Flags = nil
			return c.save(ctx, r)
		}
		if err != nil {
			return fmt.Errorf("unset noout: %w", err)
		}
		r.bind(m.FSID)
		present = m.noout()
	}
	return c.lower(ctx, r, present, wanted, guards)
}

// osdGuards reads live: a cache could lack a guard that has just been made.
func (c *cluster) osdGuards(ctx context.Context) ([]*api.DrainGuard, error) {
	list, err := c.env.Dynamic.Resource(api.DrainGuards).Namespace(c.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list guards: %w", err)
	}
	var guards []*api.DrainGuard
	for _, item := range list.Items {
		g := &api.DrainGuard{}
		if kube.Decode(&item, g) == nil && g.DeletionTimestamp == nil && g.Spec.Health != nil &&
			g.Spec.Health.Ceph != nil && g.Spec.Health.Ceph.Daemon == api.CephOSD {
			guards = append(guards, g)
		}
	}
	return guards, nil
}

// dismantled tells whether the cluster has no mon pod left, running or not.
func (c *cluster) dismantled(ctx context.Context) bool {
	pods, err := c.env.Core.CoreV1().Pods(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + MonApp, Limit: 1})
	return err == nil && len(pods.Items) == 0
}

// Inherit records as a guard's the noout that Rook set on a bucket.
func (c *Client) Inherit(ctx context.Context, namespace, guard, bucket string, since time.Time, timeout time.Duration) error {
	if !nameable(bucket) {
		return nil // Rook's set-group cannot have reached such a bucket
	}
	k := c.cluster(namespace)
	k.stateLock.Lock()
	defer k.stateLock.Unlock()
	r, err := k.load(ctx)
	if err != nil {
		return err
	}
	since = since.UTC().Truncate(time.Second)
	r.Flags = append(slices.DeleteFunc(r.Flags, func(f flag) bool { return f.Target == bucket && f.Guard == guard }),
		flag{Target: bucket, Domain: bucket, Guard: guard, State: flagSet, Since: since, Until: since.Add(timeout), Inherited: true})
	return k.save(ctx, r)
}
