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
	// surveyEvery is how soon a change to the CRUSH rules is followed. Until then ok-to-stop covers for it.
	surveyEvery = 30 * time.Second
	// surveyRetry applies until the first answer.
	surveyRetry = 10 * time.Second
)

// Rook's record of the drain that it is seeing through.
const (
	stateMap    = "rook-ceph-pdbstatemap"
	drainingKey = "draining-failure-domain"
	nooutKey    = "set-no-out"
	sinceSuffix = "-noout-last-set-at"
)

// tending is what is known of a cluster whose guards are in place.
type tending struct {
	cluster *informers.RookCluster
	// inherited says that Rook's noout has been looked for.
	inherited bool
	layout    ceph.Layout
	surveyAt  time.Time
}

type tendedClusters struct {
	mu          sync.Mutex
	byNamespace map[string]*tending
}

// edit runs change, under the lock, if the namespace is tended.
func (t *tendedClusters) edit(namespace string, change func(*tending)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if one := t.byNamespace[namespace]; one != nil {
		change(one)
	}
}

func (t *tendedClusters) keep(cluster *informers.RookCluster) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNamespace == nil {
		t.byNamespace = map[string]*tending{}
	}
	one := t.byNamespace[cluster.Namespace]
	if one == nil || one.cluster.UID != cluster.UID {
		one = &tending{}
		t.byNamespace[cluster.Namespace] = one
	} else if one.cluster.RookTerms != cluster.RookTerms {
		one.surveyAt = time.Time{}
	}
	one.cluster = cluster
}

func (t *tendedClusters) drop(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byNamespace, namespace)
}

func (t *tendedClusters) layout(cluster *informers.RookCluster) (layout ceph.Layout) {
	t.edit(cluster.Namespace, func(one *tending) {
		if one.cluster.UID == cluster.UID {
			layout = one.layout
		}
	})
	return layout
}

func (c *Controller) resurvey(namespace string) {
	c.tended.edit(namespace, func(one *tending) {
		one.surveyAt = time.Time{}
		c.visits.Add(namespace)
	})
}

// visit does what needs Ceph, or has to wait for a check that is asking it.
func (c *Controller) visit(ctx context.Context, namespace string) error {
	var was tending
	c.tended.edit(namespace, func(one *tending) {
		was = *one
		if !time.Now().Before(one.surveyAt) {
			one.surveyAt = time.Now().Add(surveyEvery)
		}
	})
	var inheritErr error
	if was.cluster != nil && !was.cluster.RookBudgets && !was.inherited {
		inheritErr = c.inherit(ctx, was.cluster)
		c.tended.edit(namespace, func(one *tending) { one.inherited = inheritErr == nil })
	}
	next, sweepErr := c.ceph.Sweep(ctx, namespace)
	if next > 0 {
		c.visits.AddAfter(namespace, next)
	}
	if was.cluster != nil && !time.Now().Before(was.surveyAt) {
		c.survey(ctx, was.cluster)
	}
	c.tended.edit(namespace, func(one *tending) { c.visits.AddAfter(namespace, time.Until(one.surveyAt)) })
	return errors.Join(inheritErr, sweepErr)
}

// survey leaves it to the guards' status to say why Ceph gives no answer.
func (c *Controller) survey(ctx context.Context, cluster *informers.RookCluster) {
	layout, err := c.ceph.Survey(ctx, cluster.Namespace)
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Cannot learn the cluster's layout yet", "cluster", klog.KObj(cluster), "err", err)
	}
	c.tended.edit(cluster.Namespace, func(one *tending) {
		switch retry := time.Now().Add(surveyRetry); {
		case err != nil && one.layout.Level == "" && one.surveyAt.After(retry):
			one.surveyAt = retry
		case err == nil && one.cluster.UID == cluster.UID && (layout.Level != one.layout.Level || !slices.Equal(layout.Mons, one.layout.Mons)):
			one.layout = layout
			c.objects.Add(cluster.Namespace)
		}
	})
}

// inherit takes over the noout of a drain that Rook began. It then clears Rook's
// record, so that a later handover cannot mistake a person's flag for Rook's.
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
		if err := c.ceph.Inherit(ctx, cluster.Namespace, osdGuard, bucket, since, ceph.MaintenanceTimeout(maintenanceMinutes(cluster))); err != nil {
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
