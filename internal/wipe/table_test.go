package wipe

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

// image is a small disk to write tables on.
type image struct {
	data   []byte
	sector int
}

func newImage(sector, sectors int) image { return image{make([]byte, sector*sectors), sector} }

func (im image) mbr(lba int, entries ...mbrEntry) image {
	record := im.data[lba*im.sector:]
	record[510], record[511] = 0x55, 0xaa
	for i, entry := range entries {
		raw := record[446+16*i:]
		raw[4] = entry.kind
		binary.LittleEndian.PutUint32(raw[8:], uint32(entry.first))
		binary.LittleEndian.PutUint32(raw[12:], uint32(entry.count))
	}
	return im
}

// gpt writes a header at lba, and at array its partitions, each a first and a last sector.
func (im image) gpt(lba, twin, array int, partitions ...[2]uint64) image {
	le, header := binary.LittleEndian, im.data[lba*im.sector:]
	copy(header, "EFI PART")
	le.PutUint32(header[8:], gptRevision)
	le.PutUint64(header[24:], uint64(lba))
	le.PutUint64(header[32:], uint64(twin))
	le.PutUint64(header[72:], uint64(array))
	le.PutUint32(header[80:], 4)
	le.PutUint32(header[84:], 128)
	for i, partition := range partitions {
		entry := im.data[array*im.sector+128*i:]
		entry[0] = 1
		le.PutUint64(entry[32:], partition[0])
		le.PutUint64(entry[40:], partition[1])
	}
	return im
}

// lvm writes a metadata area at 4 KiB, whose ring of 1 KiB holds text from the offset at, and wraps.
func (im image) lvm(at int, text string) image {
	le, area := binary.LittleEndian, im.data[4096:]
	copy(area[4:], " LVM2 x[5A%r0N*>")
	le.PutUint64(area[24:], 4096)
	le.PutUint64(area[32:], 1536)
	ring := area[512:1536]
	copy(ring, text[copy(ring[at:], text):])
	return im
}

// md writes a superblock of version 1.2, without the magic.
func (im image) md(first, count uint64) image {
	le, super := binary.LittleEndian, im.data[4096:]
	le.PutUint32(super[4:], 1)
	le.PutUint64(super[128:], first)
	le.PutUint64(super[136:], count)
	le.PutUint64(super[144:], 8)
	return im
}

// from returns the volume that starts at lba.
func (im image) from(lba int) image { return image{im.data[lba*im.sector:], im.sector} }

// erased does to a magic what wipefs does.
func (im image) erased(at, length int) image {
	clear(im.data[at:][:length])
	return im
}

// oneVolume is LVM's text for a logical volume in the sectors 20 to 26.
const oneVolume = `
extent_size = 2
pv0 {
pe_start = 16
}
segment1 {
start_extent = 0
extent_count = 3
stripe_count = 1
stripes = [
"pv0", 2
]
`

const linux, extended = 0x83, 0x05

