package cephcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/ceph"
)

const (
	// layoutEvery is how soon a change to the CRUSH rules is followed. Until then ok-to-stop covers for it.
	layoutEvery = 30 * time.Second
	// layoutRetry applies until the first answer.
	layoutRetry = 10 * time.Second
)

// Rook's note of the drain that it is seeing through.
const (
	stateMap    = "rook-ceph-pdbstatemap"
	drainingKey = "draining-failure-domain"
	nooutKey    = "set-no-out"
	sinceSuffix = "-noout-last-set-at"
)

// managedCluster is what is known of a cluster whose guards are in place.
type managedCluster struct {
	cluster *informers.RookCluster
	// inherited says that Rook's noout has been looked for.
	inherited bool
	layout    ceph.Layout
	layoutAt  time.Time
}

type managedClusters struct {
	mu          sync.Mutex
	byNamespace map[string]*managedCluster
}

// edit runs change, under the lock, if the namespace is managed.
func (m *managedClusters) edit(namespace string, change func(*managedCluster)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if one := m.byNamespace[namespace]; one != nil {
		change(one)
	}
}

func (m *managedClusters) keep(cluster *informers.RookCluster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	one := m.byNamespace[cluster.Namespace]
	if one == nil || one.cluster.UID != cluster.UID {
		one = &managedCluster{}
		m.byNamespace[cluster.Namespace] = one
	} else if one.cluster.RookTerms != cluster.RookTerms {
		one.layoutAt = time.Time{}
	}
	one.cluster = cluster
}

func (m *managedClusters) drop(namespace string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byNamespace, namespace)
}

func (m *managedClusters) layout(cluster *informers.RookCluster) (layout ceph.Layout) {
	m.edit(cluster.Namespace, func(one *managedCluster) {
		if one.cluster.UID == cluster.UID {
			layout = one.layout
		}
	})
	return layout
}

func (c *Controller) readLayoutSoon(namespace string) {
	c.managed.edit(namespace, func(one *managedCluster) {
		one.layoutAt = time.Time{}
		c.cephWork.Add(namespace)
	})
}

// syncCeph does what needs Ceph, or has to wait for a check that is asking it.
func (c *Controller) syncCeph(ctx context.Context, namespace string) error {
	var was managedCluster
	c.managed.edit(namespace, func(one *managedCluster) {
		was = *one
		if !time.Now().Before(one.layoutAt) {
			one.layoutAt = time.Now().Add(layoutEvery)
		}
	})
	var inheritErr error
	if was.cluster != nil && !was.cluster.RookBudgets && !was.inherited {
		inheritErr = c.inherit(ctx, was.cluster)
		c.managed.edit(namespace, func(one *managedCluster) { one.inherited = inheritErr == nil })
	}
	next, sweepErr := c.ceph.Sweep(ctx, namespace)
	if next > 0 {
		c.cephWork.AddAfter(namespace, next)
	}
	if was.cluster != nil && !time.Now().Before(was.layoutAt) {
		c.readLayout(ctx, was.cluster)
	}
	c.managed.edit(namespace, func(one *managedCluster) { c.cephWork.AddAfter(namespace, time.Until(one.layoutAt)) })
	return errors.Join(inheritErr, sweepErr)
}

// readLayout leaves it to the guards' status to say why Ceph gives no answer.
func (c *Controller) readLayout(ctx context.Context, cluster *informers.RookCluster) {
	layout, err := c.ceph.Layout(ctx, cluster.Namespace)
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Cannot learn the cluster's layout yet", "cluster", klog.KObj(cluster), "err", err)
	}
	c.managed.edit(cluster.Namespace, func(one *managedCluster) {
		switch retry := time.Now().Add(layoutRetry); {
		case err != nil && one.layout.Level == "" && one.layoutAt.After(retry):
			one.layoutAt = retry
		case err == nil && one.cluster.UID == cluster.UID && (layout.Level != one.layout.Level || !slices.Equal(layout.Mons, one.layout.Mons)):
			one.layout = layout
			c.objects.Add(cluster.Namespace)
		}
	})
}

// inherit takes over the noout of a drain that Rook began. It then clears Rook's
// note, so that a later handover cannot mistake a person's flag for Rook's.
func (c *Controller) inherit(ctx context.Context, cluster *informers.RookCluster) error {
	configMaps := c.env.Core.CoreV1().ConfigMaps(cluster.Namespace)
	state, err := configMaps.Get(ctx, stateMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read Rook's drain state: %w", err)
	}
	bucket := state.Data[drainingKey]
	if bucket == "" {
		return nil
	}
	// A flag whose guard is missing would be swept away.
	if _, err := c.guardsIn(cluster.Namespace).Get(ctx, osdGuard, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("find the guard for Rook's drain: %w", err)
	}
	if state.Data[nooutKey] == "true" {
		since, err := time.Parse(time.RFC3339, state.Data[bucket+sinceSuffix])
		if err != nil || since.After(time.Now()) {
			since = time.Now()
		}
		timeout := ceph.MaintenanceTimeout(maintenanceMinutes(cluster))
		if err := c.ceph.Inherit(ctx, cluster.Namespace, osdGuard, bucket, since, timeout); err != nil {
			return fmt.Errorf("take over Rook's noout: %w", err)
		}
	}
	state.Data[drainingKey], state.Data[nooutKey] = "", ""
	delete(state.Data, drainingKey+"-duration")
	delete(state.Data, bucket+sinceSuffix)
	if _, err := configMaps.Update(ctx, state, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("clear Rook's drain state: %w", err)
	}
	klog.FromContext(ctx).Info("Took over Rook's drain", "cluster", klog.KObj(cluster), "domain", bucket)
	return nil
}
