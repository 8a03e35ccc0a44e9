package wipe

import "slices"

// The places are those of libblkid's probers, and of BlueStore's bdev_label_positions.
const (
	// headSize holds every label that counts from the start, but for the lone ones. ZFS's two fill it.
	headSize = 512 * kib
	// tailSize holds every label that counts from the end. Promise RAID's is the farthest, at 3,087 sectors.
	tailSize = 1544 * kib
	// loneSize holds one label that lies by itself.
	loneSize = 4 * kib
	// outerHeadSize is the head of a disk or partition. It holds LUKS2's key slots.
	outerHeadSize = 16 * mib
	// outerTailSize is the tail of a disk or partition. It holds the tails of forgotten
	// volumes, which stop short of the end: ZFS's by up to 10 MiB, LVM's by up to 4.
	outerTailSize = 12 * mib
	// shiftSize follows each lone label of a disk or partition. It holds that
	// label for the volumes that start early and unaligned: a partition at
	// sector 34, 40 or 63, bcache at 8 KiB, an old logical volume at 192 KiB.
	shiftSize = 256 * kib
)

var loneLabels = []int64{
	512 * kib, mib, 2 * mib, 4 * mib, // LUKS2's second header, VMFS, bcachefs
	64 * mib, 256 * gib, // btrfs
	gib, 10 * gib, 100 * gib, 1000 * gib, // BlueStore
}

// usualVolumes returns where tools put volumes in v by default.
func usualVolumes(v volume) (found []extent) {
	if !v.kind.outer() {
		return nil
	}
	// md's data offset is a power of two. A partition table, md's own header and LVM can each add 1 MiB.
	for offset := mib; offset <= 128*mib; offset *= 2 {
		for added := range int64(4) {
			found = append(found, extent{v.start + offset + added*mib, v.end})
		}
	}
	if v.kind == wholeDevice && v.size() >= 5*gib {
		// ceph-volume takes no smaller device, and gives each OSD an equal share of LVM's extents.
		const dataStart, lvmExtent = mib, 4 * mib
		extents := (v.size() - dataStart) / lvmExtent
		for osds := int64(2); osds <= 4; osds++ {
			share := extents / osds * lvmExtent
			for i := range osds {
				found = append(found, extent{dataStart + i*share, dataStart + (i+1)*share})
			}
		}
	}
	return found
}

// signatureAreas returns the places in a volume that can hold a signature.
func signatureAreas(v volume) []extent {
	head, tail, lone := headSize, tailSize, loneSize
	if v.kind.outer() {
		head, tail, lone = outerHeadSize, outerTailSize, shiftSize
	}
	origin := v.start - v.skipped
	areas := []extent{{origin, origin + head}, {v.end - tail, v.end}}
	for _, at := range loneLabels {
		areas = append(areas, extent{origin + at, origin + at + lone})
	}
	for i := range areas {
		areas[i] = areas[i].within(v.extent)
	}
	return areas
}

// signatureStages returns what to zero, in order. Each stage is on the medium
// before the next begins, and a table goes only after all that it points to, so
// a run that follows an interruption finds whatever is left.
func signatureStages(found layout) [][]extent {
	var areas []extent
	for _, v := range found.volumes {
		areas = append(areas, signatureAreas(v)...)
	}
	stages := [][]extent{subtract(areas, found.tables)}
	for i, table := range slices.Backward(found.tables) {
		stages = append(stages, subtract([]extent{table}, found.tables[:i]))
	}
	return stages
}
