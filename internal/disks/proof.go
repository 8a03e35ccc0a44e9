package disks

import (
	"fmt"
	"slices"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// Proof is how a wipe finds a device's disk, beside checking its size and serial number.
type Proof struct {
	// Names must all lead to the disk. There is at least one.
	Names []string
	// Slots must lead there too. They catch a twin that has no device, and has taken over the by-id links.
	Slots []string
}

// rival is a disk that is not known to be the one in question.
type rival struct {
	disk
	device string
}

func (n *Node) rivals(d device) (rivals []rival) {
	for _, other := range n.devices {
		// After a reboot, one of two disks can have the kernel name that the other's device still gives.
		sameByKernelName := d.disk.nameless() && d.disk.Partition == other.disk.Partition && kernelName.MatchString(d.disk.Path)
		if other.UID != d.UID && !other.disk.File && (sameByKernelName || !surelySame(d.disk, other.disk)) {
			rivals = append(rivals, rival{other.disk, other.Name})
		}
	}
	for _, s := range n.strays {
		if !s.disk.File && !s.isOn(d.disk) {
			rivals = append(rivals, rival{s.disk, s.Device})
		}
	}
	return rivals
}

// passesFor tells whether the rival might pass a wipe's checks of size and serial number for d.
func (r rival) passesFor(d disk) bool {
	related := r.sharesHardwareName(d.Identity)
	// A twin's tenant may have made a partition like d, which has no device.
	sizeFits := r.Size == d.Size || related && r.Partition != d.Partition
	serialFits := d.Serial == "" || related && !r.otherSerial(d.Identity)
	return sizeFits && serialFits
}

// Prove returns names that lead to d's disk and to no other that the node is known to have.
// Its error says what a person can do.
func (n *Node) Prove(d *ndm.Device) (Proof, error) {
	own := deviceOf(d)
	if own.disk.File {
		return Proof{Names: []string{d.Path}}, nil
	}
	ids, slots := stableLinks(d)
	var lookalike string
	for _, r := range n.rivals(own) {
		ids = slices.DeleteFunc(ids, func(link string) bool { return slices.Contains(r.IDs, wholeName(link)) })
		passes := r.passesFor(own.disk)
		if passes || r.present {
			slots = slices.DeleteFunc(slots, func(link string) bool { return slices.Contains(r.Slots, wholeName(link)) })
		}
		pathIsLink := slices.Contains(own.disk.IDs, own.disk.Path) || slices.Contains(own.disk.Slots, own.disk.Path)
		if passes && (kernelName.MatchString(own.disk.Path) || pathIsLink || r.Path == own.disk.Path) {
			lookalike = r.device
		}
	}
	switch {
	case len(ids) > 0:
		return Proof{Names: ids, Slots: slots}, nil
	case len(slots) > 0:
		return Proof{Names: slots}, nil
	case lookalike == "":
		return Proof{Names: []string{d.Path}}, nil
	}
	return Proof{}, fmt.Errorf("no link, serial number or size tells its disk from that of the device %s, and kernel names change. "+
		"Add a by-path or by-id link of its own to spec.devlinks; or delete that device, if it is the same disk; "+
		"or run `bulkhead wipe` on the node yourself, and set status.claimState to Unclaimed", lookalike)
}
