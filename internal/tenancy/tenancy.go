// Package tenancy keeps each node's ledger of disks that have had a tenant, for the
// claim and blockdevice controllers.
//
// A change reads the ledger and then the node's devices from the server, and writes at the
// ledger's resourceVersion. So of two bindings that reach for one disk through different
// devices only one gets it, even under two leaders.
package tenancy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/workqueue"
)

const (
	reasonWaived api.Reason = "WipeWaived"
	reasonRival  api.Reason = "NDMOperatorRunning"
)

// Keeper reads and writes the ledgers. Its queue, keyed by host, has them follow what others do to devices.
type Keeper struct {
	env     *kube.Env
	Storage *Storage
	queue   *workqueue.Queue[string]
	// writing has a *sync.Mutex for each host, which spares workers from conflicts with one another.
	writing sync.Map
}

// New returns a keeper for the devices of one namespace, or with "" of all.
func New(env *kube.Env, watches *informers.Watches, namespace string) *Keeper {
	storage := newStorage(watches, namespace, env.Namespace)
	k := &Keeper{env: env, Storage: storage}
	watches.Rivals(namespace).Handle("ndm-operator", informers.RivalStarted, k.warnOfRival)
	k.queue = workqueue.New("tenancy", time.Minute, k.sync)
	storage.Devices.Handle("tenancy-device", informers.DeviceChanged, func(d *ndm.Device) { k.queue.Add(d.Host()) })
	storage.Ledgers.Handle("tenancy-ledger", informers.LedgerChanged, func(l *disks.Ledger) { k.queue.Add(l.Host) })
	storage.Claims.Handle("tenancy-claim", informers.ClaimChanged, func(claim *ndm.Claim) {
		if d := storage.Devices.Get(claim.Namespace, claim.DeviceName); d != nil {
			k.queue.Add(d.Host())
		}
	})
	return k
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	return k.queue.Runner(k.env.Workers, k.Storage.Wait)(ctx)
}

// warnOfRival also runs at each resync, so the Event outlasts its hour.
func (k *Keeper) warnOfRival(pod *informers.Rival) {
	const message = "NDM's operator is still running, and competes with Bulkhead for devices: scale its Deployment to 0"
	if pod.Running {
		klog.InfoS(message, "pod", klog.KObj(pod))
		about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		k.env.Events.Warning(about, reasonRival, message)
	}
}

func (k *Keeper) sync(ctx context.Context, host string) error {
	// With no device here, the host may be another controller's, which watches another namespace.
	if len(k.Storage.DevicesOn(host)) == 0 || !k.Cached(host).Changed() {
		return nil
	}
	return k.update(ctx, host, func(*disks.Node) error { return nil })
}

// Cached returns a host's disks as the caches have them. That is good for a choice or an explanation, not for a write.
func (k *Keeper) Cached(host string) *disks.Node {
	ledger := disks.NewLedger(k.env.Namespace, host)
	if stored := k.Storage.Ledgers.Get(ledger.Namespace, ledger.Name); stored != nil {
		ledger = stored
	}
	return disks.NewNode(ledger, k.Storage.DevicesOn(host), k.Storage)
}

// Confirm calls decide with the disks of d's host as the server has them, and unless that fails,
// stores their tenancies. It returns a Conflict if d has changed.
func (k *Keeper) Confirm(ctx context.Context, d *ndm.Device, decide func(*disks.Node) error) error {
	return k.update(ctx, d.Host(), func(node *disks.Node) error {
		if !node.Has(d) {
			return d.Conflict("it has changed")
		}
		return decide(node)
	})
}

func (k *Keeper) update(ctx context.Context, host string, decide func(*disks.Node) error) error {
	lock, _ := k.writing.LoadOrStore(host, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	stored, err := k.read(ctx, host)
	if err != nil {
		return err
	}
	devices, err := k.liveDevices(ctx, host)
	if err != nil {
		return err
	}
	ledger := disks.ReadLedger(stored)
	if ledger.Fault != "" {
		return errors.New(ledger.Fault)
	}
	node := disks.NewNode(ledger, devices, k.Storage)
	if err := decide(node); err != nil || !node.Changed() {
		return err
	}
	stored.Data = disks.Encode(node.Tenancies)
	if err := k.write(ctx, stored); err != nil {
		return err
	}
	for _, d := range node.Waived {
		klog.FromContext(ctx).Info("A wipe was waived", "device", klog.KObj(d))
		k.env.Events.Warning(d.Ref(), reasonWaived,
			"The device was set to Unclaimed without a wipe: its next tenant can read what the last one left")
	}
	return nil
}

// read returns a host's ConfigMap, which has no resourceVersion if it is yet to be made.
func (k *Keeper) read(ctx context.Context, host string) (*corev1.ConfigMap, error) {
	empty := disks.NewLedger(k.env.Namespace, host)
	stored, err := k.env.Core.CoreV1().ConfigMaps(empty.Namespace).Get(ctx, empty.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = &corev1.ConfigMap{ObjectMeta: empty.ObjectMeta}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the ConfigMap %s: %w", empty.Name, err)
	}
	metav1.SetMetaDataLabel(&stored.ObjectMeta, disks.LedgerLabel, host)
	return stored, nil
}

func (k *Keeper) write(ctx context.Context, ledger *corev1.ConfigMap) (err error) {
	configMaps := k.env.Core.CoreV1().ConfigMaps(ledger.Namespace)
	if ledger.ResourceVersion == "" {
		_, err = configMaps.Create(ctx, ledger, metav1.CreateOptions{})
	} else {
		_, err = configMaps.Update(ctx, ledger, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		err = apierrors.NewConflict(corev1.Resource("configmaps"), ledger.Name, err)
	}
	if err != nil {
		return fmt.Errorf("write the ConfigMap %s: %w", ledger.Name, err)
	}
	return nil
}

func (k *Keeper) liveDevices(ctx context.Context, host string) (devices []*ndm.Device, err error) {
	onHost := metav1.ListOptions{LabelSelector: corev1.LabelHostname + "=" + host}
	list, err := k.env.Dynamic.Resource(ndm.Devices).Namespace(k.Storage.Namespace).List(ctx, onHost)
	if err != nil {
		return nil, fmt.Errorf("list the devices of %s: %w", host, err)
	}
	for i := range list.Items {
		devices = append(devices, ndm.ReadDevice(&list.Items[i]))
	}
	return devices, nil
}
