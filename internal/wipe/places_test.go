package wipe

import "testing"

func TestEveryKindOfVolumeLosesEveryKnownLabel(t *testing.T) {
	const start, size = 7 * gib, 2000 * gib
	labels := map[string]int64{
		"ZFS's second label": 508 * kib, "UFS": 256 * kib,
		"VMFS volume": mib, "VMFS, bcachefs": 2 * mib, "LUKS2 with the largest header": 4 * mib,
		"btrfs 1": 64 * mib, "btrfs 2": 256 * gib,
		"BlueStore 1": gib, "BlueStore 2": 10 * gib, "BlueStore 3": 100 * gib, "BlueStore 4": 1000 * gib,
		"Promise RAID": size - 3087*512, "bcachefs's backup": size - mib, "ZFS's third label": size - 512*kib,
		"DDF": size - 257*512, "md 0.90": size - 64*kib, "DRBD, NILFS": size - 4*kib,
	}
	for _, kind := range []volumeKind{wholeDevice, partition, logicalVolume, raidData, guess} {
		areas := signatureAreas(volume{extent: extent{start, start + size}, kind: kind})
		for name, at := range labels {
			if left := subtract([]extent{{start + at, start + at + 4*kib}}, areas); len(left) > 0 {
				t.Errorf("a %s keeps %s at %v", kind, name, left)
			}
		}
	}
}
