package wipe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const udevData = "/run/udev/data"

// target is a device or file that has proved to be the one requested. While it
// is open the kernel cannot give its number to another disk.
type target struct {
	file *os.File
	stat unix.Stat_t
	size int64
	// block is empty for a regular file.
	block blockDevice
}

func identify(req Request) (_ *target, err error) {
	// Merely opening some character devices has an effect.
	info, err := os.Stat(req.Device)
	if err != nil {
		return nil, fmt.Errorf("find the device: %w", err)
	}
	if !info.Mode().IsRegular() && info.Mode().Type() != os.ModeDevice {
		return nil, fmt.Errorf("%q is neither a block device nor a regular file", req.Device)
	}
	t := &target{}
	if t.file, err = os.Open(req.Device); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = t.file.Close()
		}
	}()
	if err := unix.Fstat(int(t.file.Fd()), &t.stat); err != nil {
		return nil, fmt.Errorf("stat %q: %w", req.Device, err)
	}
	if t.stat.Mode&unix.S_IFMT != unix.S_IFREG {
		if t.block, err = lookUpBlockDevice(formatDeviceNumber(t.stat.Rdev)); err != nil {
			return nil, err
		}
	}
	if t.size, err = t.file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	return t, t.matches(req)
}

func (t *target) String() string {
	if name := t.block.name(); t.block != "" && t.file.Name() != "/dev/"+name {
		return fmt.Sprintf("%q (%s)", t.file.Name(), name)
	}
	return fmt.Sprintf("%q", t.file.Name())
}

func (t *target) matches(req Request) error {
	switch {
	case req.Kind == File && t.block != "":
		return fmt.Errorf("%s is a block device, not the expected regular file", t)
	case (req.Kind == Block || req.MountPoint != "") && t.block == "":
		return fmt.Errorf("%s is a regular file, not the expected block device", t)
	case req.Size != 0 && req.Size != t.size:
		return fmt.Errorf("%s has a size of %d bytes, not the expected %d", t, t.size, req.Size)
	case t.size == 0:
		return fmt.Errorf("%s has a size of 0 bytes", t)
	}
	for _, link := range req.Links {
		var stat unix.Stat_t
		if err := unix.Stat(link, &stat); err != nil {
			return fmt.Errorf("follow the link %q: %w", link, err)
		}
		if identityOf(stat) != identityOf(t.stat) {
			return fmt.Errorf("the link %q leads to another device than %s", link, t)
		}
	}
	if req.Serial == "" {
		return nil
	}
	var serials []string
	if t.block != "" {
		serials = t.block.serials(udevData)
	}
	if len(serials) == 0 {
		return fmt.Errorf("cannot read a serial number from %s to compare with the expected %q", t, req.Serial)
	}
	if !slices.ContainsFunc(serials, func(s string) bool { return strings.EqualFold(s, normalSerial(req.Serial)) }) {
		return fmt.Errorf("%s has the serial number %q, not the expected %q", t, strings.Join(serials, ", "), req.Serial)
	}
	return nil
}

// identity is equal for two paths to the same block device, or to the same file.
type identity struct {
	// device is a block device's own number, or that of a file's file system.
	device string
	// inode is 0 for a block device, which can have many nodes.
	inode uint64
}

func identityOf(stat unix.Stat_t) identity {
	if stat.Mode&unix.S_IFMT == unix.S_IFBLK {
		return identity{device: formatDeviceNumber(stat.Rdev)}
	}
	return identity{formatDeviceNumber(stat.Dev), stat.Ino}
}

// identityAt returns what path leads to, or the zero identity. Since Linux 5.8 it also returns the id of the mount.
func identityAt(path string) (id identity, mountID string) {
	// A plain stat would hang on a file whose network server is gone.
	var x unix.Statx_t
	var stat unix.Stat_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_MNT_ID, &x)
	if errors.Is(err, unix.ENOSYS) { // Before Linux 4.11.
		err = unix.Stat(path, &stat)
	} else {
		stat = unix.Stat_t{
			Mode: uint32(x.Mode), Ino: x.Ino, Dev: unix.Mkdev(x.Dev_major, x.Dev_minor), Rdev: unix.Mkdev(x.Rdev_major, x.Rdev_minor),
		}
	}
	if err != nil {
		return identity{}, ""
	}
	if x.Mask&unix.STATX_MNT_ID != 0 {
		mountID = strconv.FormatUint(x.Mnt_id, 10)
	}
	return identityOf(stat), mountID
}

var errBusy = errors.New("held exclusively")

// openExclusive opens the very device that was identified, not its path. The
// kernel then lets nobody mount or assemble it, or any partition on it.
func (t *target) openExclusive(write bool) (*os.File, error) {
	flags := os.O_RDONLY
	if write {
		flags = os.O_RDWR
	}
	if t.block != "" {
		flags |= os.O_EXCL
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", t.file.Fd()), flags|unix.O_CLOEXEC, 0)
	if err == nil && t.block == "" {
		if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = unix.Close(fd)
		}
	}
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EWOULDBLOCK), errors.Is(err, unix.ETXTBSY):
		return nil, errBusy
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", t, err)
	}
	return os.NewFile(uintptr(fd), t.file.Name()), nil
}
