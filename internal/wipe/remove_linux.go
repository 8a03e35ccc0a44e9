package wipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// remover deletes a tree by descriptors, never by path, so that neither a link
// nor a mount that appears meanwhile can lead it elsewhere. It keeps only the
// current directory open, so a tree may have any depth.
type remover struct {
	mount    mount
	out      io.Writer
	removed  int
	reported time.Time

	dir *os.File
	// levels lead from the top to dir.
	levels []level
}

type level struct {
	name string
	id   identity
	// pending are the entries that were listed and are not yet deleted.
	pending []string
}

// empty returns once a fresh listing of root shows nothing.
func (r *remover) empty(ctx context.Context, root *os.File) (err error) {
	var id identity
	if r.dir, id, err = r.open(root, ".", unix.O_DIRECTORY); err != nil {
		return r.failure(".", err)
	}
	defer func() { _ = r.dir.Close() }()
	unlock(r.dir)
	r.levels = []level{{name: root.Name(), id: id}}
	for ctx.Err() == nil {
		here := &r.levels[len(r.levels)-1]
		if len(here.pending) == 0 {
			if here.pending, err = list(r.dir); err != nil {
				return r.failure(".", err)
			}
		}
		name := here.name
		switch {
		case len(here.pending) > 0:
			name, here.pending = here.pending[0], here.pending[1:]
			err = r.remove(name)
		case len(r.levels) > 1:
			err = r.leave()
		default:
			return nil
		}
		if err != nil {
			return r.failure(name, err)
		}
	}
	return fmt.Errorf("interrupted while deleting files; run it again to finish: %w", ctx.Err())
}

// list returns some of a directory's entries, and none only if it is empty.
func list(dir *os.File) ([]string, error) {
	if _, err := dir.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(4096)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return names, err
}

// open opens an entry of dir, unless it is a link or on another mount.
func (r *remover) open(dir *os.File, name string, flags int) (*os.File, identity, error) {
	fd, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, identity{}, err
	}
	file := os.NewFile(uintptr(fd), name)
	var stat unix.Stat_t
	id, err := mountID(file)
	if err == nil && id != r.mount.id {
		err = unix.EBUSY
	}
	if err := errors.Join(err, unix.Fstat(fd, &stat)); err != nil {
		_ = file.Close()
		return nil, identity{}, err
	}
	return file, identityOf(stat), nil
}

// remove deletes an entry of the current directory, or enters it.
func (r *remover) remove(name string) error {
	parent := int(r.dir.Fd())
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EPERM) {
		r.unlockEntry(name)
		err = unix.Unlinkat(parent, name, 0)
	}
	if errors.Is(err, unix.EISDIR) {
		return r.enter(name)
	}
	return r.count(err)
}

func (r *remover) unlockEntry(name string) {
	var stat unix.Stat_t
	err := unix.Fstatat(int(r.dir.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	// To open a device node would reach the device.
	if kind := stat.Mode & unix.S_IFMT; err != nil || kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return
	}
	if file, _, err := r.open(r.dir, name, unix.O_NONBLOCK); err == nil {
		unlock(file)
		_ = file.Close()
	}
}

func (r *remover) enter(name string) error {
	child, id, err := r.open(r.dir, name, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	if r.mount.fsType == "btrfs" && id.inode == subvolumeInode {
		// This fails if it holds other subvolumes. Then it is emptied like a directory.
		if destroySubvolume(r.dir, name) == nil {
			return r.count(child.Close())
		}
		makeSubvolumeWritable(child)
	}
	unlock(child)
	_ = r.dir.Close()
	r.dir = child
	r.levels = append(r.levels, level{name: name, id: id})
	return nil
}

// leave goes up from an empty directory, and deletes it.
func (r *remover) leave() error {
	name := r.levels[len(r.levels)-1].name
	r.levels = r.levels[:len(r.levels)-1]
	parent, id, err := r.open(r.dir, "..", unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	_ = r.dir.Close()
	r.dir = parent
	if id != r.levels[len(r.levels)-1].id {
		return unix.ESTALE
	}
	return r.count(unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR))
}

// count records a deletion, unless it failed.
func (r *remover) count(err error) error {
	if err != nil {
		return err
	}
	r.removed++
	if time.Since(r.reported) >= progressEvery {
		say(r.out, "deleting: %d files and directories so far", r.removed)
		r.reported = time.Now()
	}
	return nil
}

// failure names an entry of the current directory, and what to do about it.
func (r *remover) failure(name string, err error) error {
	const mostLevels = 20
	var path string
	for _, l := range r.levels[:min(len(r.levels), mostLevels)] {
		path = filepath.Join(path, l.name)
	}
	if len(r.levels) > mostLevels {
		path += "/..."
	}
	return fmt.Errorf("delete %q: %w: %s and run this again, or %s", filepath.Join(path, name), err, r.remedy(err), wipeInstead)
}

func (r *remover) remedy(err error) string {
	const protected = "clear what protects it (chattr -ia, quotaoff, swapoff)"
	switch {
	case errors.Is(err, unix.EBUSY):
		return "unmount what is mounted there"
	case errors.Is(err, unix.EPERM) && r.mount.fsType == "btrfs":
		return "if it is the default subvolume, run `btrfs subvolume set-default 5` on the mount point; otherwise " + protected
	case errors.Is(err, unix.EPERM):
		return protected
	case errors.Is(err, unix.EACCES):
		return "become root"
	case errors.Is(err, unix.ENOSPC):
		return "free some space"
	case errors.Is(err, unix.ESTALE), errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTEMPTY):
		return "stop whatever is changing the files"
	default:
		return "check the file system with fsck"
	}
}
