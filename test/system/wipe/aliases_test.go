//go:build system && linux

package wipe_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// mapVariable makes the test binary map that path, close it, and wait.
const mapVariable = "BULKHEAD_TEST_MAP"

func mapAndWait(path string) {
	file, err := os.Open(path)
	if err != nil {
		panic(err)
	}
	if _, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ, unix.MAP_SHARED); err != nil {
		panic(err)
	}
	file.Close()
	fmt.Println("mapped")
	time.Sleep(10 * time.Minute)
	os.Exit(0)
}

func holdMapped(t *testing.T, path string) {
	holder := exec.Command(os.Args[0])
	holder.Env = append(os.Environ(), mapVariable+"="+path)
	holdUntilReady(t, holder)
}

// again attaches a second loop device to d's file, with its partitions.
func (d disk) again(t testing.TB) disk {
	second := disk{attach(t, d.file), d.file}
	run(t, "partx", "--update", second.path)
	return second
}

// window attaches a loop device to a part of a file or device.
func window(t testing.TB, backing string, start, size int64) string {
	return attach(t, backing, fmt.Sprint("--offset=", start), fmt.Sprint("--sizelimit=", size))
}

// twoPartitions has ext4 in 16 MiB at 1 MiB, and again at 17 MiB.
func twoPartitions(t *testing.T) disk {
	d := newDisk(t, 64*mib)
	d.partition(t, "label: dos\n,16MiB\n,16MiB\n")
	formats[0].put(t, d.part(1))
	formats[0].put(t, d.part(2))
	return d
}

func TestUseUnderAnotherNameIsRefused(t *testing.T) {
	for name, try := range map[string]func(*testing.T, disk){
		"a second loop's partition is mounted": func(t *testing.T, d disk) {
			at := mount(t, t.TempDir(), d.again(t).part(1))
			refused(t, `is mounted at "`+at, d.path)
			refused(t, `is mounted at "`+at, d.part(1))
		},
		"a second loop is open": func(t *testing.T, d disk) {
			holdOpen(t, attach(t, d.file), 0)
			refused(t, `("sleep")`, d.path)
		},
		"a second loop at an offset": func(t *testing.T, d disk) {
			refused(t, "loop device "+filepath.Base(window(t, d.file, 17*mib-512, mib)), d.part(1))
		},
		"a second loop on a deleted hard link": func(t *testing.T, d disk) {
			must(t, os.Link(d.file, d.file+".link"))
			second := attach(t, d.file+".link")
			must(t, os.Remove(d.file+".link"))
			refused(t, "loop device "+filepath.Base(second), d.path)
		},
		"the backing file is open":   func(t *testing.T, d disk) { holdOpen(t, d.file, 0); refused(t, `("sleep")`, d.path) },
		"the backing file is mapped": func(t *testing.T, d disk) { holdMapped(t, d.file); refused(t, "open in process", d.path) },
		"the device is mapped":       func(t *testing.T, d disk) { holdMapped(t, d.part(1)); refused(t, "open in process", d.path) },
		"the backing device is mounted": func(t *testing.T, d disk) {
			top := attach(t, attach(t, d.part(1)))
			refused(t, `is mounted at "`+mount(t, t.TempDir(), d.part(1)), top)
		},
		"the bottom of a stack is open": func(t *testing.T, d disk) {
			holdOpen(t, d.file, 0)
			refused(t, `("sleep")`, attach(t, attach(t, d.path)))
		},
		"a second node is open": func(t *testing.T, d disk) {
			var stat unix.Stat_t
			must(t, unix.Stat(d.path, &stat))
			node := mount(t, t.TempDir(), "-t", "tmpfs", "tmpfs") + "/node"
			must(t, unix.Mknod(node, unix.S_IFBLK|0o600, int(stat.Rdev)))
			holdOpen(t, node, 0)
			refused(t, `("sleep")`, d.path)
		},
		"lazily unmounted": func(t *testing.T, d disk) {
			pid := holdScript(t, `mount "$1" "$2"; cd "$2"; umount --lazy "$2"`, d.part(1), t.TempDir())
			refused(t, "open in process "+pid, d.path)
		},
		"the backing device is swap": func(t *testing.T, d disk) {
			run(t, "mkswap", "-qf", d.part(2))
			top := attach(t, d.part(2))
			run(t, "swapon", d.part(2))
			t.Cleanup(func() { run(t, "swapoff", d.part(2)) })
			refused(t, "swapoff", top)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := twoPartitions(t)
			try(t, d)
			wantSignature(t, d.path, "dos")
			wantSignature(t, d.part(1), "ext4")
		})
	}
}

