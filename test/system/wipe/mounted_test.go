//go:build system && linux

package wipe_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func mounted(t *testing.T, f format) (d disk, at string) {
	d = newDisk(t, gib)
	f.put(t, d.path)
	return d, mount(t, filepath.Join(t.TempDir(), "disk"), d.path)
}

func wantEmpty(t *testing.T, at string) {
	t.Helper()
	if left, err := os.ReadDir(at); err != nil || len(left) > 0 {
		t.Errorf("it left %v, %v", left, err)
	}
}

// wipeAsJob runs the wipe as its Job does: with a root of its own, in which the mount point is bound.
func wipeAsJob(t *testing.T, d disk, at string) (string, int) {
	const script = `mount -t tmpfs tmpfs "$1"; cd "$1"; cp "$2" bulkhead; mkdir old
for dir in /dev /proc /sys "$4"; do mkdir -p ".$dir"; mount --rbind "$dir" ".$dir"; done
cp "$(command -v busybox)" busybox; pivot_root . old; /busybox umount -l /old
exec /bulkhead wipe --yes --device "$3" --mount-point "$4"`
	return try(t, "", "unshare", "--mount", "sh", "-ec", script, "sh", t.TempDir(), binary, d.path, at)
}

func TestLockedFilesAreDeleted(t *testing.T) {
	for _, f := range formats[:3] {
		t.Run(f.name, func(t *testing.T) {
			d, at := mounted(t, f)
			run(t, "chattr", "+i", put(t, at+"/immutable"), put(t, at+"/i/file"), at+"/i")
			run(t, "chattr", "+a", put(t, at+"/append"), put(t, at+"/a/file"), at+"/a", at)
			wipe(t, d.path, "--mount-point", at)
			wantEmpty(t, at)
			must(t, os.Remove(put(t, at+"/next")))
		})
	}
}

func TestSubvolumesAndSnapshotsAreDeleted(t *testing.T) {
	d, at := mounted(t, formats[2])
	run(t, "btrfs", "subvolume", "create", at+"/outer")
	run(t, "btrfs", "subvolume", "create", at+"/outer/inner")
	run(t, "chattr", "+i", put(t, at+"/outer/dir/file"))
	run(t, "btrfs", "subvolume", "snapshot", "-r", at+"/outer", at+"/snapshot")
	run(t, "btrfs", "subvolume", "snapshot", "-r", at+"/outer", at+"/outer/dir/snapshot")
	run(t, "btrfs", "subvolume", "snapshot", at+"/outer", at+"/holder")
	run(t, "btrfs", "subvolume", "create", at+"/holder/nested")
	run(t, "btrfs", "property", "set", at+"/outer", "ro", "true")
	wipe(t, d.path, "--mount-point", at)
	wantEmpty(t, at)
}

func TestDefaultSubvolumeNamesItsRemedy(t *testing.T) {
	d, at := mounted(t, formats[2])
	run(t, "btrfs", "subvolume", "create", at+"/default")
	run(t, "btrfs", "subvolume", "set-default", at+"/default")
	out, code := try(t, "", binary, "wipe", "--yes", "--device", d.path, "--mount-point", at)
	if code != 1 || !strings.Contains(out, "btrfs subvolume set-default 5") {
		t.Errorf("got exit code %d and %q", code, out)
	}
	run(t, "btrfs", "subvolume", "set-default", "5", at)
	wipe(t, d.path, "--mount-point", at)
	wantEmpty(t, at)
}

func TestTreeDeeperThanTheDescriptorLimit(t *testing.T) {
	d, at := mounted(t, formats[0])
	dir, err := unix.Open(at, unix.O_CLOEXEC, 0)
	must(t, err)
	for range 5000 {
		must(t, unix.Mkdirat(dir, "deep", 0o700))
		child, err := unix.Openat(dir, "deep", unix.O_CLOEXEC, 0)
		must(t, err)
		must(t, unix.Close(dir))
		dir = child
	}
	must(t, unix.Close(dir))
	if out, code := try(t, "", "prlimit", "--nofile=64", binary, "wipe", "--yes", "--device", d.path, "--mount-point", at); code != 0 {
		t.Errorf("got exit code %d and %.300q", code, out)
	}
	wantEmpty(t, at)
}

