package wipe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// claim keeps a target unused, under all its names, until it is released.
type claim struct {
	// target is the descriptor to write to. A mounted target has none.
	target *os.File
	others []*os.File
	// busy is set if the kernel would not open the target exclusively.
	busy bool
	usage
}

func (c *claim) release() {
	for _, file := range append(c.others, c.target) {
		_ = file.Close() // Closing nil is harmless.
	}
}

// acquire opens t exclusively, and fails if anything else uses its bytes.
func (t *target) acquire(write bool, out io.Writer) (*claim, error) {
	file, err := t.openExclusive(write)
	if err != nil && !errors.Is(err, errBusy) {
		return nil, err
	}
	c := &claim{target: file}
	top, mounts := readTopology(), allMounts()
	names := top.aliases(t)
	c.busy = errors.Is(err, errBusy)
	if c.busy {
		for _, device := range names.devices {
			c.findHolders(device, mounts)
		}
	}
	c.claimAliases(t, names, mounts)
	return c.conclude(t, top, names.watchList(), out)
}

// acquireMounted fails if anything uses the file system that is mounted as own, or the bytes under it.
func (t *target) acquireMounted(own mount, out io.Writer) (*claim, error) {
	c := &claim{}
	top, mounts := readTopology(), allMounts()
	names := top.aliases(t)
	c.findTenants(own, mounts)
	c.claimAliases(t, names, mounts)
	watched := names.watchList()
	root, _ := identityAt(own.point)
	watched.names = append(watched.names, identity{device: root.device})
	for _, m := range mounts {
		if m.device == own.device {
			watched.mounts = append(watched.mounts, m.id)
		}
	}
	return c.conclude(t, top, watched, out)
}

// claimAliases opens t's other names exclusively, and adds their holders.
func (c *claim) claimAliases(t *target, names aliases, mounts []mount) {
	for _, device := range names.exclusive {
		if device == t.block {
			continue
		}
		file, err := device.open(os.O_RDONLY | os.O_EXCL)
		switch {
		case errors.Is(err, unix.EBUSY):
			c.add("%s leads to the same bytes, and is %v: release it", device.name(), errBusy)
			for _, related := range append(device.partitions(), device, device.disk()) {
				c.findHolders(related, mounts)
			}
		case err != nil:
			c.add("%s leads to the same bytes, and cannot be checked (%v): repair or remove that device", device.name(), err)
		default:
			c.others = append(c.others, file)
		}
	}
	// Even an idle loop device is a use: it is how the kubelet holds a pod's raw volume.
	for _, loop := range names.loops {
		for _, device := range append(loop.partitions(), loop) {
			c.findHolders(device, mounts)
		}
		c.addLoop(loop)
	}
	for _, m := range mounts {
		// EROFS mounts a file with no loop device.
		if m.fsType == "erofs" && names.base.inode != 0 {
			if source, _ := identityAt("/proc/" + m.pid + "/root" + m.source); source == names.base {
				c.add("%q is mounted at %s: unmount it", m.source, m.where())
			}
		}
	}
}

func (c *claim) addLoop(loop blockDevice) {
	c.add("backing the loop device %s: detach it with losetup", loop.name())
}

// conclude looks for the remaining users, and returns c if there is no user at all.
func (c *claim) conclude(t *target, top *topology, watched watchList, out io.Writer) (*claim, error) {
	for _, disk := range top.disks {
		file, isLoop := top.backing[disk]
		if !isLoop || file.inode == 0 {
			continue
		}
		_, mountID := identityAt(disk.text("loop/backing_file"))
		if watched.has(identity{device: file.device}) || slices.Contains(watched.mounts, mountID) {
			c.addLoop(disk)
		}
	}
	err := c.findUsers(watched)
	if len(c.holders) == 0 && c.busy {
		c.add("%v by something that this process cannot see: look for a lazily unmounted file system, ZFS, or a storage target", errBusy)
	}
	if len(c.holders) > 0 {
		err = fmt.Errorf("%s is in use: %s", t, &c.usage)
	}
	if err != nil {
		c.release()
		return nil, err
	}
	if c.hidden > 0 {
		say(out, "warning: only root can tell whether %d other processes have it open", c.hidden)
	}
	return c, nil
}
