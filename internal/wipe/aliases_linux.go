package wipe

import (
	"bytes"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// region is where a device's bytes really are, below all partitions and loop devices.
type region struct {
	// base is a disk or a file.
	base identity
	extent
}

func (r region) overlaps(other region) bool {
	return r.base == other.base && r.extent.overlaps(other.extent)
}

// part returns the bytes of r that e counts from its start.
func (r region) part(e extent) region {
	return region{r.base, extent{r.start + e.start, r.start + e.end}.within(r.extent)}
}

// topology is the machine's disks, and how they lie on one another.
type topology struct {
	disks []blockDevice
	// backing is what each loop device lies on.
	backing map[blockDevice]identity
	// sameUnit has the disks that are further paths to the target's, and leads to that.
	sameUnit map[blockDevice]blockDevice
}

func readTopology() *topology {
	top := &topology{disks: allDisks(), backing: map[blockDevice]identity{}, sameUnit: map[blockDevice]blockDevice{}}
	for _, disk := range top.disks {
		if id := loopBacking(disk); id != (identity{}) {
			top.backing[disk] = id
		}
	}
	return top
}

// loopBacking asks a loop device what backs it. The path in sysfs may mean
// nothing in this mount namespace, but it is all that a user other than root gets.
func loopBacking(disk blockDevice) identity {
	path := disk.text("loop/backing_file")
	if path == "" {
		return identity{}
	}
	if node, err := disk.open(os.O_RDONLY); err == nil {
		defer func() { _ = node.Close() }()
		if status, err := unix.IoctlLoopGetStatus64(int(node.Fd())); err == nil {
			if status.Rdevice != 0 {
				return identity{device: formatDeviceNumber(status.Rdevice)}
			}
			return identity{formatDeviceNumber(status.Device), status.Inode}
		}
	}
	id, _ := identityAt(path)
	return id
}

// below returns the device that a loop device lies on, or nothing.
func (top *topology) below(disk blockDevice) blockDevice {
	id, isLoop := top.backing[disk]
	if !isLoop || id.inode != 0 {
		return ""
	}
	device, _ := lookUpBlockDevice(id.device) // If it is gone, its number still serves as the base.
	return device
}

// stack returns the disk of a device, and then each disk that it lies on.
func (top *topology) stack(device blockDevice) (disks []blockDevice) {
	for ; device != ""; device = top.below(device.disk()) {
		disks = append(disks, device.disk())
	}
	return disks
}

func (top *topology) region(device blockDevice) region {
	if device.isPartition() {
		return top.region(device.disk()).part(device.extent())
	}
	offset := device.integer("loop/offset")
	own := extent{offset, offset + device.bytes()}
	if below := top.below(device); below != "" {
		return top.region(below).part(own)
	}
	if file, isLoop := top.backing[device]; isLoop {
		return region{file, own}
	}
	if first, isPath := top.sameUnit[device]; isPath {
		return region{first.identity(), own}
	}
	return region{device.identity(), own}
}

// findPaths records the other paths to a disk: those with its world-wide ID and
// size. Some distinct disks share even that, and differ only in what they hold.
func (top *topology) findPaths(disk blockDevice) {
	id := disk.worldWideID()
	if id == "" {
		return
	}
	for _, other := range top.disks {
		if other != disk && other.worldWideID() == id && other.bytes() == disk.bytes() && !contentsDiffer(disk, other) {
			top.sameUnit[other] = disk
		}
	}
}

// contentsDiffer proves that two disks are not one. Each is read twice, in turn
// and past the page cache, so a write in between does not pass for a difference.
func contentsDiffer(a, b blockDevice) bool {
	const length, block = int(4 * mib), int(4 * kib)
	// A direct read needs aligned memory.
	memory, err := unix.Mmap(-1, 0, 4*length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(memory) }()
	reads := slices.Collect(slices.Chunk(memory, length))
	for i, disk := range []blockDevice{a, b, a, b} {
		if err := readDirect(disk, reads[i]); err != nil {
			return false
		}
	}
	for at := 0; at < length; at += block {
		equal := func(i, j int) bool { return bytes.Equal(reads[i][at:at+block], reads[j][at:at+block]) }
		if equal(0, 2) && equal(1, 3) && !equal(0, 1) {
			return true
		}
	}
	return false
}

func readDirect(disk blockDevice, into []byte) error {
	node, err := disk.open(os.O_RDONLY | unix.O_DIRECT)
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()
	_, err = node.ReadAt(into, 0)
	return err
}

// aliases is every name under which a target's bytes can be reached.
type aliases struct {
	// base is the disk or file at the bottom.
	base identity
	// devices includes the target, if it is one.
	devices []blockDevice
	// loops are the loop devices among them that the target does not lie on.
	loops []blockDevice
	// exclusive are the devices to open exclusively, to keep all but the loops unused.
	exclusive []blockDevice
}

func (top *topology) aliases(t *target) aliases {
	own := region{identityOf(t.stat), extent{0, math.MaxInt64}}
	stack := top.stack(t.block)
	if t.block != "" {
		top.findPaths(stack[len(stack)-1])
		own = top.region(t.block)
	}
	found := aliases{base: own.base}
	for _, disk := range top.disks {
		if !top.region(disk).overlaps(own) {
			continue
		}
		var parts []blockDevice
		var covered []extent
		for _, p := range disk.partitions() {
			if r := top.region(p); r.overlaps(own) {
				parts = append(parts, p)
				covered = append(covered, r.extent)
			}
		}
		found.devices = append(append(found.devices, disk), parts...)
		_, isLoop := top.backing[disk]
		switch {
		case isLoop && !slices.Contains(stack, disk):
			found.loops = append(found.loops, disk)
		case disk != t.block && len(subtract([]extent{own.extent}, covered)) == 0:
			// To open the disk exclusively would fail for a mounted neighbour.
			found.exclusive = append(found.exclusive, parts...)
		default:
			found.exclusive = append(found.exclusive, disk)
		}
	}
	return found
}

func (a aliases) watchList() watchList {
	watched := watchList{names: []identity{a.base}}
	for _, device := range a.devices {
		watched.names = append(watched.names, device.identity())
	}
	return watched
}
