package wipe

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	// step is the most that one call to the medium is given, which bounds the wait for a cancellation.
	step          = 256 * mib
	bufferSize    = mib
	progressEvery = 5 * time.Second
)

var zeros [bufferSize]byte

// labelCopies are where formats keep spare labels: btrfs at 64 MiB and 256 GiB,
// Ceph's BlueStore at the others.
var labelCopies = []int64{64 * mib, gib, 10 * gib, 100 * gib, 256 * gib, 1000 * gib}

// signatureAreas returns the places in a disk or partition that can hold a signature.
func signatureAreas(volume extent) []extent {
	areas := []extent{{volume.start, volume.start + 16*mib}, {volume.end - mib, volume.end}}
	for _, at := range labelCopies {
		areas = append(areas, extent{volume.start + at, volume.start + at + mib})
	}
	for i := range areas {
		areas[i] = areas[i].within(volume)
	}
	return areas
}

// signatureStages returns what to zero, in order. Each stage is on the medium
// before the next begins, and a table goes only after all that it points to, so
// a run that follows an interruption finds whatever is left.
func signatureStages(size int64, found layout) [][]extent {
	areas := signatureAreas(extent{0, size})
	for _, partition := range found.partitions {
		areas = append(areas, signatureAreas(partition)...)
	}
	stages := [][]extent{subtract(areas, found.tables)}
	for i, table := range slices.Backward(found.tables) {
		stages = append(stages, subtract([]extent{table}, found.tables[:i]))
	}
	return stages
}

// medium is the storage behind an open device or file.
type medium interface {
	io.ReaderAt
	io.WriterAt
	// zero overwrites a large extent, in the device itself if it can.
	zero(extent) error
	discard(extent) error
	// flush makes writes durable and drops cached pages, so that the next read is the medium's own answer.
	flush() error
	// allocated returns the parts of an extent that are not holes in a sparse file.
	allocated(extent) ([]extent, error)
}

type eraser struct {
	medium medium
	size   int64
	out    io.Writer
	now    func() time.Time
	buffer []byte
}

func newEraser(m medium, size int64, out io.Writer) *eraser {
	return &eraser{medium: m, size: size, out: out, now: time.Now, buffer: make([]byte, bufferSize)}
}

func (e *eraser) erase(ctx context.Context, mode Mode, stages [][]extent) error {
	for _, stage := range stages {
		if err := e.pass(ctx, "zeroing signatures", stage, func(x extent) error { return writeZeros(e.medium, x) }); err != nil {
			return err
		}
		if err := e.pass(ctx, "reading back", stage, e.verify); err != nil {
			return err
		}
	}
	whole := []extent{{0, e.size}}
	switch mode {
	case Zero:
		if err := e.pass(ctx, "zeroing", whole, e.medium.zero); err != nil {
			return err
		}
		return e.pass(ctx, "reading back", whole, e.verify)
	case Discard:
		if err := e.pass(ctx, "discarding", whole, e.medium.discard); err != nil {
			return err
		}
		return e.zeroSurvivors(ctx, whole)
	default:
		return nil
	}
}

// zeroSurvivors overwrites what a discard left readable: to a device, a discard is only advice.
func (e *eraser) zeroSurvivors(ctx context.Context, extents []extent) error {
	var overwritten int64
	err := e.pass(ctx, "reading back", extents, func(x extent) error {
		survivors, err := e.nonZero(x)
		if err != nil || len(survivors) == 0 {
			return err
		}
		for _, survivor := range survivors {
			if err := writeZeros(e.medium, survivor); err != nil {
				return err
			}
		}
		overwritten += total(survivors)
		if err := e.medium.flush(); err != nil {
			return err
		}
		return e.verify(x)
	})
	if overwritten > 0 {
		say(e.out, "%s still held data after the discard, and was overwritten", formatBytes(overwritten))
	}
	return err
}

// pass applies do to extents piece by piece, reports progress, and flushes.
func (e *eraser) pass(ctx context.Context, doing string, extents []extent, do func(extent) error) error {
	var done int64
	all, reported := total(extents), e.now()
	for piece := range split(extents, step) {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("interrupted while %s; run it again to finish: %w", doing, err)
		}
		if err := do(piece); err != nil {
			return fmt.Errorf("%s at byte %d: %w", doing, piece.start, err)
		}
		done += piece.size()
		if now := e.now(); now.Sub(reported) >= progressEvery {
			say(e.out, "%s: %s of %s (%d%%)", doing, formatBytes(done), formatBytes(all), 100*done/all)
			reported = now
		}
	}
	if err := e.medium.flush(); err != nil {
		return fmt.Errorf("flush after %s: %w", doing, err)
	}
	return nil
}

func (e *eraser) verify(x extent) error {
	left, err := e.nonZero(x)
	if err == nil && len(left) > 0 {
		return fmt.Errorf("bytes %d to %d were zeroed but still hold data: the device is losing writes, or something else writes to it", left[0].start, left[0].end)
	}
	return err
}

// nonZero returns the pieces of x that hold data.
func (e *eraser) nonZero(x extent) (found []extent, err error) {
	allocated, err := e.medium.allocated(x)
	if err != nil {
		return nil, err
	}
	for piece := range split(allocated, bufferSize) {
		data := e.buffer[:piece.size()]
		if _, err := e.medium.ReadAt(data, piece.start); err != nil {
			return nil, err
		}
		if !bytes.Equal(data, zeros[:len(data)]) {
			found = append(found, piece)
		}
	}
	return found, nil
}

// writeZeros overwrites x, leaving holes alone so that a sparse file does not grow.
func writeZeros(m medium, x extent) error {
	allocated, err := m.allocated(x)
	if err != nil {
		return err
	}
	for piece := range split(allocated, bufferSize) {
		if _, err := m.WriteAt(zeros[:piece.size()], piece.start); err != nil {
			return err
		}
	}
	return nil
}

// say prints one line of the report. A reader that has gone away must not stop a wipe.
func say(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}
