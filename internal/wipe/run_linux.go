package wipe

import (
	"context"
	"fmt"
	"io"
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
	var held *claim
	if err := patiently(ctx, func() (err error) { held, err = t.acquire(req.Write, out); return err }); err != nil {
		return refusal(err)
	}
	defer held.release() // Every pass ends in a flush.
	file := held.target
	found, err := t.layout()
	if err != nil {
		return refusal(err)
	}
	if found.incomplete && req.Mode == Signatures {
		return refusal(fmt.Errorf("the tables on %s describe too many volumes to follow: use mode discard or zero", t))
	}
	stages := signatureStages(found)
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
	for _, p := range t.kernelPartitions() {
		if err := patiently(ctx, func() error { return forgetPartition(file, p.integer("partition")) }); err != nil {
			return fmt.Errorf("%s is wiped, but the kernel keeps its partition %s: %w", t, p.name(), err)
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
	var known []extent
	for _, p := range t.kernelPartitions() {
		known = append(known, p.extent())
	}
	return readLayout(t.file, t.size, sectors, known)
}

func (t *target) describe(out io.Writer, req Request, found layout, stages [][]extent) {
	say(out, "%s, %s (%d bytes), is not in use", t, formatBytes(t.size), t.size)
	for _, v := range found.volumes {
		if v.kind != wholeDevice && v.kind != guess {
			say(out, "  %s of %s at byte %d", v.kind, formatBytes(v.size()), v.start)
		}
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
