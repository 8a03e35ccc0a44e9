package wipe

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	// maxGPTArray bounds the entries read for one header: 64 times the usual array.
	maxGPTArray = 1 << 20
	// maxLogical bounds an extended partition's chain: four times what Linux accepts.
	maxLogical = 1024
)

// layout is what a device's partition tables describe.
type layout struct {
	partitions []extent
	// tables are the sectors that the tables fill, each after the one that points to it.
	tables []extent
}

// tableReader trusts nothing that it reads, and checks no checksum either: the
// whole device is being wiped, so a false partition costs a little time, while a
// missed one leaves a signature. Every extent goes through sectors, which keeps
// it inside the device.
type tableReader struct {
	layout
	device io.ReaderAt
	size   int64
	err    error
}

// readLayout finds GPT, MBR and logical partitions. An MBR does not record its
// sector size, so it is read with each of mbrSectors.
func readLayout(device io.ReaderAt, size int64, mbrSectors []int64) (layout, error) {
	r := tableReader{device: device, size: size}
	for _, sector := range mbrSectors {
		r.readMBR(sector)
	}
	gptSectors := append([]int64{512, 4096}, mbrSectors...)
	slices.Sort(gptSectors)
	for _, sector := range slices.Compact(gptSectors) {
		last := uint64(size/sector) - 1
		// On a disk that has grown, the backup is no longer in the last sector.
		if backup := r.readGPT(sector, 1); backup > 1 && backup != last {
			r.readGPT(sector, backup)
		}
		r.readGPT(sector, last)
	}
	return r.layout, r.err
}

// sectors converts a run of sectors to bytes, cut off at the end of the device.
func (r *tableReader) sectors(sector int64, first, count uint64) extent {
	limit := uint64(r.size / sector)
	if first >= limit {
		return extent{}
	}
	return extent{int64(first) * sector, int64(first+min(count, limit-first)) * sector}
}

func (r *tableReader) read(e extent) []byte {
	if e.size() == 0 || r.err != nil {
		return nil
	}
	data := make([]byte, e.size())
	if _, err := r.device.ReadAt(data, e.start); err != nil {
		r.err = fmt.Errorf("read the partition table at byte %d: %w", e.start, err)
		return nil
	}
	return data
}

func appendNew(extents []extent, e extent) []extent {
	if e.size() == 0 || slices.Contains(extents, e) {
		return extents
	}
	return append(extents, e)
}

// readGPT reads the header at lba with its entries, and returns where it says its twin is.
func (r *tableReader) readGPT(sector int64, lba uint64) (twin uint64) {
	at := r.sectors(sector, lba, 1)
	header := r.read(at)
	if header == nil || string(header[:8]) != "EFI PART" {
		return 0
	}
	le := binary.LittleEndian
	count, stride := uint64(le.Uint32(header[80:])), uint64(le.Uint32(header[84:]))
	if stride < 128 || stride > 4096 {
		stride = 128
	}
	length := min(count*stride, maxGPTArray)
	array := r.sectors(sector, le.Uint64(header[72:]), (length+uint64(sector)-1)/uint64(sector))
	r.tables = appendNew(appendNew(r.tables, at), array)
	for entry := range slices.Chunk(r.read(array), int(stride)) {
		if len(entry) < 48 || [16]byte(entry) == [16]byte{} {
			continue
		}
		if first, last := le.Uint64(entry[32:]), le.Uint64(entry[40:]); first <= last {
			r.partitions = appendNew(r.partitions, r.sectors(sector, first, min(last-first, 1<<62)+1))
		}
	}
	return le.Uint64(header[32:])
}

type mbrEntry struct {
	kind         byte
	first, count uint64
}

func (e mbrEntry) extended() bool { return e.kind == 0x05 || e.kind == 0x0f || e.kind == 0x85 }

// readBootRecord returns the used entries of the MBR or extended boot record at lba.
func (r *tableReader) readBootRecord(sector int64, lba uint64) (entries []mbrEntry) {
	const protectiveGPT = 0xee
	at := r.sectors(sector, lba, 1)
	record := r.read(at)
	if record == nil || record[510] != 0x55 || record[511] != 0xaa {
		return nil
	}
	r.tables = appendNew(r.tables, at)
	for raw := range slices.Chunk(record[446:510], 16) {
		entry := mbrEntry{raw[4], uint64(binary.LittleEndian.Uint32(raw[8:])), uint64(binary.LittleEndian.Uint32(raw[12:]))}
		if entry.count > 0 && entry.kind != protectiveGPT {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (r *tableReader) readMBR(sector int64) {
	for _, entry := range r.readBootRecord(sector, 0) {
		if entry.extended() {
			r.readLogical(sector, entry.first)
		} else {
			r.partitions = appendNew(r.partitions, r.sectors(sector, entry.first, entry.count))
		}
	}
}

// readLogical follows the chain of boot records in the extended partition at base.
// A partition counts from its own record, the next record from base.
func (r *tableReader) readLogical(sector int64, base uint64) {
	seen := map[uint64]bool{0: true}
	for next := base; !seen[next] && len(seen) <= maxLogical; {
		lba := next
		seen[lba] = true
		for _, entry := range r.readBootRecord(sector, lba) {
			if entry.extended() {
				next = base + entry.first
			} else {
				r.partitions = appendNew(r.partitions, r.sectors(sector, lba+entry.first, entry.count))
			}
		}
	}
}
