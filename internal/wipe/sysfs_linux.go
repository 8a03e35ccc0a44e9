package wipe

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// blockDevice is a disk or partition as the kernel describes it: its directory in sysfs.
type blockDevice string

func lookUpBlockDevice(number string) (blockDevice, error) {
	dir, err := filepath.EvalSymlinks("/sys/dev/block/" + number)
	if err != nil {
		return "", fmt.Errorf("find the device in sysfs: %w", err)
	}
	return blockDevice(dir), nil
}

// allDisks returns every disk that has a device number. NVMe's hidden paths have none.
func allDisks() (disks []blockDevice) {
	for _, link := range blockDevice("/sys/block").entries(".") {
		dir, err := filepath.EvalSymlinks(string(link))
		if disk := blockDevice(dir); err == nil && disk.bytes() > 0 && disk.number() != "" && disk.integer("hidden") == 0 {
			disks = append(disks, disk)
		}
	}
	return disks
}

func formatDeviceNumber(number uint64) string {
	return fmt.Sprintf("%d:%d", unix.Major(number), unix.Minor(number))
}

func (b blockDevice) name() string { return filepath.Base(string(b)) }

// raw returns an attribute, or nothing if this kind of device has none.
func (b blockDevice) raw(attribute string) string {
	data, _ := os.ReadFile(filepath.Join(string(b), attribute))
	return string(data)
}

func (b blockDevice) text(attribute string) string { return strings.TrimSpace(b.raw(attribute)) }

func (b blockDevice) integer(attribute string) int64 {
	n, _ := strconv.ParseInt(b.text(attribute), 10, 64)
	return n
}

// number is the device's "major:minor".
func (b blockDevice) number() string { return b.text("dev") }

func (b blockDevice) isPartition() bool { return b.integer("partition") > 0 }

// disk returns the disk that b is part of, or b itself.
func (b blockDevice) disk() blockDevice {
	if b.isPartition() {
		return blockDevice(filepath.Dir(string(b)))
	}
	return b
}

// entries lists a subdirectory, or nothing if there is none.
func (b blockDevice) entries(dir string) (found []blockDevice) {
	entries, _ := os.ReadDir(filepath.Join(string(b), dir))
	for _, entry := range entries {
		found = append(found, blockDevice(filepath.Join(string(b), dir, entry.Name())))
	}
	return found
}

// partitions returns those that the kernel knows, which may differ from the table.
func (b blockDevice) partitions() []blockDevice {
	return slices.DeleteFunc(b.entries("."), func(entry blockDevice) bool {
		return !strings.HasPrefix(entry.name(), b.name()) || !entry.isPartition()
	})
}

// extent is where a partition lies on its disk. Sysfs always counts in 512 bytes.
func (b blockDevice) extent() extent {
	start := b.integer("start") * 512
	return extent{start, start + b.bytes()}
}

// bytes is b's size.
func (b blockDevice) bytes() int64 { return b.integer("size") * 512 }

// open opens b's node in /dev, and proves that the node is b's.
func (b blockDevice) open(flags int) (*os.File, error) {
	path := "/dev/" + strings.ReplaceAll(b.name(), "!", "/")
	if id, _ := identityAt(path); id != b.identity() {
		return nil, fmt.Errorf("%s is missing, or is not the device %s", path, b.number())
	}
	return os.OpenFile(path, flags, 0)
}

func (b blockDevice) identity() identity { return identity{device: b.number()} }

// worldWideID returns the name of the logical unit or NVMe namespace behind a
// disk, if it has one. The forms "t10." and "nvme." are none: the kernel or the
// drive makes them from the serial number, which distinct disks can share.
func (b blockDevice) worldWideID() string {
	id := cmp.Or(b.text("wwid"), b.text("device/wwid"))
	if form, _, _ := strings.Cut(id, "."); slices.Contains([]string{"naa", "eui", "uuid"}, form) {
		return id
	}
	return ""
}

// btrfsMembers returns the devices of the mounted btrfs file system that b belongs to.
func (b blockDevice) btrfsMembers() []blockDevice {
	for _, fileSystem := range blockDevice("/sys/fs/btrfs").entries(".") {
		members := fileSystem.entries("devices")
		if slices.ContainsFunc(members, func(member blockDevice) bool { return member.name() == b.name() }) {
			return members
		}
	}
	return nil
}

// serials returns each identifier that tools report as the serial number of b's
// disk. udev's, which NDM records, is the unit serial for ATA, NVMe and virtio,
// but the WWID for most SCSI disks and the bridge's for USB.
func (b blockDevice) serials(udevData string) []string {
	disk := b.disk()
	found := []string{disk.raw("serial"), disk.raw("device/serial")}
	if page := disk.raw("device/vpd_pg80"); len(page) > 4 {
		found = append(found, page[4:])
	}
	if wwid, ok := strings.CutPrefix(disk.text("device/wwid"), "naa."); ok {
		found = append(found, wwid)
	}
	properties, _ := os.ReadFile(filepath.Join(udevData, "b"+disk.number()))
	for line := range strings.Lines(string(properties)) {
		if key, value, _ := strings.Cut(line, "="); key == "E:ID_SERIAL_SHORT" || key == "E:ID_SCSI_SERIAL" {
			found = append(found, value)
		}
	}
	for i := range found {
		found[i] = normalSerial(found[i])
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(serial string) bool { return serial == "" })
}

// normalSerial drops padding and joins words as udev does.
func normalSerial(serial string) string {
	return strings.Join(strings.FieldsFunc(serial, func(r rune) bool { return r <= ' ' }), "_")
}
