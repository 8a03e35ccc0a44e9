package disks

import (
	"fmt"
	"slices"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// ifTwoDisks is the way out of each doubt between two devices.
const ifTwoDisks = "If they are on two disks, both must be Active, with different paths, and each needs a by-id or by-path link of its own"

// overlapping returns the other devices, and the tenancies of lost ones, that may have a byte in common with d.
func (n *Node) overlapping(d *ndm.Device) (devices []device, strays []stray) {
	own := deviceOf(d).disk
	for _, other := range n.devices {
		if other.UID != d.UID && overlap(own, other.disk) {
			devices = append(devices, other)
		}
	}
	for _, s := range n.strays {
		if overlap(own, s.disk) {
			strays = append(strays, s)
		}
	}
	return devices, strays
}

// InUse says who may still be using d's storage through another device, and what a person can do.
// It is empty if nobody is, so that d may be wiped.
func (n *Node) InUse(d *ndm.Device) string {
	if n.ledger.Fault != "" {
		return n.ledger.Fault
	}
	devices, strays := n.overlapping(d)
	for _, other := range devices {
		inUse := other.tenanted() && other.ClaimState != ndm.Released
		if inUse || n.Tenancies[other.key()].Reserved != "" || len(n.users.BoundTo(other.Namespace, other.Name)) > 0 {
			return fmt.Sprintf("the device %s may be on the same disk, and has a tenant: wait until that is released. %s", other.Name, ifTwoDisks)
		}
	}
	for _, s := range strays {
		isItsTenant := func(c *ndm.Claim) bool { return c.UID == s.ClaimUID && c.UID != d.ClaimUID }
		if slices.ContainsFunc(n.users.BoundTo(s.Namespace, s.Device), isItsTenant) {
			return fmt.Sprintf("the claim %s is still bound to what may be the same disk, through the lost device %s; "+
				"delete the claim, or restore that device", s.Claim, s.Device)
		}
		// A device that is made anew under its old name waits for its old Jobs by itself.
		if busy := n.users.Wiping(s.Namespace, s.Device); busy != "" && (s.Namespace != d.Namespace || s.Device != d.Name) {
			return fmt.Sprintf("the %s of the lost device %s may still write to the same disk; wait for it to end", busy, s.Device)
		}
	}
	return ""
}

// Occupied says whose data d's storage may hold through another device, and what a person can do.
// It is empty if nobody's, so that d may be handed out.
func (n *Node) Occupied(d *ndm.Device) string {
	if why := n.InUse(d); why != "" {
		return why
	}
	devices, strays := n.overlapping(d)
	for _, other := range devices {
		if _, held := n.Tenancies[other.key()]; held || other.tenanted() || n.users.Wiping(other.Namespace, other.Name) != "" {
			return fmt.Sprintf("the device %s may be on the same disk, and is not wiped yet: "+
				"wait for that, or if it is out of date, delete it and remove its finalizer. %s", other.Name, ifTwoDisks)
		}
	}
	if len(strays) == 0 {
		return ""
	}
	s, own := strays[0], deviceOf(d).disk
	remedy := "Once you know that this is another disk, or have wiped all that the tenant had, run"
	if s.isIn(own) {
		remedy = "Set status.claimState to Released to have it wiped. To hand it out as it is, run"
	}
	return fmt.Sprintf(`it may hold the data of an earlier tenant, whose device %s went before it was wiped. `+
		`%s: kubectl -n %s patch configmap %s --type=merge -p '{"data":{%q:null}}'`,
		s.Device, remedy, n.ledger.Namespace, n.ledger.Name, s.key)
}

// HasPartitions tells whether other devices are partitions of d. NDM's daemon never says so on d itself.
func (n *Node) HasPartitions(d *ndm.Device) bool {
	devices, _ := n.overlapping(d)
	return identityOf(d).Partition == "" && slices.ContainsFunc(devices, func(other device) bool {
		return other.disk.Partition != "" && other.State != ndm.Inactive
	})
}
