// Package kube connects to a cluster, and carries what every controller needs
// from the process that it runs in.
package kube

import (
	"context"
	"flag"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"bulkhead.dev/bulkhead/internal/settings"
)

// Name is Bulkhead's name as a field manager, an Event source and a lease.
const Name = "bulkhead"

// DefaultNamespace is where the shipped manifests put Bulkhead.
const DefaultNamespace = "bulkhead-system"

// Env is a controller's view of the process: clients, flags and live settings.
type Env struct {
	Clients
	// Events takes a *corev1.ObjectReference for objects that are not built in.
	Events   record.EventRecorder
	Settings *settings.Store

	// Namespace is Bulkhead's own, for canaries, the lease and settings.
	Namespace     string
	Workers       int
	Resync        time.Duration
	Image         string
	RookNamespace string
	CephCommand   string
	// InCluster tells whether pods can be reached at their own addresses.
	InCluster bool
	// DryRun forbids changes outside Kubernetes. The clients see to those inside.
	DryRun bool
}

// AddCephFlags declares the flags that say how Ceph is reached.
func (e *Env) AddCephFlags(flags *flag.FlagSet) {
	flags.StringVar(&e.RookNamespace, "rook-namespace", "rook-ceph", "`namespace` of Rook's operator")
	flags.StringVar(&e.CephCommand, "ceph-command", "", "local `program` to run as ceph, in place of an exec into a pod")
}

// Clients are the ways to reach one API server.
type Clients struct {
	Config   *rest.Config
	Core     kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

// NewClients makes clients that share one connection.
func NewClients(config *rest.Config) (Clients, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = Name
	c := Clients{Config: config}
	conn, err := rest.HTTPClientFor(config)
	if err != nil {
		return c, fmt.Errorf("set up the connection: %w", err)
	}
	if c.Core, err = kubernetes.NewForConfigAndClient(config, conn); err != nil {
		return c, fmt.Errorf("make the client: %w", err)
	}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(config, conn); err != nil {
		return c, fmt.Errorf("make the dynamic client: %w", err)
	}
	if c.Metadata, err = metadata.NewForConfigAndClient(config, conn); err != nil {
		return c, fmt.Errorf("make the metadata client: %w", err)
	}
	return c, nil
}

// NewRecorder returns a recorder that writes Events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) record.EventRecorder {
	// By default an object falls silent after 25 Events, and 10 of one reason are
	// merged. One rolling drain passes both marks on its guard.
	limits := record.CorrelatorOptions{BurstSize: 200, QPS: 1, MaxEvents: 200, LRUCacheSize: 512}
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: Name})
}

// Decode fills a typed struct from the content of an unstructured object.
func Decode[T any](from runtime.Unstructured, into *T) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructured(from.UnstructuredContent(), into)
}
