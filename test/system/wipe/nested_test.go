//go:build system && linux

package wipe_test

import (
	"bytes"
	endian "encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// place is a volume's bytes on its disk. A loop device stands for it, since
// the tests do without device-mapper, md and ZFS in the kernel.
type place struct{ start, size int64 }

func (p place) in(outer place) place { return place{outer.start + p.start, p.size} }

// with attaches the place for as long as do runs.
func (p place) with(t testing.TB, d disk, do func(path string)) {
	t.Helper()
	path := run(t, "losetup", "--find", "--show", fmt.Sprint("--offset=", p.start), fmt.Sprint("--sizelimit=", p.size), d.path)
	defer run(t, "losetup", "--detach", path)
	do(path)
}

func lvm(t testing.TB, path, command string, args ...string) string {
	t.Helper()
	const config = "global/activation=0 backup/backup=0 backup/archive=0"
	return run(t, "lvm", append([]string{command, "--yes", "--devices", path, "--config", config}, args...)...)
}

// logicalVolumes divides outer into equal volumes as ceph-volume does, and returns where LVM says that they are.
func logicalVolumes(t testing.TB, d disk, outer place, count int) (places []place) {
	outer.with(t, d, func(path string) {
		lvm(t, path, "vgcreate", "tenant", path)
		share := (outer.size - mib) / (4 * mib) / int64(count)
		for range count {
			lvm(t, path, "lvcreate", "-an", "-Zn", fmt.Sprint("--extents=", share), "tenant")
		}
		report := lvm(t, path, "pvs", "--segments", "--select=segtype=linear", "--noheadings", "--units=b", "--nosuffix", "-o", "pe_start,pvseg_start,seg_size")
		for line := range strings.Lines(report) {
			var first, extent, size int64
			if _, err := fmt.Sscan(line, &first, &extent, &size); err == nil {
				places = append(places, place{first + extent*4*mib, size}.in(outer))
			}
		}
	})
	if len(places) != count {
		t.Fatalf("LVM reports %v, want %d volumes", places, count)
	}
	return places
}

// partitions writes a table, and returns where the kernel says that they are.
func partitions(t testing.TB, d disk, script string) (places []place) {
	d.partition(t, script)
	for line := range strings.Lines(run(t, "partx", "--noheadings", "--output=START,SECTORS", d.path)) {
		var p place
		_, err := fmt.Sscan(line, &p.start, &p.size)
		must(t, err)
		places = append(places, place{p.start * 512, p.size * 512})
	}
	run(t, "partx", "--delete", d.path)
	return places
}

// raidMember writes an md superblock of version 1.2 that blkid accepts, and returns the array's place.
func raidMember(t testing.TB, d disk, outer place, offset int64) place {
	le, super := endian.LittleEndian, make([]byte, 256)
	le.PutUint32(super, 0xa92b4efc)
	le.PutUint32(super[4:], 1)
	le.PutUint64(super[128:], uint64(offset/512))
	le.PutUint64(super[136:], uint64((outer.size-offset)/512))
	le.PutUint64(super[144:], 8)
	var sum uint64
	for at := 0; at < len(super); at += 4 {
		sum += uint64(le.Uint32(super[at:]))
	}
	le.PutUint32(super[216:], uint32(sum+sum>>32))
	writeAt(t, d.path, outer.start+4096, super)
	outer.with(t, d, func(path string) { wantSignature(t, path, "linux_raid_member") })
	return place{offset, outer.size - offset}.in(outer)
}

func sizeOf(t testing.TB, path string) int64 {
	size, err := strconv.ParseInt(run(t, "blockdev", "--getsize64", path), 10, 64)
	must(t, err)
	return size
}

// zfs writes four labels with what old and new blkid look for: uberblocks, and the pool's properties.
var zfs = format{name: "zfs_member", make: func(t testing.TB, path string) {
	const size = 256 << 10
	be, label := endian.BigEndian, make([]byte, size)
	properties := []byte{1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}
	for _, name := range []string{"version", "state", "txg", "pool_guid", "guid"} {
		padded := append([]byte(name), make([]byte, -len(name)&3)...)
		for _, word := range []int{28 + len(padded), 32, len(name)} {
			properties = be.AppendUint32(properties, uint32(word))
		}
		properties = append(append(properties, padded...), 0, 0, 0, 8, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1)
	}
	copy(label[16<<10:], properties)
	for at := 128 << 10; at < size; at += 1 << 10 {
		endian.LittleEndian.PutUint64(label[at:], 0x00bab10c)
	}
	writeAt(t, path, 0, bytes.Repeat(label, 2))
	writeAt(t, path, sizeOf(t, path)/size*size-2*size, bytes.Repeat(label, 2))
}}

var promiseRAID = format{name: "promise_fasttrack_raid_member", make: func(t testing.TB, path string) {
	writeAt(t, path, sizeOf(t, path)-3087*512, []byte("Promise Technology, Inc."))
}}

// blueStoreCopies are the places of BlueStore's label that fit in size.
func blueStoreCopies(size int64) (copies []int64) {
	for _, at := range []int64{0, gib, 10 * gib, 100 * gib, 1000 * gib} {
		if at+4096 <= size {
			copies = append(copies, at)
		}
	}
	return copies
}

func putBlueStore(t testing.TB, d disk, p place) {
	for _, at := range blueStoreCopies(p.size) {
		writeAt(t, d.path, p.start+at, []byte(blueStoreMagic))
	}
}

func wantNoBlueStore(t testing.TB, d disk, p place) {
	t.Helper()
	for _, at := range blueStoreCopies(p.size) {
		if holds(t, d.path, p.start+at, []byte(blueStoreMagic)) {
			t.Errorf("the volume at byte %d keeps BlueStore's label at its byte %d", p.start, at)
		}
	}
}

// What can have happened to a disk before its wipe.
var (
	untouched  = func(testing.TB, disk) {}
	wipefs     = func(t testing.TB, d disk) { run(t, "wipefs", "--all", "--force", d.path) }
	tablesGone = func(t testing.TB, d disk) { // as after dd and sgdisk --zap-all
		writeAt(t, d.path, 0, make([]byte, 4*mib))
		writeAt(t, d.path, sizeOf(t, d.path)-64<<10, make([]byte, 64<<10))
	}
	lvmRemoved = func(t testing.TB, d disk) {
		lvm(t, d.path, "vgremove", "--force", "tenant")
		lvm(t, d.path, "pvremove", d.path)
	}
)

func TestNothingReturnsWithTheLayout(t *testing.T) {
	const size = 5200 * gib
	whole := place{0, size}
	type layout func(testing.TB, disk) []place
	table := func(script string) layout {
		return func(t testing.TB, d disk) []place { return partitions(t, d, script) }
	}
	raid := func(offset int64) layout {
		return func(t testing.TB, d disk) []place { return []place{raidMember(t, d, whole, offset)} }
	}
	lvmIn := func(outer layout, count int) layout {
		return func(t testing.TB, d disk) []place { return logicalVolumes(t, d, outer(t, d)[0], count) }
	}
	bare := func(testing.TB, disk) []place { return []place{whole} }
	single := table("label: gpt\n,\n")
	zfsDisk := func(t testing.TB, d disk) []place {
		return partitions(t, d, fmt.Sprintf("label: gpt\n,%dMiB\n,8MiB\n", size/mib-10))[:1]
	}
	raidInPartition := func(t testing.TB, d disk) []place { return []place{raidMember(t, d, single(t, d)[0], 129*mib)} }
	for name, c := range map[string]struct {
		layout layout
		before func(testing.TB, disk)
	}{
		"a whole disk":                     {bare, untouched},
		"ZFS's layout after wipefs":        {zfsDisk, wipefs},
		"ZFS's layout, table gone":         {zfsDisk, tablesGone},
		"one partition, table gone":        {single, tablesGone},
		"GPT after wipefs":                 {table("label: gpt\n,300GiB\n,\n"), wipefs},
		"MBR after wipefs":                 {table("label: dos\n,300GiB\n,300GiB\n"), wipefs},
		"one LV":                           {lvmIn(bare, 1), untouched},
		"one LV, metadata gone":            {lvmIn(bare, 1), tablesGone},
		"three LVs, metadata gone":         {lvmIn(bare, 3), tablesGone},
		"five LVs after wipefs":            {lvmIn(bare, 5), wipefs},
		"five LVs after pvremove":          {lvmIn(bare, 5), lvmRemoved},
		"LVs in a partition after wipefs":  {lvmIn(single, 5), wipefs},
		"an LV in a partition, both gone":  {lvmIn(single, 1), tablesGone},
		"md at an odd offset after wipefs": {raid(201 * mib), wipefs},
		"LVs on md in a partition, gone":   {lvmIn(raidInPartition, 2), tablesGone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDisk(t, size)
			places := c.layout(t, d)
			for _, p := range places {
				p.with(t, d, func(path string) {
					zfs.put(t, path)
					promiseRAID.put(t, path)
				})
				putBlueStore(t, d, p)
			}
			c.before(t, d)
			wipe(t, d.path)
			wantClean(t, d.path)
			for _, p := range places {
				p.with(t, d, func(path string) { wantClean(t, path) })
				wantNoBlueStore(t, d, p)
			}
		})
	}
}

