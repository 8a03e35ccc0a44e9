package wipe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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
	sparse      []extent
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

func (m *memory) zero(e extent) error { return writeZeros(m, e) }
func (*memory) discard(extent) error  { return nil }
func (*memory) flush() error          { return nil }

// allocated shows a sparse medium as its sectors that held data at first.
func (m *memory) allocated(e extent) (found []extent, _ error) {
	if m.sparse == nil {
		return []extent{e}, nil
	}
	for _, sector := range m.sparse {
		found = append(found, sector.within(e))
	}
	return found, nil
}

func (m *memory) wipe(ctx context.Context, mode Mode, out io.Writer) error {
	size := int64(len(m.data))
	found, err := readLayout(m, size, []int64{512}, nil)
	if err != nil {
		return err
	}
	e, now := newEraser(m, size, out), time.Time{}
	e.now = func() time.Time { now = now.Add(progressEvery); return now }
	return e.erase(ctx, mode, signatureStages(found))
}

func (m *memory) blank() bool { return bytes.Count(m.data, []byte{0}) == len(m.data) }

func TestWipeThatIsCutShortAnywhereIsFinishedByTheNext(t *testing.T) {
	// A logical partition holds md, which holds LVM. All lie where nothing is
	// zeroed on a guess, so only the whole chain of tables leads to the label.
	const perMiB = 2048
	const first, second, array, label = 40 * perMiB, 42 * perMiB, 21 * perMiB, 7 * perMiB
	text := strings.Replace(oneVolume, "pe_start = 16", fmt.Sprint("pe_start = ", label-4), 1)
	m := &memory{data: make([]byte, 112*mib)}
	for _, lba := range []int64{0, first, second, second + 16, second + 8 + array + 8, second + 8 + array + 9, second + 8 + array + label} {
		m.sparse = append(m.sparse, extent{lba * 512, (lba + 1) * 512})
	}
	for cut := 1; ; cut++ {
		disk := image{m.data, 512}.mbr(0, mbrEntry{extended, first, 60 * perMiB}).
			mbr(first, mbrEntry{extended, second - first, 50 * perMiB}).mbr(second, mbrEntry{linux, 8, 50 * perMiB})
		disk.from(second+8).md(array, 28*perMiB).from(array).lvm(0, text).from(label).data[0] = 'x'
		m.writesLeft = cut
		err := m.wipe(t.Context(), Signatures, io.Discard)
		if err == nil && cut > len(m.sparse) && m.blank() {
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
		Signatures: {false, "zeroing signatures: 16.5 MiB of 30.0 MiB (54%)"},
		Discard:    {true, "MiB still held data after the discard"},
		Zero:       {true, "zeroing: 40.0 MiB of 40.0 MiB (100%)"},
	} {
		m, out := &memory{data: bytes.Repeat([]byte{'x'}, int(40*mib))}, &strings.Builder{}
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
