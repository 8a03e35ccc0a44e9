package informers

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// Storage is the caches that the blockdevice and claim controllers share.
type Storage struct {
	// Namespace is the one watched; empty is all.
	Namespace string
	Devices   *Cache[ndm.Device]
	Claims    *Cache[ndm.Claim]
	Jobs      *Cache[WipeJob]
	Pods      *Cache[WipePod]
	Ledgers   *Cache[disks.Ledger]

	env       *kube.Env
	factories []factory
	rivals    *Cache[rivalPod]

	devicesIn, devicesOn, devicesOf func(string) []*ndm.Device
	waitingIn, boundTo              func(string) []*ndm.Claim
	jobsOf, jobsOn                  func(string) []*WipeJob
	podsOf                          func(string) []*WipePod
}

// NewStorage prepares the caches of one namespace, or of all.
func NewStorage(env *kube.Env, namespace string) *Storage {
	custom := DynamicFactory(env, Scope{Namespace: namespace})
	wipes := Factory(env, Scope{Namespace: namespace, Labels: ndm.JobLabel})
	rivals := Factory(env, Scope{Namespace: namespace, Labels: rivalSelector})
	ledgers := Factory(env, Scope{Namespace: env.Namespace, Labels: disks.LedgerLabel})
	s := &Storage{
		Namespace: namespace,
		Devices:   Foreign(custom, ndm.Devices, ndm.ReadDevice),
		Claims:    Foreign(custom, ndm.Claims, ndm.ReadClaim),
		Jobs:      Trim(wipes.Batch().V1().Jobs().Informer(), TrimWipeJob),
		Pods:      Trim(wipes.Core().V1().Pods().Informer(), TrimWipePod),
		Ledgers:   Trim(ledgers.Core().V1().ConfigMaps().Informer(), disks.ReadLedger),
		env:       env,
		factories: []factory{custom, wipes, rivals, ledgers},
		rivals:    Trim(rivals.Core().V1().Pods().Informer(), trimRival),
	}
	s.devicesIn = s.Devices.Index("in", func(d *ndm.Device) string { return d.Namespace })
	s.devicesOf = s.Devices.Index("claim", func(d *ndm.Device) string { return string(d.ClaimUID) })
	s.devicesOn = s.Devices.Index("host", (*ndm.Device).Host)
	s.waitingIn = s.Claims.Index("waiting", func(c *ndm.Claim) string { return keyIf(c.Phase != ndm.Bound, c.Namespace) })
	s.boundTo = s.Claims.Index("bound", func(c *ndm.Claim) string { return keyIf(c.Phase == ndm.Bound, c.Namespace+"/"+c.DeviceName) })
	s.jobsOf = s.Jobs.Index("device", func(j *WipeJob) string { return j.Namespace + "/" + j.Device })
	s.jobsOn = s.Jobs.Index("host", func(j *WipeJob) string { return j.Host })
	s.podsOf = s.Pods.Index("device", func(p *WipePod) string { return p.Namespace + "/" + p.Device })
	s.rivals.Handle("ndm-operator", rivalStarted, func(pod *rivalPod) { warnOfRival(env, pod) })
	return s
}

func keyIf(wanted bool, key string) string {
	if wanted {
		return key
	}
	return ""
}

// Run fills the caches once the CRDs exist, and keeps them until ctx ends.
func (s *Storage) Run(ctx context.Context) error {
	for _, resource := range []schema.GroupVersionResource{ndm.Devices, ndm.Claims} {
		if served, _ := s.env.Serves(ctx, resource); !served { // AwaitResource outlasts an error
			klog.InfoS("Waiting for a CRD; the component devices-crds has it", "resource", resource.GroupResource())
		}
		if err := AwaitResource(ctx, s.env, resource); err != nil {
			return err
		}
	}
	for _, f := range s.factories {
		f.Start(ctx.Done())
	}
	<-ctx.Done()
	for _, f := range s.factories {
		f.Shutdown()
	}
	return nil
}

// Wait returns once the caches have filled.
func (s *Storage) Wait(ctx context.Context) error {
	return WaitAll(ctx, s.Devices, s.Claims, s.Jobs, s.Pods, s.Ledgers)
}