func TestFormatsInLogicalVolumes(t *testing.T) {
	d := newDisk(t, 80*gib)
	places := logicalVolumes(t, d, place{0, 80 * gib}, len(formats))
	for i, f := range formats {
		places[i].with(t, d, func(path string) { f.put(t, path) })
	}
	wipe(t, d.path)
	for i, f := range formats {
		places[i].with(t, d, func(path string) { f.wantGone(t, path) })
	}
}

func TestLabelInALaterSegmentOfALogicalVolume(t *testing.T) {
	d := newDisk(t, 8*gib)
	lvm(t, d.path, "vgcreate", "tenant", d.path)
	lvm(t, d.path, "lvcreate", "-an", "-Zn", "--extents=100", "--name=grown", "tenant")
	lvm(t, d.path, "lvextend", "--extents=+200", "tenant/grown", d.path+":1000-1199")
	label := mib + 1000*4*mib + (gib - 100*4*mib)
	writeAt(t, d.path, label, []byte(blueStoreMagic))
	wipe(t, d.path)
	if holds(t, d.path, label, []byte(blueStoreMagic)) {
		t.Error("the label at the volume's first GiB is left")
	}
}

// BenchmarkSignatures times the whole command.
func BenchmarkSignatures(b *testing.B) {
	const large = 15 << 10 * gib
	single := func(b testing.TB, d disk) []place { return partitions(b, d, "label: gpt\n,\n") }
	for _, c := range []struct {
		name   string
		size   int64
		layout func(testing.TB, disk) []place
	}{
		{"1GiB", gib, single},
		{"15TiB", large, single},
		{"15TiB,4partitions", large, func(b testing.TB, d disk) []place {
			return partitions(b, d, "label: gpt\n"+strings.Repeat(",3TiB\n", 4))
		}},
		{"15TiB,partition,md,12LVs", large, func(b testing.TB, d disk) []place {
			return logicalVolumes(b, d, raidMember(b, d, single(b, d)[0], 129*mib), 12)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			d := newDisk(b, c.size)
			for b.Loop() {
				b.StopTimer()
				for _, p := range c.layout(b, d) {
					putBlueStore(b, d, p)
				}
				b.StartTimer()
				wipe(b, d.path)
			}
		})
	}
}
