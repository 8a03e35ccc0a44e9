package wipe

import (
	"encoding/binary"
	"slices"
)

const (
	gptRevision = 0x10000
	// maxGPTArray bounds the entries read for one header: 64 times the usual array.
	maxGPTArray = 1 << 20
	// maxLogical bounds an extended partition's chain: four times what Linux accepts.
	maxLogical = 1024
)

// readPartitions finds GPT, MBR and logical partitions.
func (r *tableReader) readPartitions(mbrSectors []int64) {
	for _, sector := range mbrSectors {
		r.readMBR(sector)
	}
	gptSectors := append([]int64{512, 4096}, mbrSectors...)
	slices.Sort(gptSectors)
	for _, sector := range slices.Compact(gptSectors) {
		last := uint64(r.inside.size()/sector) - 1
		// On a disk that has grown, the backup is no longer in the last sector.
		if backup := r.readGPT(sector, 1); backup > 1 && backup != last {
			r.readGPT(sector, backup)
		}
		r.readGPT(sector, last)
	}
}

func (r *tableReader) addPartition(sector int64, first, count uint64) {
	r.addVolume(volume{extent: r.sectors(sector, first, count), kind: partition})
}

// readGPT reads the header at lba with its entries, and returns where it says its twin is.
func (r *tableReader) readGPT(sector int64, lba uint64) (twin uint64) {
	at := r.sectors(sector, lba, 1)
	header := r.read(at)
	le := binary.LittleEndian
	if header == nil || !magicOrErased(header, "EFI PART") {
		return 0
	}
	if revision, ownLBA := le.Uint32(header[8:]), le.Uint64(header[24:]); revision != gptRevision || ownLBA != lba {
		return 0
	}
	count, stride := uint64(le.Uint32(header[80:])), uint64(le.Uint32(header[84:]))
	if stride < 128 || stride > 4096 {
		stride = 128
	}
	length := min(count*stride, maxGPTArray)
	array := r.sectors(sector, le.Uint64(header[72:]), (length+uint64(sector)-1)/uint64(sector))
	r.addTable(at)
	r.addTable(array)
	for entry := range slices.Chunk(r.read(array), int(stride)) {
		if len(entry) < 48 || [16]byte(entry) == [16]byte{} {
			continue
		}
		if first, last := le.Uint64(entry[32:]), le.Uint64(entry[40:]); first <= last {
			r.addPartition(sector, first, min(last-first, 1<<62)+1)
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
	if record == nil || !magicOrErased(record[510:], "\x55\xaa") {
		return nil
	}
	erased := record[510] == 0
	for raw := range slices.Chunk(record[446:510], 16) {
		entry := mbrEntry{raw[4], uint64(binary.LittleEndian.Uint32(raw[8:])), uint64(binary.LittleEndian.Uint32(raw[12:]))}
		if entry.count == 0 || entry.kind == protectiveGPT {
			continue
		}
		// Without the magic, only sound entries tell a table from other data.
		fits := r.sectors(sector, entry.first, entry.count).size() == int64(entry.count)*sector
		if erased && (raw[0]&0x7f != 0 || entry.kind == 0 || entry.first == 0 || !fits) {
			return nil
		}
		entries = append(entries, entry)
	}
	if !erased || len(entries) > 0 {
		r.addTable(at)
	}
	return entries
}

func (r *tableReader) readMBR(sector int64) {
	for _, entry := range r.readBootRecord(sector, 0) {
		if entry.extended() {
			r.readLogical(sector, entry.first)
		} else {
			r.addPartition(sector, entry.first, entry.count)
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
				r.addPartition(sector, lba+entry.first, entry.count)
			}
		}
	}
}