// DevicesIn returns the devices of a namespace.
func (s *Storage) DevicesIn(namespace string) []*ndm.Device { return s.devicesIn(namespace) }

// DevicesOn returns the devices of a host, in every namespace.
func (s *Storage) DevicesOn(host string) []*ndm.Device { return s.devicesOn(host) }

// Referring returns the devices whose claimRef is to a claim.
func (s *Storage) Referring(claim *ndm.Claim) []*ndm.Device {
	return slices.DeleteFunc(s.devicesOf(string(claim.UID)), func(d *ndm.Device) bool { return d.Namespace != claim.Namespace })
}

// WaitingIn returns the claims of a namespace that are not Bound.
func (s *Storage) WaitingIn(namespace string) []*ndm.Claim { return s.waitingIn(namespace) }

// BoundTo returns the Bound claims that name a device.
func (s *Storage) BoundTo(namespace, device string) []*ndm.Claim {
	return s.boundTo(namespace + "/" + device)
}

// WipesOf returns a device's cleanup Jobs and their pods.
func (s *Storage) WipesOf(namespace, device string) Wipes {
	return Wipes{Jobs: s.jobsOf(namespace + "/" + device), Pods: s.podsOf(namespace + "/" + device)}
}

// Wiping names a Job or a pod that may still write to a device, or is empty.
func (s *Storage) Wiping(namespace, device string) string { return s.WipesOf(namespace, device).Busy() }

// JobsOn returns the cleanup Jobs of a host.
func (s *Storage) JobsOn(host string) []*WipeJob { return s.jobsOn(host) }

// DeviceChanged passes a change in anything that is read of a device. That includes
// the wipe record: each step of a wipe waits to see the one before it.
func DeviceChanged(before, after *ndm.Device) bool {
	return before == nil || after == nil || ndmObjectChanged(&before.Object, &after.Object) ||
		before.Legacy != after.Legacy || before.Mode != after.Mode || before.AsIs != after.AsIs || !maps.Equal(before.Labels, after.Labels) ||
		!reflect.DeepEqual(before.Wipe, after.Wipe)
}

// LedgerChanged passes a change in any tenancy.
func LedgerChanged(before, after *disks.Ledger) bool {
	return before == nil || after == nil || before.Fault != after.Fault || !reflect.DeepEqual(before.Tenancies, after.Tenancies)
}

// ClaimChanged passes a change in anything that is read of a claim, but the note of a binding.
func ClaimChanged(before, after *ndm.Claim) bool {
	return before == nil || after == nil || ndmObjectChanged(&before.Object, &after.Object)
}

// ndmObjectChanged leans on the generation: with no status subresource, it counts changes of status too.
// The explanation passes, because a sync from a cache that lacked it could not know to remove it.
func ndmObjectChanged(before, after *ndm.Object) bool {
	return before.UID != after.UID || before.Generation != after.Generation || before.HandsOff != after.HandsOff ||
		before.Waiting != after.Waiting || before.Deleting() != after.Deleting() || !slices.Equal(before.Finalizers, after.Finalizers)
}

// LiveDevice asks the server for a device, which is nil if there is none.
func (s *Storage) LiveDevice(ctx context.Context, namespace, name string) (*ndm.Device, error) {
	return readLive(ctx, s.env.Dynamic.Resource(ndm.Devices).Namespace(namespace), "device", name, ndm.ReadDevice)
}

// LiveClaim asks the server for a claim, which is nil if there is none.
func (s *Storage) LiveClaim(ctx context.Context, namespace, name string) (*ndm.Claim, error) {
	return readLive(ctx, s.env.Dynamic.Resource(ndm.Claims).Namespace(namespace), "claim", name, ndm.ReadClaim)
}

func readLive[T any](ctx context.Context, from dynamic.ResourceInterface, kind, name string, trim func(*unstructured.Unstructured) *T) (*T, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil // a reference can hold any text as a name
	}
	object, err := from.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the %s %s: %w", kind, name, err)
	}
	return trim(object), nil
}
