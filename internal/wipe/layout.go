package wipe

import (
	"fmt"
	"io"
	"slices"
)

// Tables can nest without end, and the last tenant wrote them.
const (
	maxVolumes = 16384
	maxTables  = 2048
)

type volumeKind string

const (
	wholeDevice   volumeKind = "device"
	partition     volumeKind = "partition"
	logicalVolume volumeKind = "logical volume"
	raidData      volumeKind = "md array"
	// guess is a usual place for a volume whose table may be gone.
	guess volumeKind = "guess"
)

// outer tells the volumes that are searched for forgotten ones.
func (k volumeKind) outer() bool { return k == wholeDevice || k == partition }

// volume is a part of the device that can have been formatted.
type volume struct {
	extent
	kind volumeKind
	// skipped is how many of a logical volume's bytes lie in segments before this one.
	skipped int64
}

// layout is the volumes of a device, to any depth.
type layout struct {
	volumes []volume
	// tables are the bytes that describe volumes, each after the one that leads to it.
	tables []extent
	// incomplete is set if there were too many of either.
	incomplete bool
}

// tableReader trusts nothing that it reads, checks no checksum, and does without
// the magic that wipefs erases: the whole device is being wiped, so a false
// volume costs a little time, while a missed one leaves a signature. Every
// extent goes through sectors, which keeps it inside the volume being read.
type tableReader struct {
	layout
	device io.ReaderAt
	inside extent
	seen   map[volume]bool
	err    error
}

// readLayout finds the volumes of a device, beside the partitions that are
// known already. An MBR does not record its sector size, so it is read with
// each of mbrSectors.
func readLayout(device io.ReaderAt, size int64, mbrSectors []int64, known []extent) (layout, error) {
	r := tableReader{device: device, inside: extent{0, size}, seen: map[volume]bool{}}
	r.addVolume(volume{extent: r.inside, kind: wholeDevice})
	for _, e := range known {
		r.addVolume(volume{extent: e.within(r.inside), kind: partition})
	}
	for i := 0; i < len(r.volumes) && !r.incomplete; i++ {
		v := r.volumes[i]
		r.inside = v.extent
		r.readPartitions(mbrSectors)
		r.readMD()
		r.readLVM()
		for _, e := range usualVolumes(v) {
			r.addVolume(volume{extent: e, kind: guess})
		}
	}
	return r.layout, r.err
}

func (r *tableReader) addVolume(v volume) {
	switch {
	case v.size() <= 0 || r.seen[v]:
	case len(r.volumes) == maxVolumes:
		r.incomplete = true
	default:
		r.seen[v] = true
		r.volumes = append(r.volumes, v)
	}
}

func (r *tableReader) addTable(e extent) {
	switch {
	case e.size() == 0 || slices.Contains(r.tables, e):
	case len(r.tables) == maxTables:
		r.incomplete = true
	default:
		r.tables = append(r.tables, e)
	}
}

// sectors converts a run of the current volume's sectors to bytes of the device, cut off at the volume's end.
func (r *tableReader) sectors(sector int64, first, count uint64) extent {
	limit := uint64(r.inside.size() / sector)
	if first >= limit {
		return extent{}
	}
	start := r.inside.start + int64(first)*sector
	return extent{start, start + int64(min(count, limit-first))*sector}
}

func (r *tableReader) read(e extent) []byte {
	if e.size() == 0 || r.err != nil {
		return nil
	}
	data := make([]byte, e.size())
	if _, err := r.device.ReadAt(data, e.start); err != nil {
		r.err = fmt.Errorf("look for a table at byte %d: %w", e.start, err)
		return nil
	}
	return data
}

// magicOrErased reports whether data starts with magic, or with the zeros that wipefs puts in its place.
func magicOrErased(data []byte, magic string) bool {
	found := string(data[:len(magic)])
	return found == magic || found == string(zeros[:len(magic)])
}
