//go:build system && linux

// Package wipe_test runs `bulkhead wipe` on loop devices that it makes. It needs root.
package wipe_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const (
	mib int64 = 1 << 20
	gib       = 1 << 10 * mib
)

var binary = os.Getenv("BULKHEAD_BINARY")

func TestMain(m *testing.M) {
	if path := os.Getenv(mapVariable); path != "" {
		mapAndWait(path)
	}
	missing := ""
	if os.Geteuid() != 0 {
		missing = "root"
	}
	for tool := range strings.FieldsSeq("losetup partx sfdisk blkid wipefs mkfs.ext4 mkfs.xfs mkfs.btrfs mkswap cryptsetup pvcreate unshare nsenter btrfs chattr swapon prlimit busybox mkfs.erofs") {
		if _, err := exec.LookPath(tool); err != nil {
			missing = tool
		}
	}
	switch {
	case binary == "":
		fmt.Println("BULKHEAD_BINARY must name the program; `make test-system` sets it")
		os.Exit(1)
	case missing == "":
		m.Run()
	case os.Getenv("CI") == "true":
		fmt.Println("the wipe tests need", missing)
		os.Exit(1)
	default:
		fmt.Println("SKIP: the wipe tests need", missing)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// try returns a command's output and exit code. It also works in a cleanup.
func try(t testing.TB, stdin, name string, args ...string) (string, int) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if exit := (*exec.ExitError)(nil); !errors.As(err, &exit) {
		must(t, err)
	}
	return strings.TrimSpace(string(out)), cmd.ProcessState.ExitCode()
}

func feed(t testing.TB, stdin, name string, args ...string) string {
	t.Helper()
	out, code := try(t, stdin, name, args...)
	if code != 0 {
		t.Fatalf("%s %q ended with %d: %s", name, args, code, out)
	}
	return out
}

func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return feed(t, "", name, args...)
}

func wipe(t testing.TB, device string, args ...string) string {
	t.Helper()
	return run(t, binary, append([]string{"wipe", "--device", device, "--yes"}, args...)...)
}

func refused(t testing.TB, want, device string, args ...string) {
	t.Helper()
	out, code := try(t, "", binary, append([]string{"wipe", "--device", device, "--yes"}, args...)...)
	wantRefusal(t, want, out, code)
}

func wantRefusal(t testing.TB, want, out string, code int) {
	t.Helper()
	if code != 1 || !strings.Contains(out, "refused, nothing was written") || !strings.Contains(out, want) {
		t.Errorf("got exit code %d and %q, want a refusal with %q", code, out, want)
	}
}

// disk is a loop device on a sparse file.
type disk struct{ path, file string }

func newDisk(t testing.TB, size int64, options ...string) disk {
	t.Helper()
	file := filepath.Join(t.TempDir(), "disk.img")
	must(t, errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, size)))
	return disk{attach(t, file, options...), file}
}

func attach(t testing.TB, backing string, options ...string) string {
	t.Helper()
	// With --partscan the kernel drops the partitions when the device is detached.
	path := run(t, "losetup", append(options, "--partscan", "--find", "--show", backing)...)
	t.Cleanup(func() { run(t, "losetup", "--detach", path) })
	return path
}

// partition writes a table from an sfdisk script, and tells the kernel of it.
func (d disk) partition(t testing.TB, script string) {
	t.Helper()
	feed(t, script, "sfdisk", "--no-reread", "--no-tell-kernel", "--wipe-partitions=never", d.path)
	run(t, "partx", "--update", d.path)
}

func (d disk) part(number int) string { return fmt.Sprintf("%sp%d", d.path, number) }

func mount(t testing.TB, at string, args ...string) string {
	t.Helper()
	must(t, os.MkdirAll(at, 0o700))
	run(t, "mount", append(args, at)...)
	t.Cleanup(func() { run(t, "umount", "--lazy", at) })
	return at
}

// hold starts a process that lives until t ends.
func hold(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
}

// holdScript runs a shell script in a mount namespace of its own, which lives until t ends. It returns the process id.
func holdScript(t testing.TB, script string, args ...string) string {
	t.Helper()
	holder := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", script + "\necho; exec sleep 600", "sh"}, args...)...)
	holdUntilReady(t, holder)
	return strconv.Itoa(holder.Process.Pid)
}

// holdUntilReady holds a process, and waits for its first line.
func holdUntilReady(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	hold(t, cmd)
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
}

func writeAt(t testing.TB, path string, at int64, data []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(data, at)
	must(t, errors.Join(err, file.Sync(), file.Close()))
}

func holds(t testing.TB, path string, at int64, data []byte) bool {
	t.Helper()
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	found := make([]byte, len(data))
	_, err = file.ReadAt(found, at)
	must(t, err)
	return bytes.Equal(found, data)
}

// signatures is what the two judges find on a device.
func signatures(t testing.TB, path string) string {
	t.Helper()
	probed, _ := try(t, "", "blkid", "-p", "--no-part-details", path)
	return probed + run(t, "wipefs", "--noheadings", path)
}

func wantSignature(t testing.TB, path, kind string) {
	t.Helper()
	if found := signatures(t, path); !strings.Contains(found, kind) {
		t.Fatalf("%s shows %q, want %s", path, found, kind)
	}
}

func wantClean(t testing.TB, path string) {
	t.Helper()
	if found := signatures(t, path); found != "" {
		t.Errorf("%s still shows %s", path, found)
	}
}
