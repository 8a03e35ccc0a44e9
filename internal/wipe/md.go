package wipe

import "encoding/binary"

// readMD finds the data of an md member with metadata 1.1 or 1.2. With 0.90 and
// 1.0 the data starts where the member does.
func (r *tableReader) readMD() {
	le := binary.LittleEndian
	for _, lba := range []uint64{0, 8} {
		at := r.sectors(512, lba, 1)
		super := r.read(at)
		if super == nil || !magicOrErased(super, "\xfc\x4e\x2b\xa9") {
			continue
		}
		version, used := le.Uint32(super[4:]), le.Uint64(super[80:])
		first, available, ownLBA := le.Uint64(super[128:]), le.Uint64(super[136:]), le.Uint64(super[144:])
		if version != 1 || ownLBA != lba || first == 0 {
			continue
		}
		r.addTable(at)
		r.addVolume(volume{extent: r.sectors(512, first, used), kind: raidData})
		r.addVolume(volume{extent: r.sectors(512, first, available), kind: raidData})
	}
}
