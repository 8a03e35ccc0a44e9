package wipe

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

// memory is a medium that can misbehave.
type memory struct {
	data []byte
	// writesLeft counts down to a power cut.
	writesLeft  int
	losesWrites bool
}

var errPowerCut = errors.New("power cut")

func (m *memory) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(m.data).ReadAt(p, at)
}

func (m *memory) WriteAt(p []byte, at int64) (int, error) {
	if m.writesLeft--; m.writesLeft == 0 {
		return 0, errPowerCut
	}
	if m.losesWrites {
		return len(p), nil
	}
	return copy(m.data[at:], p), nil
}

func (m *memory) zero(e extent) error                { return writeZeros(m, e) }
func (*memory) discard(extent) error                 { return nil }
func (*memory) flush() error                         { return nil }
func (*memory) allocated(e extent) ([]extent, error) { return []extent{e}, nil }

func (m *memory) wipe(ctx context.Context, mode Mode, out io.Writer) error {
	size := int64(len(m.data))
	found, err := readLayout(m, size, []int64{512})
	if err != nil {
		return err
	}
	e, now := newEraser(m, size, out), time.Time{}
	e.now = func() time.Time { now = now.Add(progressEvery); return now }
	return e.erase(ctx, mode, signatureStages(size, found))
}

func (m *memory) blank() bool { return bytes.Count(m.data, []byte{0}) == len(m.data) }

func TestWipeThatIsCutShortAnywhereIsFinishedByTheNext(t *testing.T) {
	const perMiB = 2048
	m := &memory{data: make([]byte, 22*mib)}
	for cut := 1; ; cut++ {
		// Both logical partitions lie beyond the disk's own signature areas, so only the tables lead to them.
		image{m.data, 512}.mbr(0, mbrEntry{extended, 17 * perMiB, 4 * perMiB}).
			mbr(17*perMiB, mbrEntry{linux, 8, 8}, mbrEntry{extended, 2 * perMiB, 16}).mbr(19*perMiB, mbrEntry{linux, 8, 8})
		m.data[17*mib+4096], m.data[19*mib+4096], m.writesLeft = 'x', 'x', cut
		err := m.wipe(t.Context(), Signatures, io.Discard)
		if err == nil && cut > 5 {
			return
		}
		if !errors.Is(err, errPowerCut) {
			t.Fatalf("cut at write %d: %v", cut, err)
		}
		if err := m.wipe(t.Context(), Signatures, io.Discard); err != nil || !m.blank() {
			t.Fatalf("after a cut at write %d the next run left data, with the error %v", cut, err)
		}
	}
}

func TestModes(t *testing.T) {
	for mode, want := range map[Mode]struct {
		blank bool
		says  string
	}{
		Signatures: {false, "zeroing signatures: 16.0 MiB of 17.0 MiB (94%)"},
		Discard:    {true, "3.0 MiB still held data after the discard"},
		Zero:       {true, "zeroing: 20.0 MiB of 20.0 MiB (100%)"},
	} {
		m, out := &memory{data: bytes.Repeat([]byte{'x'}, int(20*mib))}, &strings.Builder{}
		if err := m.wipe(t.Context(), mode, out); err != nil || m.blank() != want.blank || !strings.Contains(out.String(), want.says) {
			t.Errorf("mode %s: error %v, blank %t, report:\n%s", mode, err, m.blank(), out)
		}
	}
}

func TestLostWritesAreFound(t *testing.T) {
	m := &memory{data: []byte("signature"), losesWrites: true}
	if err := m.wipe(t.Context(), Signatures, io.Discard); err == nil || !strings.Contains(err.Error(), "losing writes") {
		t.Errorf("got %v", err)
	}
}

func TestInterruptionStopsTheWipe(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	m := &memory{data: []byte("signature")}
	if err := m.wipe(ctx, Zero, io.Discard); !errors.Is(err, context.Canceled) || m.blank() {
		t.Errorf("got %v", err)
	}
}

func TestSignatureAreasOfALargeDisk(t *testing.T) {
	const size = 2000 * gib
	want := []extent{{0, 16 * mib}}
	for _, at := range []int64{64 * mib, gib, 10 * gib, 100 * gib, 256 * gib, 1000 * gib, size - mib} {
		want = append(want, extent{at, at + mib})
	}
	if got := signatureStages(size, layout{}); len(got) != 1 || !slices.Equal(got[0], want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
