package disks

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// Users tells what still uses a device, by the device's name. That device need not exist.
type Users interface {
	// BoundTo returns the Bound claims that name it.
	BoundTo(namespace, device string) []*ndm.Claim
	// Wiping names a Job or a pod that may still write to it, or is empty.
	Wiping(namespace, device string) string
}

// Node is all that is known of one node's disks.
type Node struct {
	// Tenancies are the ledger's, brought into line with the devices.
	Tenancies map[string]Tenancy
	// Waived are the devices that a person has made Unclaimed without a wipe, since the ledger was written.
	Waived []*ndm.Device

	ledger  *Ledger
	users   Users
	devices []device
	// strays are the tenancies whose device is gone, sorted by key.
	strays []stray
}

type device struct {
	*ndm.Device
	disk disk
}

func deviceOf(d *ndm.Device) device {
	return device{d, disk{identityOf(d), d.State == ndm.Active}}
}

func (d device) key() string { return string(d.UID) }

// tenanted tells whether the device itself shows a tenant, or a tenant's data.
func (d device) tenanted() bool {
	return d.ClaimState == ndm.Claimed || d.ClaimState == ndm.Released || d.ClaimName != "" || d.ClaimUID != ""
}

type stray struct {
	Tenancy
	key  string
	disk disk
}

// NewNode takes every device of the ledger's host. It changes none of what it is given.
func NewNode(ledger *Ledger, devices []*ndm.Device, users Users) *Node {
	n := &Node{ledger: ledger, users: users, Tenancies: map[string]Tenancy{}}
	maps.Copy(n.Tenancies, ledger.Tenancies)
	for _, d := range devices {
		n.devices = append(n.devices, deviceOf(d))
	}
	slices.SortFunc(n.devices, func(a, b device) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	if ledger.Fault != "" {
		return n
	}
	for _, d := range n.devices {
		if d.Fault == "" {
			n.follow(d)
		}
	}
	n.findStrays()
	return n
}

// Changed tells whether the ledger has to be written.
func (n *Node) Changed() bool {
	return !maps.EqualFunc(n.Tenancies, n.ledger.Tenancies, func(a, b Tenancy) bool { return reflect.DeepEqual(a, b) })
}

// Has tells whether the node has a device at this very resourceVersion.
func (n *Node) Has(d *ndm.Device) bool {
	return slices.ContainsFunc(n.devices, func(other device) bool { return other.UID == d.UID && other.ResourceVersion == d.ResourceVersion })
}

func (d device) tenancy() Tenancy {
	return Tenancy{Version: tenancyVersion, Disk: d.disk.Identity, Namespace: d.Namespace, Device: d.Name}
}

// follow brings a device's tenancy into line with it, whoever bound it.
func (n *Node) follow(d device) {
	was, had := n.Tenancies[d.key()]
	delete(n.Tenancies, d.key())
	holdsData := had && was.Wiped == 0
	if holdsData && was.Disk.otherHardware(d.disk.Identity) {
		// The device now means another disk. The tenancy stays with the old one.
		n.Tenancies[fmt.Sprint(d.key(), "-", d.Generation)] = was
		had, holdsData = false, false
	}
	now := d.tenancy()
	now.Claim, now.ClaimUID = cmp.Or(d.ClaimName, was.Claim), cmp.Or(d.ClaimUID, was.ClaimUID)
	bound := n.users.BoundTo(d.Namespace, d.Name)
	switch {
	case d.tenanted():
		if was.Wiped == d.Generation {
			now.Wiped = was.Wiped
		}
		n.Tenancies[d.key()] = now
	case had && was.Reserved == d.ResourceVersion:
		n.Tenancies[d.key()] = was // the write that takes the device may be on its way
	case holdsData && (len(bound) > 0 || d.Wipe != nil):
		n.Tenancies[d.key()] = now // a waiver counts once the tenant and the wipe have gone
	case holdsData && was.Reserved == "":
		n.Waived = append(n.Waived, d.Device)
	case !had:
		n.adopt(d, bound)
	}
}

// adopt covers a binding whose device was made anew before any ledger knew of it.
func (n *Node) adopt(d device, bound []*ndm.Claim) {
	for _, claim := range bound {
		known := slices.ContainsFunc(slices.Collect(maps.Values(n.Tenancies)), func(t Tenancy) bool { return t.ClaimUID == claim.UID })
		if !known && !claim.Deleting() {
			t := d.tenancy()
			t.Claim, t.ClaimUID = claim.Name, claim.UID
			n.Tenancies[string(claim.UID)] = t
		}
	}
}

func (n *Node) findStrays() {
	owned := map[string]bool{}
	for _, d := range n.devices {
		owned[d.key()] = true
	}
	for _, key := range slices.Sorted(maps.Keys(n.Tenancies)) {
		t := n.Tenancies[key]
		switch {
		case owned[key]:
		case t.Wiped != 0:
			delete(n.Tenancies, key)
		default:
			n.strays = append(n.strays, stray{t, key, n.locate(t.Disk)})
		}
	}
}

// locate finds a disk that has been discovered again in its slot, which tells it from its twins.
func (n *Node) locate(id Identity) disk {
	found := disk{Identity: id}
	for _, d := range n.devices {
		if d.disk.present && share(id.Slots, d.disk.Slots) && surelySame(disk{Identity: id}, d.disk) {
			found.Path, found.present = d.disk.Path, true
		}
	}
	return found
}

// Reserve records that a claim is about to take a device, at its present resourceVersion.
func (n *Node) Reserve(d *ndm.Device, claim *ndm.Claim) {
	own := deviceOf(d)
	t := own.tenancy()
	t.Claim, t.ClaimUID, t.Reserved = claim.Name, claim.UID, d.ResourceVersion
	n.Tenancies[own.key()] = t
}

// MarkWiped records a Released device's wipe. It returns the tenancies of lost devices that end with it.
func (n *Node) MarkWiped(d *ndm.Device) (ended []Tenancy) {
	own := deviceOf(d)
	t := n.Tenancies[own.key()]
	t.Wiped = d.Generation
	n.Tenancies[own.key()] = t
	for _, s := range n.strays {
		if s.isIn(own.disk) {
			delete(n.Tenancies, s.key)
			ended = append(ended, s.Tenancy)
		}
	}
	return ended
}

// isOn tells whether the tenancy was surely on that disk. Its kernel name may be long out of date.
func (s stray) isOn(d disk) bool {
	return surelySame(s.disk, d) || maybeSame(s.disk, d) && s.disk.sharesHardwareName(d.Identity) && !differ(s.disk.Slots, d.Slots)
}

// isIn tells whether all that the tenant had lies within d.
func (s stray) isIn(d disk) bool {
	return s.isOn(d) && (d.Partition == "" || d.Partition == s.disk.Partition && d.Size == s.disk.Size)
}
