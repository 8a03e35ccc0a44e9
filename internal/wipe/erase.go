package wipe

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// step is the most that one call to the medium is given, which bounds the wait for a cancellation.
	step          = 256 * mib
	bufferSize    = mib
	progressEvery = 5 * time.Second
)

var zeros [bufferSize]byte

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
		return fmt.Errorf("bytes %d to %d were zeroed but still hold data: the device is losing writes, or something else writes to it",
			left[0].start, left[0].end)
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
