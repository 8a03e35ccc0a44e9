package wipe

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

type openFile struct{ *os.File }

func (f openFile) fd() int { return int(f.Fd()) }

func (f openFile) flush() error {
	if err := f.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(f.fd(), 0, 0, unix.FADV_DONTNEED)
}

type blockMedium struct{ openFile }

func (b blockMedium) zero(e extent) error    { return b.rangeIoctl(unix.BLKZEROOUT, e) }
func (b blockMedium) discard(e extent) error { return b.rangeIoctl(unix.BLKDISCARD, e) }

func (blockMedium) allocated(e extent) ([]extent, error) { return []extent{e}, nil }

func (b blockMedium) rangeIoctl(request uintptr, e extent) error {
	span := [2]uint64{uint64(e.start), uint64(e.size())}
	return ioctl(b.File, request, unsafe.Pointer(&span))
}

// forgetPartition removes a partition from the kernel's view of a disk. Unlike
// BLKRRPART it also works on a disk that the kernel does not scan.
func forgetPartition(disk *os.File, number int64) error {
	entry := unix.BlkpgPartition{Pno: int32(number)}
	arg := unix.BlkpgIoctlArg{
		Op:      unix.BLKPG_DEL_PARTITION,
		Datalen: int32(unsafe.Sizeof(entry)),
		Data:    (*byte)(unsafe.Pointer(&entry)),
	}
	if err := ioctl(disk, unix.BLKPG, unsafe.Pointer(&arg)); !errors.Is(err, unix.ENXIO) {
		return err
	}
	return nil
}

func ioctl(f *os.File, request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

type fileMedium struct{ openFile }

func (f fileMedium) zero(e extent) error { return writeZeros(f, e) }

func (f fileMedium) discard(e extent) error {
	err := unix.Fallocate(f.fd(), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.start, e.size())
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil // The read-back overwrites whatever a discard leaves.
	}
	return err
}

func (f fileMedium) allocated(e extent) (found []extent, err error) {
	for e.size() > 0 {
		start, err := f.Seek(e.start, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= e.end {
			break
		}
		if err != nil {
			return nil, err
		}
		if e.start, err = f.Seek(start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		found = append(found, extent{start, min(e.start, e.end)})
	}
	return found, nil
}
