//go:build system && linux

package wipe_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

// format is something to find on a disk. Its name is blkid's.
type format struct {
	name string
	make func(t testing.TB, path string)
	// spares are where it keeps copies of magic, which blkid and wipefs may miss.
	spares []int64
	magic  string
}

func command(name string, args ...string) func(testing.TB, string) {
	return func(t testing.TB, path string) { feed(t, "passphrase", name, append(args, path)...) }
}

const blueStoreMagic = "bluestore block device\n"

var formats = []format{
	{name: "ext4", make: command("mkfs.ext4", "-qF", "-O", "^has_journal")},
	{name: "xfs", make: command("mkfs.xfs", "-qf")},
	{name: "btrfs", make: command("mkfs.btrfs", "-qf"), spares: []int64{64*mib + 64}, magic: "_BHRfS_M"},
	{name: "swap", make: command("mkswap", "-qf")},
	{
		name:   "crypto_LUKS",
		make:   command("cryptsetup", "luksFormat", "-q", "--type=luks2", "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", "--luks2-keyslots-size=1m", "--key-file=-"),
		spares: []int64{16 << 10}, magic: "SKUL",
	},
	{name: "LVM2_member", make: func(t testing.TB, path string) { run(t, "pvcreate", "-qfy", "--devices", path, path) }},
	{name: "ceph_bluestore", make: func(t testing.TB, path string) { // the label's magic, where Ceph 19 puts it
		for _, at := range []int64{0, gib, 10 * gib} {
			writeAt(t, path, at, []byte(blueStoreMagic))
		}
	}, spares: []int64{gib, 10 * gib}, magic: blueStoreMagic},
}

func (f format) put(t testing.TB, path string) {
	t.Helper()
	f.make(t, path)
	wantSignature(t, path, f.name)
	f.wantSpares(t, path, true)
}

func (f format) wantSpares(t testing.TB, path string, want bool) {
	t.Helper()
	for _, at := range f.spares {
		if got := holds(t, path, at, []byte(f.magic)); got != want {
			t.Errorf("%s has a copy of the %s label at byte %d: %t", path, f.name, at, got)
		}
	}
}

func (f format) wantGone(t testing.TB, path string) {
	t.Helper()
	wantClean(t, path)
	f.wantSpares(t, path, false)
}

func TestWholeDisks(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			d := newDisk(t, 11*gib)
			f.put(t, d.path)
			wipe(t, d.path, fmt.Sprint("--expect-size=", 11*gib), "--expect-type=block")
			f.wantGone(t, d.path)
		})
	}
}

func TestPartitionedDisks(t *testing.T) {
	gpt := "label: gpt\n" + strings.Repeat(",11GiB\n", len(formats))
	mbr := "label: dos\n,11GiB\n,11GiB\n,11GiB\n,,E\n" + strings.Repeat(",11GiB\n", len(formats)-3)
	for name, c := range map[string]struct {
		script, sector string
		// unread makes the kernel forget the table before the wipe.
		unread bool
	}{
		"GPT":             {gpt, "512", false},
		"GPT, 4K, unread": {gpt, "4096", true},
		"MBR, unread":     {mbr, "512", true},
		"MBR, 4K, unread": {mbr, "4096", true},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t, 80*gib, "--sector-size", c.sector)
			part := func(i int) string {
				if c.script == mbr && i >= 3 {
					return d.part(i + 2) // the fourth is the extended one
				}
				return d.part(i + 1)
			}
			d.partition(t, c.script)
			for i, f := range formats {
				f.put(t, part(i))
			}
			if c.unread {
				run(t, "partx", "--delete", d.path)
			}
			wipe(t, d.path)
			wantClean(t, d.path)
			if _, err := os.Stat(d.part(1)); err == nil {
				t.Errorf("the kernel still has %s", d.part(1))
			}
			// The next tenant lays out the same table.
			d.partition(t, c.script)
			for i, f := range formats {
				f.wantGone(t, part(i))
			}
		})
	}
}

func TestPartitionLeavesItsTableAndItsMountedNeighbour(t *testing.T) {
	d := newDisk(t, 128*mib)
	d.partition(t, "label: gpt\n,8MiB\n,32MiB\n")
	formats[0].put(t, d.part(1))
	formats[0].put(t, d.part(2))
	mount(t, t.TempDir(), d.part(2))
	wipe(t, d.part(1), "--mode=zero")
	wantClean(t, d.part(1))
	wantSignature(t, d.part(2), "ext4")
	wantSignature(t, d.path, "gpt")
}

func TestWhatEachModeErases(t *testing.T) {
	secret := bytes.Repeat([]byte("secret"), 1000)
	for mode, survives := range map[string]bool{"signatures": true, "discard": false, "Zero": false} {
		d := newDisk(t, 64*mib) // zero allocates the whole backing file
		formats[0].put(t, d.path)
		writeAt(t, d.path, 40*mib, secret)
		wipe(t, d.path, "--mode", mode)
		wantClean(t, d.path)
		if got := holds(t, d.file, 40*mib, secret); got != survives {
			t.Errorf("mode %q: the data survives: %t", mode, got)
		}
	}
}

func TestWithoutYesNothingIsWritten(t *testing.T) {
	d := newDisk(t, 64*mib)
	formats[0].put(t, d.path)
	if out := run(t, binary, "wipe", "--device", d.path, "--mode=zero"); !strings.Contains(out, "would then zero all 64.0 MiB") {
		t.Errorf("it printed:\n%s", out)
	}
	wantSignature(t, d.path, "ext4")
}
