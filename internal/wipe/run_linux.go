package wipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// Run checks the request's target and, if req.Write is set, erases it. It reports to out.
func Run(ctx context.Context, req Request, out io.Writer) error {
	t, err := identify(req)
	if err != nil {
		return refusal(err)
	}
	defer func() { _ = t.file.Close() }()
	if req.MountPoint != "" {
		return emptyFileSystem(ctx, t, req, out)
	}
	if err := t.supports(req.Mode); err != nil {
		return refusal(err)
	}
	var file *os.File
	if err := patiently(ctx, func() (err error) { file, err = t.acquire(req.Write, out); return err }); err != nil {
		return refusal(err)
	}
	defer func() { _ = file.Close() }() // Every pass ends in a flush.
	found, err := t.layout()
	if err != nil {
		return refusal(err)
	}
	stages := signatureStages(t.size, found)
	t.describe(out, req, found, stages)
	if !req.Write {
		return nil
	}
	var m medium = blockMedium{openFile{file}}
	if t.block == "" {
		m = fileMedium{openFile{file}}
	}
	if err := newEraser(m, t.size, out).erase(ctx, req.Mode, stages); err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	for _, partition := range t.kernelPartitions() {
		if err := patiently(ctx, func() error { return forgetPartition(file, partition.integer("partition")) }); err != nil {
			return fmt.Errorf("%s is wiped, but the kernel keeps its partition %s: %w", t, partition.name(), err)
		}
	}
	say(out, "wiped %s in mode %s, and read it back", t, req.Mode)
	return nil
}

// patiently tries for half a second: udev and other probes open every disk for a moment.
func patiently(ctx context.Context, try func() error) error {
	err := try()
	for left := 5; err != nil && left > 0 && ctx.Err() == nil; left-- {
		time.Sleep(100 * time.Millisecond)
		err = try()
	}
	return err
}

func (t *target) supports(mode Mode) error {
	switch {
	case t.block == "":
		return nil
	case t.block.integer("ro") != 0:
		return fmt.Errorf("%s is read-only", t)
	case t.block.isPartition() && t.size <= 4*kib:
		// Linux shows an extended partition as its first sector or two.
		return fmt.Errorf("%s looks like an extended partition, whose boot record the logical partitions need", t)
	case mode == Discard && t.block.disk().integer("queue/discard_max_bytes") == 0:
		return fmt.Errorf("%s does not support discard: use mode zero", t)
	}
	return nil
}

// acquire opens t exclusively, and fails if anything else uses it.
func (t *target) acquire(write bool, out io.Writer) (*os.File, error) {
	file, openErr := t.openExclusive(write)
	if openErr != nil && !errors.Is(openErr, errBusy) {
		return nil, openErr
	}
	var devices []blockDevice
	same := []identity{identityOf(t.stat)}
	if t.block != "" {
		devices = t.block.overlapping()
	}
	for _, device := range devices {
		same = append(same, identity{device: device.number()})
	}
	users, err := findUsers(func(id identity) bool { return slices.Contains(same, id) })
	if openErr != nil {
		users.holders = append(exclusiveHolders(devices), users.holders...)
	}
	switch {
	case err != nil:
	case len(users.holders) > 0:
		err = fmt.Errorf("%s is in use: %s", t, users)
	case openErr != nil:
		err = fmt.Errorf("%s is in use: %w by something that this process cannot see", t, openErr)
	default:
		if users.hidden > 0 {
			say(out, "warning: only root can tell whether %d other processes have it open", users.hidden)
		}
		return file, nil
	}
	if file != nil {
		_ = file.Close()
	}
	return nil, err
}

func (t *target) kernelPartitions() []blockDevice {
	if t.block == "" {
		return nil
	}
	return t.block.partitions()
}

// layout joins what the tables say with what the kernel still remembers.
func (t *target) layout() (layout, error) {
	sectors := []int64{512, 4096}
	if t.block != "" {
		sectors = []int64{max(512, t.block.disk().integer("queue/logical_block_size"))}
	}
	found, err := readLayout(t.file, t.size, sectors)
	for _, partition := range t.kernelPartitions() {
		found.partitions = appendNew(found.partitions, partition.extent().within(extent{0, t.size}))
	}
	return found, err
}

func (t *target) describe(out io.Writer, req Request, found layout, stages [][]extent) {
	say(out, "%s, %s (%d bytes), is not in use", t, formatBytes(t.size), t.size)
	for _, partition := range found.partitions {
		say(out, "  partition of %s at byte %d", formatBytes(partition.size()), partition.start)
	}
	verb := "will"
	if !req.Write {
		verb = "would"
	}
	areas := merge(slices.Concat(stages...))
	say(out, "%s zero the signature areas and partition tables: %s", verb, formatBytes(total(areas)))
	if !req.Write {
		for _, area := range areas {
			say(out, "  %s at byte %d", formatBytes(area.size()), area.start)
		}
	}
	if req.Mode == Signatures {
		say(out, "mode signatures leaves all other data readable")
	} else {
		say(out, "%s then %s all %s", verb, req.Mode, formatBytes(t.size))
	}
}
