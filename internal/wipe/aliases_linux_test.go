package wipe

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// Only the kernel's own parsers make partitions that overlap, so this lays out sysfs by hand.
func TestOverlappingPartitionsAreAliases(t *testing.T) {
	dir := t.TempDir() + "/sda"
	write(t, dir+"/dev", "8:0")
	write(t, dir+"/size", "1000")
	for i, start := range []int{100, 150, 200} {
		for attribute, value := range map[string]int{"partition": i + 1, "start": start, "size": 100} {
			write(t, fmt.Sprintf("%s/sda%d/%s", dir, i+1, attribute), fmt.Sprint(value))
		}
	}
	top := &topology{disks: []blockDevice{blockDevice(dir)}}
	first, second := blockDevice(dir+"/sda1"), blockDevice(dir+"/sda2")
	got := top.aliases(&target{block: first, stat: unix.Stat_t{Mode: unix.S_IFBLK}})
	if want := []blockDevice{first, second}; !slices.Equal(got.exclusive, want) {
		t.Errorf("it would open %v, want %v", got.exclusive, want)
	}
}
