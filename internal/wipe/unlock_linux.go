package wipe

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/fs.h and linux/btrfs.h. The requests are encoded as on x86 and ARM.
const (
	flagImmutable  = 0x10
	flagAppendOnly = 0x20

	subvolumeInode         = 256
	btrfsSnapDestroy       = 0x5000940f
	btrfsSetSubvolumeFlags = 0x4008941a
)

// unlock clears what chattr +i and +a set. If it cannot, the deletion that follows says so.
func unlock(file *os.File) {
	const locks = flagImmutable | flagAppendOnly
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil && flags&locks != 0 {
		_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^locks))
	}
}

// makeSubvolumeWritable clears the read-only flag. If it cannot, the deletion that follows says so.
func makeSubvolumeWritable(subvolume *os.File) {
	var none uint64
	_ = ioctl(subvolume, btrfsSetSubvolumeFlags, unsafe.Pointer(&none))
}

// destroySubvolume deletes a subvolume or snapshot with all its files in one step.
func destroySubvolume(parent *os.File, name string) error {
	var args struct {
		_    int64
		name [4088]byte
	}
	copy(args.name[:], name)
	return ioctl(parent, btrfsSnapDestroy, unsafe.Pointer(&args))
}