func TestMemberOfAMountedBtrfsIsRefused(t *testing.T) {
	first, second := newDisk(t, gib), newDisk(t, gib)
	run(t, "mkfs.btrfs", "-q", first.path, second.path)
	mount(t, t.TempDir(), "-o", "device="+second.path, first.path)
	refused(t, "member of a mounted btrfs", second.path)
}

func TestFileMountedWithoutALoopIsRefused(t *testing.T) {
	file, at := filepath.Join(t.TempDir(), "image"), t.TempDir()
	run(t, "mkfs.erofs", file, filepath.Dir(put(t, t.TempDir()+"/file")))
	err := unix.Mount(file, at, "erofs", unix.MS_RDONLY, "")
	if err != nil {
		t.Skipf("this kernel mounts no EROFS from a file, so there is nothing to refuse: %v", err)
	}
	t.Cleanup(func() { run(t, "umount", "--lazy", at) })
	refused(t, `is mounted at "`+at, file)
}

func TestUseOfOtherBytesIsNoObstacle(t *testing.T) {
	for name, pick := range map[string]func(*testing.T, disk) (target, neighbour string){
		"a loop beside it": func(t *testing.T, d disk) (string, string) { return d.part(1), window(t, d.file, 17*mib, 16*mib) },
		"a partition beside its backing": func(t *testing.T, d disk) (string, string) {
			return window(t, d.path, mib, 16*mib), d.part(2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			target, neighbour := pick(t, twoPartitions(t))
			file := put(t, mount(t, t.TempDir(), neighbour)+"/file")
			wipe(t, target)
			wantClean(t, target)
			wantKept(t, file)
		})
	}
}

// asDisks is a script that makes loop devices look like disks with the world-wide ID $1.
// Two loop devices on one file then stand for two paths to one unit.
const asDisks = `id=$1; scratch=$2; shift 2
for loop; do
	real=$(realpath "/sys/block/${loop#/dev/}"); model=$scratch/${loop#/dev/}
	mkdir -p "$model/device"
	cat "$real/dev" >"$model/dev"; cat "$real/size" >"$model/size"; echo "$id" >"$model/device/wwid"
	mount --bind "$model" "$real"
done`

func TestAnotherPathToTheSameUnit(t *testing.T) {
	for name, c := range map[string]struct {
		id                  string
		same, blank, isUsed bool
		refusal             string
	}{
		"in use":                      {id: "naa.6001", same: true, isUsed: true, refusal: "is mounted at"},
		"idle":                        {id: "naa.6001", same: true},
		"another disk with its ID":    {id: "eui.0001", isUsed: true},
		"blank disks with one serial": {id: "nvme.1d0f-766f6c-00000001", blank: true, isUsed: true},
	} {
		t.Run(name, func(t *testing.T) {
			d, other := newDisk(t, 64*mib), newDisk(t, 64*mib)
			if !c.blank {
				formats[0].put(t, d.path)
				formats[0].put(t, other.path)
			}
			if c.same {
				other.path = attach(t, d.file)
			}
			if c.blank {
				holdOpen(t, other.path, os.O_EXCL)
			} else if c.isUsed {
				mount(t, t.TempDir(), other.path)
			}
			pid := holdScript(t, asDisks, c.id, t.TempDir(), d.path, other.path)
			out, code := try(t, "", "nsenter", "--mount", "--target", pid, binary, "wipe", "--yes", "--device", d.path)
			if c.refusal != "" {
				wantRefusal(t, c.refusal, out, code)
			} else if code != 0 {
				t.Errorf("got exit code %d and %q", code, out)
			}
		})
	}
}