var tables = map[string]struct {
	image image
	// want is in sectors.
	want []extent
}{
	"blank":             {newImage(512, 32), nil},
	"MBR":               {newImage(512, 32).mbr(0, mbrEntry{linux, 2, 4}, mbrEntry{linux, 8, 8}), []extent{{2, 6}, {8, 16}}},
	"MBR with 4K":       {newImage(4096, 8).mbr(0, mbrEntry{linux, 2, 4}), []extent{{2, 6}}},
	"MBR past the end":  {newImage(512, 32).mbr(0, mbrEntry{linux, 30, math.MaxUint32}, mbrEntry{linux, 32, 1}), []extent{{30, 32}}},
	"GPT":               {newImage(512, 32).mbr(0, mbrEntry{0xee, 1, 31}).gpt(1, 31, 2, [2]uint64{4, 9}), []extent{{4, 10}}},
	"GPT with 4K":       {newImage(4096, 8).gpt(1, 7, 2, [2]uint64{3, 5}), []extent{{3, 6}}},
	"GPT's backup only": {newImage(512, 32).gpt(31, 1, 30, [2]uint64{4, 9}), []extent{{4, 10}}},
	"GPT on a grown disk": {
		newImage(512, 32).gpt(1, 20, 2, [2]uint64{4, 9}).gpt(20, 1, 19, [2]uint64{10, 12}), []extent{{4, 10}, {10, 13}},
	},
	"GPT that overflows": {
		newImage(512, 32).gpt(1, 31, 2, [2]uint64{4, math.MaxUint64}, [2]uint64{1 << 55, 1 << 56}, [2]uint64{9, 4}), []extent{{4, 32}},
	},
	"logical partitions": {
		newImage(512, 32).mbr(0, mbrEntry{extended, 4, 28}).mbr(4, mbrEntry{linux, 1, 3}, mbrEntry{extended, 6, 8}).mbr(10, mbrEntry{linux, 2, 6}),
		[]extent{{5, 8}, {12, 18}},
	},
	"MBR after wipefs":    {newImage(512, 32).mbr(0, mbrEntry{linux, 2, 4}).erased(510, 2), []extent{{2, 6}}},
	"data that is no MBR": {newImage(512, 32).mbr(0, mbrEntry{linux, 2, 4}, mbrEntry{linux, 8, 99}).erased(510, 2), nil},
	"GPT after wipefs":    {newImage(512, 32).gpt(1, 31, 2, [2]uint64{4, 9}).erased(512, 8), []extent{{4, 10}}},
	"LVM":                 {newImage(512, 32).lvm(0, oneVolume), []extent{{20, 26}}},
	"LVM's text wraps":    {newImage(512, 32).lvm(1000, oneVolume), []extent{{20, 26}}},
	"md after wipefs":     {newImage(512, 32).md(12, 8), []extent{{12, 20}}},
	"md that overflows":   {newImage(512, 32).md(12, math.MaxUint64), []extent{{12, 32}}},
	"a chain that loops": {
		newImage(512, 32).mbr(0, mbrEntry{extended, 4, 28}).mbr(4, mbrEntry{linux, 1, 3}, mbrEntry{extended, 0, 8}), []extent{{5, 8}},
	},
}

func TestReadLayout(t *testing.T) {
	for name, c := range tables {
		t.Run(name, func(t *testing.T) {
			sector := int64(c.image.sector)
			found, err := readLayout(bytes.NewReader(c.image.data), int64(len(c.image.data)), []int64{sector}, nil)
			var got, want []extent
			for _, v := range found.volumes[1:] {
				got = append(got, v.extent)
			}
			for _, e := range c.want {
				want = append(want, extent{e.start * sector, e.end * sector})
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}

func TestTooManyVolumesAreReported(t *testing.T) {
	im := newImage(512, 2*maxTables)
	for lba := range 2*maxTables - 1 {
		im.from(lba).mbr(0, mbrEntry{linux, 1, math.MaxUint32})
	}
	found, err := readLayout(bytes.NewReader(im.data), int64(len(im.data)), []int64{512}, nil)
	if err != nil || !found.incomplete || len(found.tables) != maxTables {
		t.Errorf("got %d tables, incomplete: %t, %v", len(found.tables), found.incomplete, err)
	}
}

func FuzzTablesStayInsideTheDevice(f *testing.F) {
	for _, c := range tables {
		f.Add(c.image.data)
	}
	f.Add([]byte("x"))
	f.Fuzz(func(t *testing.T, data []byte) {
		size := int64(len(data))
		found, err := readLayout(bytes.NewReader(data), size, []int64{512, 4096}, nil)
		if err != nil {
			t.Fatalf("it read outside the device: %v", err)
		}
		writes := slices.Concat(signatureStages(found)...)
		for _, e := range slices.Concat(found.tables, writes) {
			if e.start < 0 || e.end > size || e.size() <= 0 {
				t.Fatalf("%v is not inside %d bytes", e, size)
			}
		}
		if left := subtract(found.tables, writes); len(left) > 0 {
			t.Fatalf("the tables at %v would stay", left)
		}
	})
}
