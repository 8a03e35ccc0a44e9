package wipe

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// mount is one line of /proc/PID/mountinfo.
type mount struct {
	pid, id, parent string
	// device is "major:minor".
	device string
	// root is the directory of the file system that appears at point.
	root, point    string
	fsType, source string
	readOnly       bool
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func readMounts(pid string) (mounts []mount, err error) {
	data, err := os.ReadFile("/proc/" + pid + "/mountinfo")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		before, after, _ := strings.Cut(line, " - ")
		head, tail := strings.Split(before, " "), strings.Split(after, " ")
		if len(head) < 6 || len(tail) < 2 {
			return nil, fmt.Errorf("unexpected line in mountinfo: %q", line)
		}
		mounts = append(mounts, mount{
			pid: pid, id: head[0], parent: head[1], device: head[2],
			root: unescape(head[3]), point: unescape(head[4]),
			fsType: tail[0], source: unescape(tail[1]),
			readOnly: slices.Contains(strings.Split(head[5], ","), "ro"),
		})
	}
	return mounts, nil
}

// allMounts returns the mounts of every namespace in sight, our own first.
func allMounts() (mounts []mount) {
	pids, _ := processes() // The caller has listed them once already, and only wants a name.
	seen := map[string]bool{}
	for _, pid := range append([]string{"self"}, pids...) {
		if namespace, err := os.Readlink("/proc/" + pid + "/ns/mnt"); err == nil && !seen[namespace] {
			found, err := readMounts(pid)
			seen[namespace] = err == nil
			mounts = append(mounts, found...)
		}
	}
	return mounts
}

// mountID tells which mount an open file is on. Device numbers cannot: a bind
// mount shares its number, and each btrfs subvolume has another.
func mountID(f *os.File) (string, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", f.Fd()))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if id, ok := strings.CutPrefix(line, "mnt_id:"); ok {
			return strings.TrimSpace(id), nil
		}
	}
	return "", fmt.Errorf("the kernel does not say which mount holds %q", f.Name())
}
