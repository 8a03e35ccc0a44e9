package wipe

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// wipeInstead is the remedy that always works.
const wipeInstead = "unmount it and wipe the device without --mount-point"

// emptyFileSystem deletes everything in the file system on t, and keeps the file system.
func emptyFileSystem(ctx context.Context, t *target, req Request, out io.Writer) error {
	if req.Mode != Signatures {
		return refusal(fmt.Errorf("mode %s would destroy the file system that a mount point asks to keep", req.Mode))
	}
	root, err := os.OpenFile(filepath.Clean(req.MountPoint), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return refusal(err)
	}
	defer func() { _ = root.Close() }()
	m, err := proveMount(t, root)
	if err != nil {
		return refusal(err)
	}
	var held *claim
	if err := patiently(ctx, func() (err error) { held, err = t.acquireMounted(m, out); return err }); err != nil {
		return refusal(err)
	}
	defer held.release()
	say(out, "%s, %s, holds the %s file system at %q", t, formatBytes(t.size), m.fsType, root.Name())
	if !req.Write {
		say(out, "would delete every file in it, and keep the file system")
		return nil
	}
	r := remover{mount: m, out: out, reported: time.Now()}
	if err := r.empty(ctx, root); err != nil {
		return err
	}
	if err := unix.Syncfs(int(root.Fd())); err != nil {
		return fmt.Errorf("flush %q: %w", root.Name(), err)
	}
	say(out, "deleted %d files and directories; %q reads back empty", r.removed, root.Name())
	return nil
}

// proveMount shows that root is the top of the file system on t, with nothing mounted below it.
func proveMount(t *target, root *os.File) (mount, error) {
	id, err := mountID(root)
	if err != nil {
		return mount{}, err
	}
	path, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", root.Fd()))
	if err != nil {
		return mount{}, err
	}
	mounts, err := readMounts("self")
	if err != nil {
		return mount{}, err
	}
	i := slices.IndexFunc(mounts, func(m mount) bool { return m.id == id })
	if i < 0 {
		return mount{}, fmt.Errorf("%q is on no mount of this namespace", root.Name())
	}
	m := mounts[i]
	switch {
	case !backs(t.block, m):
		return m, fmt.Errorf("%s is not mounted at %q: that path is on %q", t, root.Name(), m.source)
	case m.fsType == "btrfs" && slices.Contains(m.options, "subvol="+m.root) && m.root != "/":
		return m, fmt.Errorf("%q is a subvolume of the file system on %s, not its top: mount it with -o subvolid=5", root.Name(), t)
	case m.point != path || m.root != "/":
		return m, fmt.Errorf("%q is a directory inside the file system on %s, not its top", root.Name(), t)
	case slices.Contains(m.options, "ro"):
		return m, fmt.Errorf("%q is mounted read-only: remount it with -o rw, or %s", root.Name(), wipeInstead)
	case m.fsType == "btrfs" && len(t.block.btrfsMembers()) != 1:
		return m, fmt.Errorf("the btrfs file system at %q spans other devices than %s: %s", root.Name(), t, wipeInstead)
	}
	if i := slices.IndexFunc(mounts, func(below mount) bool { return below.parent == id && below.id != id }); i >= 0 {
		return m, fmt.Errorf("another file system is mounted inside it, at %q: unmount that first", mounts[i].point)
	}
	// With the host's process namespace, process 1 shows the host's own mounts.
	hostMounts, _ := readMounts("1")
	for _, other := range append(mounts, hostMounts...) {
		if other.device == m.device && slices.Contains(systemPaths, other.point) {
			return m, fmt.Errorf("%s holds the system's %q", t, other.point)
		}
	}
	return m, nil
}

// systemPaths are never a tenant's to release, even when no file on them is open.
var systemPaths = []string{"/", "/boot", "/boot/efi", "/etc", "/home", "/usr", "/var", "/var/lib", "/var/lib/kubelet"}

func backs(device blockDevice, m mount) bool {
	if m.fsType != "btrfs" {
		return m.device == device.number()
	}
	// btrfs reports a device number of its own making.
	source, _ := identityAt(m.source)
	return source == device.identity()
}
