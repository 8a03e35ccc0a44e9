// Package kube connects to a cluster, and carries what every controller needs
// from the process that it runs in.
package kube

import (
	"cmp"
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/settings"
)

// Name is Bulkhead's name as a field manager, an Event source and a lease.
const Name = "bulkhead"

// DefaultNamespace is where the shipped manifests put Bulkhead.
const DefaultNamespace = "bulkhead-system"

// Env is what any controller may need of the process. A feature's own flags go to its constructor.
type Env struct {
	Clients
	Events   event.Recorder
	Metrics  prometheus.Registerer
	Settings *settings.Store

	// Namespace is Bulkhead's own, for canaries, the lease and settings.
	Namespace string
	Workers   int
	// DryRun forbids changes outside Kubernetes. The clients see to those inside.
	DryRun bool
}

// Clients are the ways to reach one API server.
type Clients struct {
	// Config has no share in the others' rate limit.
	Config   *rest.Config
	Core     kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// InCluster tells whether pods can be reached at their own addresses.
	InCluster bool
}

// NewClients makes clients that share one connection, and one limit of config.QPS and config.Burst.
func NewClients(config *rest.Config) (Clients, error) {
	c := Clients{Config: rest.CopyConfig(config), InCluster: inCluster(config)}
	c.Config.UserAgent = Name
	config = rest.CopyConfig(c.Config)
	config.RateLimiter = newLimiter(config.QPS, config.Burst)
	conn, err := rest.HTTPClientFor(config)
	if err != nil {
		return c, fmt.Errorf("set up the connection: %w", err)
	}
	var errs [3]error
	c.Core, errs[0] = kubernetes.NewForConfigAndClient(config, conn)
	c.Dynamic, errs[1] = dynamic.NewForConfigAndClient(config, conn)
	c.Metadata, errs[2] = metadata.NewForConfigAndClient(config, conn)
	return c, cmp.Or(errs[:]...)
}

// NewRecorder returns a recorder that writes Events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) event.Recorder {
	// By default an object falls silent after 25 Events, and 10 of one reason are
	// merged. One rolling drain passes both marks on its guard.
	limits := record.CorrelatorOptions{BurstSize: 200, QPS: 1, MaxEvents: 200, LRUCacheSize: 512}
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return event.Recorder{Sink: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: Name})}
}
