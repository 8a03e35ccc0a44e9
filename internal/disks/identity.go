// Package disks decides, from all the BlockDevices of a node and its tenancies, which
// physical disk a device means, who else has a right to that disk, and what proves it.
//
// No name is trusted alone. Kernel names change on reboot, some disks share a link
// or a serial number, and one disk can have several devices. This package does no I/O.
package disks

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// Identity is what a device says of its storage. A partition's names are those of its whole disk.
// It is stored in a Tenancy.
type Identity struct {
	// IDs are by-id links, which follow the disk. Slots are by-path links, which name where it is attached.
	IDs    []string `json:"ids,omitempty"`
	Slots  []string `json:"slots,omitempty"`
	Serial string   `json:"serial,omitempty"`
	Path   string   `json:"path,omitempty"`
	// Partition is its number. It is empty for a whole disk, and if no name gives one.
	Partition string `json:"partition,omitempty"`
	Size      int64  `json:"size"`
	File      bool   `json:"file,omitempty"`
}

// disk is an Identity, and whether it is known to be attached now, at its Path and Slots.
type disk struct {
	Identity
	present bool
}

var (
	// kernelName matches what the kernel numbers as it finds disks. Other paths are someone's choice, and stay.
	kernelName = regexp.MustCompile(`^/dev/([a-z][a-z0-9]*|dm-\d+)$`)
	// kernelPartition matches sdb1 and nvme0n1p1.
	kernelPartition = regexp.MustCompile(`^(/dev/(?:sd|vd|xvd|hd|dasd)[a-z]+)(\d+)$|^(/dev/.*\d)p(\d+)$`)
)

// splitPartition returns the whole disk's name, and the partition's number if name is a partition's.
func splitPartition(name string) (whole, number string) {
	if at := strings.LastIndex(name, "-part"); at >= 0 {
		number = name[at+len("-part"):]
		if number != "" && strings.Trim(number, "0123456789") == "" {
			return name[:at], number
		}
	}
	if !strings.ContainsAny(name, "0123456789") || !kernelName.MatchString(name) {
		return name, "" // most names end here, which spares the slower pattern
	}
	if parts := kernelPartition.FindStringSubmatch(name); parts != nil {
		return parts[1] + parts[3], parts[2] + parts[4]
	}
	return name, ""
}

func wholeName(name string) string {
	whole, _ := splitPartition(path.Clean(strings.TrimSpace(name)))
	return whole
}

// stableLinks returns the by-id and by-path links of a device, in an order that does not depend on udev's.
func stableLinks(d *ndm.Device) (byID, byPath []string) {
	tidy := func(links []string, folder string) []string {
		if len(links) == 0 && strings.HasPrefix(d.Path, folder) {
			links = []string{d.Path}
		}
		links = slices.DeleteFunc(slices.Clone(links), func(link string) bool {
			// That link comes from LVM's label, so an interrupted wipe has already removed it.
			return link == "" || strings.HasPrefix(path.Base(link), "lvm-pv-uuid-")
		})
		slices.Sort(links)
		return slices.Compact(links)
	}
	return tidy(d.ByID, "/dev/disk/by-id/"), tidy(d.ByPath, "/dev/disk/by-path/")
}

func identityOf(d *ndm.Device) Identity {
	id := Identity{Size: d.Size, File: d.Type == ndm.Sparse}
	if id.File {
		id.Path = path.Clean(d.Path)
		return id
	}
	whole := func(name string) string {
		name, number := splitPartition(path.Clean(strings.TrimSpace(name)))
		id.Partition = cmp.Or(id.Partition, number)
		return name
	}
	byID, byPath := stableLinks(d)
	for _, link := range byID {
		id.IDs = append(id.IDs, whole(link))
	}
	for _, link := range byPath {
		id.Slots = append(id.Slots, whole(link))
	}
	id.Path = whole(d.Path)
	// As wipe compares serial numbers: case and padding do not count.
	id.Serial = strings.ToUpper(strings.Join(strings.Fields(d.Serial), "_"))
	return id
}

func share(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// differ tells whether each has a name that the other lacks. A longer list alone proves nothing: udev adds links.
func differ(a, b []string) bool {
	lacks := func(these, those []string) bool {
		return slices.ContainsFunc(these, func(name string) bool { return !slices.Contains(those, name) })
	}
	return lacks(a, b) && lacks(b, a)
}

func (a Identity) nameless() bool { return len(a.IDs)+len(a.Slots) == 0 && a.Serial == "" }

func (a Identity) sameSerial(b Identity) bool { return a.Serial != "" && a.Serial == b.Serial }

func (a Identity) otherSerial(b Identity) bool {
	return a.Serial != "" && b.Serial != "" && a.Serial != b.Serial
}

// sharesHardwareName tells whether the two have a name in common that is meant to follow one disk.
func (a Identity) sharesHardwareName(b Identity) bool { return a.sameSerial(b) || share(a.IDs, b.IDs) }

// otherHardware tells whether both name their hardware, and by nothing that they have in common.
func (a Identity) otherHardware(b Identity) bool {
	return !a.sharesHardwareName(b) && (differ(a.IDs, b.IDs) || a.otherSerial(b))
}

// maybeSame is true unless something proves that a and b lie on different disks.
func maybeSame(a, b disk) bool {
	switch {
	case a.File || b.File:
		return a.File && b.File && a.Path == b.Path
	case a.sharesHardwareName(b.Identity):
		return !twins(a, b)
	case a.otherHardware(b.Identity):
		return false
	case len(a.Slots) > 0 && len(b.Slots) > 0:
		return share(a.Slots, b.Slots)
	case a.Path == b.Path:
		return true
	}
	// One that is away may be back under any kernel name.
	away := func(d disk) bool { return !d.present && kernelName.MatchString(d.Path) }
	return a.Size == b.Size && (away(a) || away(b))
}

// twins tells whether two that share a hardware name are two disks all the same.
func twins(a, b disk) bool {
	if differ(a.IDs, b.IDs) && !a.sameSerial(b.Identity) && !share(a.Slots, b.Slots) {
		return true
	}
	// Else any difference could also come from one disk that has moved, grown or changed its driver.
	sideBySide := a.present && b.present && a.Path != b.Path
	otherSize := a.Partition == b.Partition && a.Size != b.Size
	return sideBySide && (differ(a.IDs, b.IDs) || differ(a.Slots, b.Slots) || a.otherSerial(b.Identity) || otherSize)
}

// surelySame tells whether a and b lie on one disk, which they name in one place.
func surelySame(a, b disk) bool {
	// A path may be out of date, so it counts only beside a hardware name, or where neither has any other name.
	bothNameless := a.nameless() && b.nameless() && (a.Size == b.Size || a.Partition != b.Partition)
	samePath := a.Path == b.Path && (a.sharesHardwareName(b.Identity) || bothNameless)
	return maybeSame(a, b) && !differ(a.Slots, b.Slots) && (share(a.Slots, b.Slots) || samePath)
}

// overlap tells whether a and b may have a byte in common.
func overlap(a, b disk) bool {
	return (a.Partition == "" || b.Partition == "" || a.Partition == b.Partition) && maybeSame(a, b)
}