func TestFileSystemWithATenantIsRefused(t *testing.T) {
	subvolumeFile := func(t *testing.T, at string) string {
		run(t, "btrfs", "subvolume", "create", at+"/sub")
		must(t, os.WriteFile(at+"/sub/file", make([]byte, mib), 0o600))
		return at + "/sub/file"
	}
	// Each starts a tenant, and returns what the refusal must say.
	for name, start := range map[string]func(t *testing.T, d disk, at string) string{
		"a container has a directory": func(t *testing.T, _ disk, at string) string {
			return "process " + holdScript(t, `mount --bind "$1/dir" "$2"`, at, t.TempDir())
		},
		"a container has all of it": func(t *testing.T, d disk, _ string) string {
			return "process " + holdScript(t, `mount "$1" "$2"`, d.path, t.TempDir())
		},
		"a container has it at the host's path": func(t *testing.T, d disk, at string) string {
			const script = `mount -t tmpfs tmpfs "${2%/*}"; mkdir "$2"; mount "$1" "$2"`
			return "process " + holdScript(t, script, d.path, at)
		},
		"the first process of its namespace is in a chroot": func(t *testing.T, _ disk, at string) string {
			const script = `cp "$(command -v busybox)" "$1"; exec chroot "$1" /busybox sh -c 'echo; exec /busybox sleep 600'`
			first, bound := holdScript(t, script, t.TempDir()), t.TempDir()
			holdUntilReady(t, exec.Command("nsenter", "--mount=/proc/"+first+"/ns/mnt",
				"sh", "-ec", `mount --bind "$1" "$2"; echo; exec sleep 600`, "sh", at, bound))
			return `also mounted at "` + bound
		},
		"the kubelet has bound it": func(t *testing.T, _ disk, at string) string {
			return `also mounted at "` + mount(t, t.TempDir(), "--bind", at)
		},
		"it is an overlay's layer": func(t *testing.T, _ disk, at string) string {
			layers := fmt.Sprintf("lowerdir=%s:%s/dir", t.TempDir(), at)
			return `overlay at "` + mount(t, t.TempDir(), "-t", "overlay", "-o", layers, "overlay")
		},
		"a file in a subvolume is open": func(t *testing.T, _ disk, at string) string {
			holdOpen(t, subvolumeFile(t, at), 0)
			return `("sleep")`
		},
		"a file in a subvolume backs a loop": func(t *testing.T, _ disk, at string) string {
			return "loop device " + filepath.Base(attach(t, subvolumeFile(t, at)))
		},
		"a file is mapped": func(t *testing.T, _ disk, at string) string {
			holdMapped(t, at+"/dir/file")
			return "open in process"
		},
		"its bytes have a second loop": func(t *testing.T, d disk, _ string) string {
			return "loop device " + filepath.Base(attach(t, d.file))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, at := mounted(t, formats[2])
			file := put(t, at+"/dir/file")
			want := start(t, d, at)
			out, code := wipeAsJob(t, d, at)
			wantRefusal(t, want, out, code)
			wantKept(t, file)
		})
	}
}

func TestCopiesOfTheHostsMountsAreNoTenants(t *testing.T) {
	d, at := mounted(t, formats[0])
	holdScript(t, `mount --rbind / "$1"`, t.TempDir())
	holdScript(t, `mount --rbind "$1" "$2"`, filepath.Dir(at), t.TempDir())
	put(t, at+"/file")
	if out, code := wipeAsJob(t, d, at); code != 0 {
		t.Errorf("got exit code %d and %q", code, out)
	}
	wantEmpty(t, at)
}
