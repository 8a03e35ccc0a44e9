//go:build system && linux

package wipe_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func holdOpen(t *testing.T, path string, flags int) {
	file, err := os.OpenFile(path, flags, 0)
	must(t, err)
	defer file.Close()
	holder := exec.Command("sleep", "600")
	holder.Stdin = file
	hold(t, holder)
}

func TestRefusals(t *testing.T) {
	for name, try := range map[string]func(*testing.T, disk){
		"wrong size":   func(t *testing.T, d disk) { refused(t, "not the expected 4096", d.path, "--expect-size=4096") },
		"no serial":    func(t *testing.T, d disk) { refused(t, "cannot read a serial", d.path, "--expect-serial=S1") },
		"not a file":   func(t *testing.T, d disk) { refused(t, "not the expected regular file", d.path, "--expect-type=file") },
		"backs a loop": func(t *testing.T, d disk) { refused(t, "backing the loop device "+filepath.Base(d.path), d.file) },
		"path now leads to another disk": func(t *testing.T, d disk) {
			link := filepath.Join(t.TempDir(), "wwn-1")
			must(t, os.Symlink(newDisk(t, 64*mib).path, link))
			refused(t, "leads to another device", d.path, "--expect-link", link)
		},
		"mounted": func(t *testing.T, d disk) {
			at := mount(t, t.TempDir(), d.part(1))
			refused(t, `is mounted at "`+at, d.part(1))
			refused(t, `is mounted at "`+at, d.path)
		},
		"mounted in another namespace": func(t *testing.T, d disk) {
			holdScript(t, `mount "$1" "$2"`, d.part(1), t.TempDir())
			refused(t, "in the mount namespace of process", d.path)
		},
		"held exclusively": func(t *testing.T, d disk) { holdOpen(t, d.path, os.O_EXCL); refused(t, `("sleep")`, d.path) },
		"partition open":   func(t *testing.T, d disk) { holdOpen(t, d.part(1), 0); refused(t, `("sleep")`, d.path) },
		"its disk is open": func(t *testing.T, d disk) { holdOpen(t, d.path, 0); refused(t, `("sleep")`, d.part(1)) },
		"under a loop": func(t *testing.T, d disk) {
			refused(t, "backing the loop device "+filepath.Base(attach(t, d.part(1))), d.path)
		},
		"read-only":          func(t *testing.T, d disk) { refused(t, "is read-only", attach(t, d.file, "--read-only")) },
		"extended partition": func(t *testing.T, d disk) { refused(t, "extended partition", d.part(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDisk(t, 64*mib)
			d.partition(t, "label: dos\n,32MiB\n,,E\n,\n")
			formats[0].put(t, d.part(1))
			try(t, d)
			wantSignature(t, d.path, "dos")
			wantSignature(t, d.part(1), "ext4")
		})
	}
}

func put(t *testing.T, path string) string {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("data"), 0o600)))
	return path
}

func wantKept(t *testing.T, path string) {
	t.Helper()
	if data, err := os.ReadFile(path); string(data) != "data" {
		t.Errorf("%s was not kept: %v", path, err)
	}
}

func TestFileSystemIsEmptiedAndKept(t *testing.T) {
	for _, f := range formats[:3] {
		t.Run(f.name, func(t *testing.T) {
			d := newDisk(t, gib)
			f.put(t, d.path)
			at, outside := mount(t, filepath.Join(t.TempDir(), "a disk"), d.path), put(t, filepath.Join(t.TempDir(), "outside"))
			file := put(t, at+"/a/.b/-rf\n")
			must(t, os.Symlink(filepath.Dir(outside), at+"/a/link"))
			run(t, binary, "wipe", "--device", d.path, "--mount-point", at)
			wantKept(t, file)

			wipe(t, d.path, "--mount-point", at+"/")
			if left, err := os.ReadDir(at); err != nil || len(left) > 0 {
				t.Errorf("it left %v, %v", left, err)
			}
			wantKept(t, outside)
			wantSignature(t, d.path, f.name)
		})
	}
}

func TestFileSystemRefusals(t *testing.T) {
	for name, try := range map[string]func(t *testing.T, d disk, at string){
		"stale path": func(t *testing.T, d disk, _ string) {
			other := newDisk(t, 64*mib)
			formats[0].put(t, other.path)
			file := put(t, mount(t, t.TempDir(), other.path)+"/file")
			refused(t, "is not mounted at", d.path, "--mount-point", filepath.Dir(file))
			wantKept(t, file)
		},
		"not its top": func(t *testing.T, d disk, at string) {
			refused(t, "not its top", d.path, "--mount-point", at+"/dir")
			refused(t, "not its top", d.path, "--mount-point", mount(t, t.TempDir(), "--bind", at+"/dir"))
		},
		"a mount inside": func(t *testing.T, d disk, at string) {
			file := put(t, mount(t, at+"/inner", "-t", "tmpfs", "tmpfs")+"/file")
			refused(t, "mounted inside it", d.path, "--mount-point", at)
			wantKept(t, file)
		},
		"a file is open": func(t *testing.T, d disk, at string) {
			holdOpen(t, at+"/dir/file", 0)
			refused(t, `("sleep")`, d.path, "--mount-point", at)
		},
		"mode zero": func(t *testing.T, d disk, at string) {
			refused(t, "would destroy the file system", d.path, "--mount-point", at, "--mode=zero")
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t, 64*mib)
			formats[0].put(t, d.path)
			at := mount(t, t.TempDir(), d.path)
			file := put(t, at+"/dir/file")
			try(t, d, at)
			wantKept(t, file)
		})
	}
}

func TestWrongCalls(t *testing.T) {
	file := put(t, filepath.Join(t.TempDir(), "disk"))
	for want, args := range map[string][]string{
		"--device is required": {},
		"unexpected argument":  {file},
		"it is empty":          {"--device", file, "--expect-serial", ""},
		"given twice":          {"--device", file, "--device", file},
		"bytes above 0":        {"--device", file, "--expect-size=0"},
		"number of bytes":      {"--device", file, "--expect-size=1Ti"},
		"unknown wipe mode":    {"--device", file, "--mode=shred"},
	} {
		if out, code := try(t, "", binary, append([]string{"wipe", "--yes"}, args...)...); code != 2 || !strings.Contains(out, want) {
			t.Errorf("%q: exit code %d and %q, want 2 and %q", args, code, out, want)
		}
		wantKept(t, file)
	}
}
