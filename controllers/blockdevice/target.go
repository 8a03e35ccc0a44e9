package blockdevice

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/internal/wipe"
)

// target is what one release wipes, and where.
type target struct {
	host string
	wipe.Request
	// slots are further links to expect. They only ever refuse a wipe, so a change of theirs does not begin it again.
	slots []string
}

// targetOf says how to find and erase a device, or why that cannot be done safely.
func targetOf(d *ndm.Device, node *disks.Node, defaultMode string) (target, error) {
	if why := node.InUse(d); why != "" {
		return target{}, errors.New(why)
	}
	proof, err := node.Prove(d)
	if err != nil {
		return target{}, err
	}
	t := target{host: d.Host(), slots: proof.Slots, Request: wipe.Request{
		Device: proof.Names[0], Links: proof.Names[1:], Kind: wipe.Block,
		Size: d.Size, Serial: strings.TrimSpace(d.Serial), MountPoint: d.MountPoint,
	}}
	if d.Type == ndm.Sparse {
		t.Kind = wipe.File
	}
	if t.Mode, err = modeOf(d, defaultMode); err != nil {
		return t, err
	}
	return t, t.check()
}

func modeOf(d *ndm.Device, defaultMode string) (wipe.Mode, error) {
	if strings.TrimSpace(d.Mode) == "" {
		if d.MountPoint != "" {
			return wipe.Signatures, nil // the setting is for raw devices
		}
		return wipe.ParseMode(defaultMode)
	}
	mode, err := wipe.ParseMode(d.Mode)
	if err != nil {
		return "", fmt.Errorf("the annotation %s has an %w", ndm.ModeAnnotation, err)
	}
	if d.MountPoint != "" && mode != wipe.Signatures {
		return "", fmt.Errorf("mode %s would destroy the file system that spec.filesystem.mountPoint asks to keep; "+
			"remove that field or the annotation %s", mode, ndm.ModeAnnotation)
	}
	return mode, nil
}

func (t target) check() error {
	switch {
	case t.host == "":
		return errors.New("it has no label kubernetes.io/hostname to say which node it is on; add one")
	case t.Size <= 0:
		return errors.New("spec.capacity.storage gives no size to check the disk against; set it")
	case t.Kind == wipe.File && t.MountPoint != "":
		return errors.New("a sparse file cannot have spec.filesystem.mountPoint; remove that field")
	case t.MountPoint != "" && (!path.IsAbs(t.MountPoint) || path.Clean(t.MountPoint) == "/"):
		return fmt.Errorf("spec.filesystem.mountPoint must be an absolute path other than /, not %q", t.MountPoint)
	case t.Kind == wipe.File && !path.IsAbs(t.Device):
		return fmt.Errorf("spec.path must be an absolute path, not %q", t.Device)
	}
	for _, name := range slices.Concat([]string{t.Device}, t.Links, t.slots) {
		if t.Kind == wipe.Block && !strings.HasPrefix(path.Clean(name), "/dev/") {
			return fmt.Errorf("a block device's path and links must be under /dev, and %q is not", name)
		}
	}
	return nil
}

// args is the command line. Each value shares a word with its flag, so none can pass for one.
func (t target) args() []string {
	args := []string{"wipe", "--device=" + t.Device}
	for _, link := range slices.Concat(t.Links, t.slots) {
		args = append(args, "--expect-link="+link)
	}
	args = append(args, "--expect-type="+string(t.Kind), "--expect-size="+strconv.FormatInt(t.Size, 10))
	if t.Serial != "" {
		args = append(args, "--expect-serial="+t.Serial)
	}
	if t.MountPoint != "" {
		args = append(args, "--mount-point="+t.MountPoint)
	}
	return append(args, "--mode="+string(t.Mode), "--yes")
}

// digest is stored in the record of a wipe.
func (t target) digest() string {
	t.slots = nil
	return digest(append(t.args(), t.host)...)
}

func (t target) String() string {
	if t.MountPoint != "" {
		return fmt.Sprintf("the files under %q on %s", t.MountPoint, t.host)
	}
	return fmt.Sprintf("%q on %s in mode %s", t.Device, t.host, t.Mode)
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:6])
}
