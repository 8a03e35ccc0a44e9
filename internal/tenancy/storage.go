package tenancy

import (
	"context"
	"slices"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// Storage is the caches that the device controllers share, with their indexes.
type Storage struct {
	// Namespace is the one watched; empty is all.
	Namespace string
	Devices   *informers.Cache[ndm.Device]
	Claims    *informers.Cache[ndm.Claim]
	Jobs      *informers.Cache[informers.WipeJob]
	Pods      *informers.Cache[informers.WipePod]
	Ledgers   *informers.Cache[disks.Ledger]

	devicesIn, devicesOn, devicesOf func(string) []*ndm.Device
	waitingIn, boundTo              func(string) []*ndm.Claim
	jobsOf, jobsOn                  func(string) []*informers.WipeJob
	podsOf                          func(string) []*informers.WipePod
}

func newStorage(watches *informers.Watches, namespace, ledgerNamespace string) *Storage {
	s := &Storage{
		Namespace: namespace, Devices: watches.Devices(namespace), Claims: watches.Claims(namespace),
		Jobs: watches.WipeJobs(namespace), Pods: watches.WipePods(namespace), Ledgers: watches.Ledgers(ledgerNamespace),
	}
	s.devicesIn = s.Devices.Index("in", func(d *ndm.Device) string { return d.Namespace })
	s.devicesOf = s.Devices.Index("claim", func(d *ndm.Device) string { return string(d.ClaimUID) })
	s.devicesOn = s.Devices.Index("host", (*ndm.Device).Host)
	s.waitingIn = s.Claims.Index("waiting", func(c *ndm.Claim) string { return keyIf(c.Phase != ndm.Bound, c.Namespace) })
	s.boundTo = s.Claims.Index("bound", func(c *ndm.Claim) string { return keyIf(c.Phase == ndm.Bound, c.Namespace+"/"+c.DeviceName) })
	s.jobsOf = s.Jobs.Index("device", func(j *informers.WipeJob) string { return j.Namespace + "/" + j.Device })
	s.jobsOn = s.Jobs.Index("host", func(j *informers.WipeJob) string { return j.Host })
	s.podsOf = s.Pods.Index("device", func(p *informers.WipePod) string { return p.Namespace + "/" + p.Device })
	return s
}

func keyIf(wanted bool, key string) string {
	if wanted {
		return key
	}
	return ""
}

// Wait returns once the caches have filled.
func (s *Storage) Wait(ctx context.Context) error {
	return informers.WaitAll(ctx, s.Devices, s.Claims, s.Jobs, s.Pods, s.Ledgers)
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
func (s *Storage) WipesOf(namespace, device string) informers.Wipes {
	return informers.Wipes{Jobs: s.jobsOf(namespace + "/" + device), Pods: s.podsOf(namespace + "/" + device)}
}

// Wiping names a Job or a pod that may still write to a device, or is empty.
func (s *Storage) Wiping(namespace, device string) string { return s.WipesOf(namespace, device).Busy() }

// JobsOn returns the cleanup Jobs of a host.
func (s *Storage) JobsOn(host string) []*informers.WipeJob { return s.jobsOn(host) }
