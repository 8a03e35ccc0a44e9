package wipe

import (
	"fmt"
	"os"
	"path"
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
	// options are those of the mount and of its file system.
	options []string
	// anchor is zero if the parent lies outside the process's root.
	anchor anchor
}

// anchor is the directory that a mount covers, named in a way that is the same
// in every namespace. A recursive copy of a tree keeps the anchors of the mounts
// in it. A mount made for a tenant has a new one.
type anchor struct{ device, dir string }

// where names the mount point for a person.
func (m mount) where() string {
	if m.pid == "self" {
		return fmt.Sprintf("%q", m.point)
	}
	return fmt.Sprintf("%q in the mount namespace of %s", m.point, describeProcess(m.pid))
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func readMounts(pid string) (mounts []mount, err error) {
	data, err := os.ReadFile("/proc/" + pid + "/mountinfo")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		head, tail := strings.Split(before, " "), strings.Split(after, " ")
		if len(head) < 6 || len(tail) < 3 {
			return nil, fmt.Errorf("unexpected line in mountinfo: %q", line)
		}
		mounts = append(mounts, mount{
			pid: pid, id: head[0], parent: head[1], device: head[2],
			root: unescape(head[3]), point: unescape(head[4]),
			fsType: tail[0], source: unescape(tail[1]),
			options: strings.Split(unescape(head[5]+","+tail[2]), ","),
		})
	}
	byID := map[string]mount{}
	for _, m := range mounts {
		byID[m.id] = m
	}
	for i, m := range mounts {
		if parent, ok := byID[m.parent]; ok {
			mounts[i].anchor = anchor{parent.device, path.Join(parent.root, strings.TrimPrefix(m.point, parent.point))}
		}
	}
	return mounts, nil
}

// allMounts returns each mount of every namespace in sight, our own first. One
// process does not speak for its namespace: it shows only what is under its root.
func allMounts() (mounts []mount) {
	type view struct {
		namespace, rootMount string
		root                 identity
	}
	type key struct{ id, device string }
	read, index := map[view]bool{}, map[key]int{}
	pids, _ := processes() // findUsers reports this error.
	for _, pid := range append([]string{"self"}, pids...) {
		var v view
		v.namespace, _ = os.Readlink("/proc/" + pid + "/ns/mnt")
		v.root, v.rootMount = identityAt("/proc/" + pid + "/root")
		if v.namespace != "" && read[v] {
			continue
		}
		found, err := readMounts(pid)
		read[v] = err == nil
		for _, m := range found {
			if i, known := index[key{m.id, m.device}]; !known {
				index[key{m.id, m.device}] = len(mounts)
				mounts = append(mounts, m)
			} else if mounts[i].anchor == (anchor{}) {
				mounts[i].anchor = m.anchor
			}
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
