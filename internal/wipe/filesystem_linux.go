package wipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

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
	if err := patiently(ctx, func() error { return checkFileSystemUnused(root) }); err != nil {
		return refusal(err)
	}
	say(out, "%s, %s, holds the %s file system at %q", t, formatBytes(t.size), m.fsType, root.Name())
	if !req.Write {
		say(out, "would delete every file in it, and keep the file system")
		return nil
	}
	r := remover{mount: m.id, out: out, reported: time.Now()}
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
	case m.point != path || m.root != "/":
		return m, fmt.Errorf("%q is a directory inside the file system on %s, not its top", root.Name(), t)
	case m.readOnly:
		return m, fmt.Errorf("%q is mounted read-only", root.Name())
	case m.fsType == "btrfs" && len(btrfsMembers(t.block)) != 1:
		return m, fmt.Errorf("the btrfs file system at %q spans other devices than %s", root.Name(), t)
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
	return pathMatches(m.source, func(id identity) bool { return id == identity{device: device.number()} })
}

// btrfsMembers returns the devices of the mounted btrfs file system that device belongs to.
func btrfsMembers(device blockDevice) []blockDevice {
	for _, fileSystem := range blockDevice("/sys/fs/btrfs").entries(".") {
		members := fileSystem.entries("devices")
		if slices.ContainsFunc(members, func(member blockDevice) bool { return member.name() == device.name() }) {
			return members
		}
	}
	return nil
}

func checkFileSystemUnused(root *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &stat); err != nil {
		return err
	}
	device := identityOf(stat).device
	users, err := findUsers(func(id identity) bool { return id.device == device && id.inode != 0 })
	if err == nil && len(users.holders) > 0 {
		return fmt.Errorf("files in %q are in use: %s", root.Name(), users)
	}
	return err
}

// remover deletes a tree by descriptors, never by path, so that neither a link
// nor a mount that appears meanwhile can lead it elsewhere.
type remover struct {
	mount    string
	out      io.Writer
	removed  int
	reported time.Time
}

// empty returns once a fresh listing of dir shows nothing.
func (r *remover) empty(ctx context.Context, dir *os.File) error {
	id, err := mountID(dir)
	if err != nil {
		return err
	}
	if id != r.mount {
		return fmt.Errorf("another file system was mounted at %q: unmount it and run this again", dir.Name())
	}
	for {
		if _, err := dir.Seek(0, io.SeekStart); err != nil {
			return err
		}
		names, err := dir.Readdirnames(4096)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := r.remove(ctx, dir, name); err != nil {
				return err
			}
		}
	}
}

func (r *remover) remove(ctx context.Context, dir *os.File, name string) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("interrupted while deleting files; run it again to finish: %w", err)
	}
	parent, path := int(dir.Fd()), filepath.Join(dir.Name(), name)
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) {
		var fd int
		if fd, err = unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
			return fmt.Errorf("open %q: %w", path, err)
		}
		child := os.NewFile(uintptr(fd), path)
		if err := errors.Join(r.empty(ctx, child), child.Close()); err != nil {
			return err
		}
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	if err != nil {
		return fmt.Errorf("delete %q: %w", path, err)
	}
	r.removed++
	if time.Since(r.reported) >= progressEvery {
		say(r.out, "deleting: %d files and directories so far", r.removed)
		r.reported = time.Now()
	}
	return nil
}
