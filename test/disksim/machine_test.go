package disksim_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// disk is a physical disk. The controllers see only what devices say of it.
type disk struct {
	name   string
	serial string
	ids    []string
	// slot is its by-path link, if it has one.
	slot   string
	kernel string
	size   int64
	// partitioned disks have two halves, and devices for each of those too.
	partitioned bool
	// data and tenant name a claim for each half: whose data it holds, and who is using it.
	data, tenant [2]string
}

// area is a whole disk, with part 0, or its first or second half.
type area struct {
	*disk
	part int
}

func (a area) String() string { return a.name + a.suffix("-part") }

func (a area) halves() []int {
	if a.part == 0 {
		return []int{0, 1}
	}
	return []int{a.part - 1}
}

func (a area) bytes() int64 { return a.size * int64(len(a.halves())) / 2 }

func (a area) suffix(before string) string {
	if a.part == 0 {
		return ""
	}
	return before + strconv.Itoa(a.part)
}

func (a area) path() string { return a.kernel + a.suffix("") }

func (a area) links(names ...string) []string {
	links := []string{}
	for _, name := range names {
		if name != "" {
			links = append(links, name+a.suffix("-part"))
		}
	}
	return links
}

// machine is a node's hardware.
type machine struct {
	dice *rand.Rand
	// disks are in the order of their discovery. Of those that share a link, the last has it.
	disks []*disk
	slots int
}

const byID, byPath = "/dev/disk/by-id/", "/dev/disk/by-path/"

func newMachine(dice *rand.Rand) *machine {
	m := &machine{dice: dice}
	for group := range 2 + dice.IntN(2) {
		own := strconv.Itoa(group)
		switch dice.IntN(7) {
		case 0, 1:
			m.add("S"+own, true, "ata-S"+own, "wwn-"+own)
		case 2, 3: // as some clouds' NVMe disks
			m.add("T"+own, true, "nvme-T"+own)
			m.add("T"+own, true, "nvme-T"+own)
		case 4: // as some arrays' volumes
			m.add("A"+own, true, "wwn-"+own, "scsi-A"+own)
			m.add("B"+own, true, "wwn-"+own, "scsi-B"+own)
		case 5:
			m.add("", true)
		case 6: // only a kernel name, and a size that one other such disk may have
			for range 1 + dice.IntN(2) {
				d := m.add("", false)
				d.size, d.partitioned = d.size+int64(group+1)<<20, false
			}
		}
	}
	m.reboot()
	return m
}

func (m *machine) add(serial string, hasSlot bool, ids ...string) *disk {
	d := &disk{name: fmt.Sprint("disk", len(m.disks)), serial: serial, size: 1 << 30, partitioned: m.dice.IntN(4) == 0}
	for _, id := range ids {
		d.ids = append(d.ids, byID+id)
	}
	if hasSlot {
		m.plugIn(d)
	}
	m.disks = append(m.disks, d)
	return d
}

func (m *machine) plugIn(d *disk) {
	m.slots++
	d.slot = fmt.Sprint(byPath, "pci-", m.slots)
}

func (m *machine) reboot() {
	m.dice.Shuffle(len(m.disks), func(i, j int) { m.disks[i], m.disks[j] = m.disks[j], m.disks[i] })
	for i, d := range m.disks {
		d.kernel = "/dev/sd" + string(rune('a'+i))
	}
}

func (m *machine) areas() (areas []area) {
	for _, d := range m.disks {
		areas = append(areas, area{d, 0})
		if d.partitioned {
			areas = append(areas, area{d, 1}, area{d, 2})
		}
	}
	return areas
}

// open follows a name as the kernel and udev would. It returns no disk if that leads nowhere.
func (m *machine) open(name string) area {
	for _, a := range slices.Backward(m.areas()) {
		if a.path() == name || slices.Contains(a.links(a.ids...), name) || slices.Contains(a.links(a.slot), name) {
			return a
		}
	}
	return area{}
}

// find makes the checks of `bulkhead wipe`, on disks that are all idle. It returns no disk after a refusal.
func (m *machine) find(args []string) (found area) {
	for _, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		if flag == "--device" {
			found = m.open(value)
		}
		switch {
		case found.disk == nil:
		case flag == "--expect-link" && m.open(value) != found,
			flag == "--expect-size" && value != strconv.FormatInt(found.bytes(), 10),
			flag == "--expect-serial" && value != found.serial:
			return area{}
		}
	}
	return found
}

// nameless tells whether nothing but its kernel name tells a disk from another.
func (m *machine) nameless(d *disk) bool {
	return d.slot == "" && slices.ContainsFunc(m.disks, func(other *disk) bool { return other != d && other.size == d.size })
}
