package wipe

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
)

// maxLVMText bounds one read of LVM's metadata: four times the usual area.
const maxLVMText = 4 << 20

// readLVM finds the logical volumes of a physical volume. Its metadata area
// outlives wipefs and pvremove, and is a ring that keeps earlier versions of
// the text, so removed volumes are found too.
func (r *tableReader) readLVM() {
	const headerSize = 512
	le := binary.LittleEndian
	for _, start := range []uint64{4 << 10, 64 << 10} { // one page, of either size
		at := r.sectors(headerSize, start/headerSize, 1)
		header := r.read(at)
		if header == nil || string(header[4:20]) != " LVM2 x[5A%r0N*>" || le.Uint64(header[24:]) != start {
			continue
		}
		area := r.sectors(1, start, le.Uint64(header[32:]))
		ring := r.sectors(1, start+headerSize, maxLVMText).within(area)
		current := r.sectors(1, start+le.Uint64(header[40:]), min(le.Uint64(header[48:]), maxLVMText)).within(area)
		r.addTable(at)
		r.addTable(ring)
		r.addTable(current)
		// A text that reaches the end of the ring goes on at its start.
		history := r.read(ring)
		r.readSegments(string(slices.Concat(r.read(current), history, history)))
	}
}

// readSegments adds each segment that LVM's text names. It does not ask which
// of the group's physical volumes this one is: the label that says so may be gone.
func (r *tableReader) readSegments(text string) {
	var section string
	values := map[string]uint64{}
	dataStarts := map[string]uint64{}
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		switch {
		case len(words) == 2 && words[1] == "{":
			section = words[0]
		case len(words) >= 3 && words[0] == "pe_start":
			dataStarts[section] = lvmNumber(words[2])
		case len(words) >= 3 && words[1] == "=":
			values[words[0]] = lvmNumber(words[2])
		case len(words) == 2 && strings.HasPrefix(words[0], `"pv`): // "pv0", 5000
			perExtent := values["extent_size"]
			first := dataStarts[strings.Trim(words[0], `",`)] + lvmNumber(words[1])*perExtent
			count := values["extent_count"] * perExtent / max(1, values["stripe_count"])
			skipped := min(values["start_extent"]*perExtent, 1<<52) * 512
			r.addVolume(volume{r.sectors(512, first, count), logicalVolume, int64(skipped)})
		}
	}
}

// lvmNumber returns 0 for a word that is no number.
func lvmNumber(word string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSuffix(word, ","), 10, 63)
	return n
}
