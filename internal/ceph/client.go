// Package ceph asks a Ceph cluster whether its daemons may stop, and keeps noout
// on the failure domain whose turn it is.
//
// Ceph's summaries lag behind events by seconds, and for ever without a mgr, so
// nothing here trusts `ceph status`: an answer counts only with proof that it is
// newer than the last change to the daemons.
package ceph

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/kube"
)

// Client reaches the Ceph cluster of any namespace. A process has one, so that
// changes to a cluster's flags take turns.
type Client struct {
	env   *kube.Env
	clock clock.PassiveClock
	// connect returns the way to run ceph for a namespace.
	connect func(namespace string) runner

	mu       sync.Mutex
	clusters map[string]*cluster
}

// runner runs ceph once. It returns an exitStatus if ceph ran and failed.
type runner interface {
	run(ctx context.Context, to peer, args []string, stdout, stderr io.Writer) error
}

// cluster is the Ceph cluster in one namespace. What it remembers only saves calls.
type cluster struct {
	*Client
	namespace string
	runner    runner

	// recordLock is held from reading the record until Ceph agrees with it again.
	recordLock sync.Mutex
	tree       memo[crushVersion, *crushTree]
	// asked holds, for the cluster with that fsid, each OSD's life as of the last proof that its PGs have reported.
	asked  memo[string, map[int]life]
	voters memo[struct{}, []string]
	// healthyPGs is the number of PGs in the last OSD map, if that had no OSD plainly down. Else it is 0.
	healthyPGs atomic.Int64

	monPatience, osdPatience patience
}

// New returns a client that runs ceph in pods, or through env.CephCommand.
func New(env *kube.Env) *Client {
	c := &Client{env: env, clock: clock.RealClock{}, clusters: map[string]*cluster{}}
	c.connect = func(namespace string) runner {
		rook := &rookGate{env: env, namespace: namespace}
		if env.CephCommand != "" {
			return &localRunner{program: env.CephCommand, rook: rook}
		}
		return &podRunner{env: env, rook: rook, exec: execInPod}
	}
	return c
}

func (c *Client) cluster(namespace string) *cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clusters[namespace] == nil {
		c.clusters[namespace] = &cluster{Client: c, namespace: namespace, runner: c.connect(namespace)}
	}
	return c.clusters[namespace]
}

// Check answers for a guard with health.ceph.
func (c *Client) Check(ctx context.Context, request health.Request) admission.Finding {
	request.ReadOnly = request.ReadOnly || c.env.DryRun
	cluster := c.cluster(request.Guard.Namespace)
	if request.Guard.Spec.Health.Ceph.Daemon == api.CephMon {
		return cluster.checkMons(ctx, request)
	}
	return cluster.checkOSDs(ctx, request)
}

// refuseAll is the finding when Ceph gave no usable answer.
func refuseAll(request health.Request, cause error) admission.Finding {
	finding := admission.Finding{Reason: cause.Error()}
	for _, d := range request.Candidates {
		finding.Verdicts = append(finding.Verdicts, admission.Verdict{Members: d.Members, Refusal: finding.Reason})
	}
	return finding
}

// memo remembers one value, and the key that it holds for.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	key   *K
	value V
}

func (m *memo[K, V]) get(key K) (value V, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.key == nil || *m.key != key {
		return value, false
	}
	return m.value, true
}

func (m *memo[K, V]) put(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.key, m.value = &key, value
}
