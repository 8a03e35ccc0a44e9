package wipe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// usage is who uses something, as far as this process can see.
type usage struct {
	// holders each end in their remedy.
	holders []string
	// hidden counts the processes whose open files we may not list.
	hidden int
}

func (u *usage) add(format string, args ...any) {
	if holder := fmt.Sprintf(format, args...); !slices.Contains(u.holders, holder) {
		u.holders = append(u.holders, holder)
	}
}

func (u *usage) String() string {
	const most = 5
	if len(u.holders) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(u.holders[:most], "; "), len(u.holders)-most)
	}
	return strings.Join(u.holders, "; ")
}

// watchList is what nobody else may use.
type watchList struct {
	// names are devices and files. A device stands for the files on it too.
	names []identity
	// mounts stand for the files on them. Only they tell the files in a btrfs subvolume.
	mounts []string
}

func (w watchList) has(id identity) bool {
	return slices.Contains(w.names, id) || slices.Contains(w.names, identity{device: id.device})
}

func (w watchList) hasPath(path string) bool {
	id, mountID := identityAt(path)
	return w.has(id) || slices.Contains(w.mounts, mountID)
}

// findUsers adds the users that an exclusive open does not find: processes with
// a plain descriptor or a mapping, and swap files.
func (u *usage) findUsers(watched watchList) error {
	pids, err := processes()
	if err != nil {
		return err
	}
	mapped := map[string]bool{}
	for _, pid := range pids {
		if pid == strconv.Itoa(os.Getpid()) {
			continue
		}
		paths, err := openPaths(pid)
		if errors.Is(err, fs.ErrPermission) {
			u.hidden++
		}
		if slices.ContainsFunc(paths, watched.hasPath) || mapsAny(pid, watched, mapped) {
			u.add("open in %s: stop it", describeProcess(pid))
		}
	}
	swaps, _ := os.ReadFile("/proc/swaps") // Absent from a kernel without swap.
	for line := range strings.Lines(string(swaps)) {
		if path, _, _ := strings.Cut(line, " "); filepath.IsAbs(path) && watched.hasPath(unescape(path)) {
			u.add("active as the swap area %q: run swapoff", unescape(path))
		}
	}
	return nil
}

func processes() (pids []string, err error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, entry.Name())
		}
	}
	return pids, nil
}

func describeProcess(pid string) string {
	name, _ := os.ReadFile("/proc/" + pid + "/comm")
	return fmt.Sprintf("process %s (%q)", pid, strings.TrimSpace(string(name)))
}

// openPaths returns the links in /proc to what a process has open.
func openPaths(pid string) ([]string, error) {
	dir := "/proc/" + pid
	entries, err := os.ReadDir(dir + "/fd")
	paths := []string{dir + "/cwd", dir + "/root", dir + "/exe"}
	for _, entry := range entries {
		paths = append(paths, dir+"/fd/"+entry.Name())
	}
	return paths, err
}

// mapsAny reports whether a process has something watched in its memory, which
// needs no descriptor. Processes share most files, so answers are kept in known.
func mapsAny(pid string, watched watchList, known map[string]bool) bool {
	maps, _ := os.ReadFile("/proc/" + pid + "/maps") // The process may have ended.
	for line := range strings.Lines(string(maps)) {
		fields := strings.SplitN(line, " ", 4) // addresses, rights, offset, and the file's device, inode and path
		if len(fields) < 4 || strings.HasPrefix(fields[3], "00:00 ") {
			continue
		}
		file := fields[3]
		if _, asked := known[file]; !asked {
			start, end, _ := strings.Cut(fields[0], "-")
			name := strings.TrimLeft(start, "0") + "-" + strings.TrimLeft(end, "0")
			known[file] = watched.hasPath("/proc/" + pid + "/map_files/" + name)
		}
		if known[file] {
			return true
		}
	}
	return false
}

// findHolders adds what the kernel has put on a device: a mapping, or a mount in any namespace.
func (u *usage) findHolders(device blockDevice, mounts []mount) {
	name, number := device.name(), device.number()
	for _, holder := range device.entries("holders") {
		u.add("%s is held by %s: close that", name, strings.TrimSpace(holder.name()+" "+holder.text("dm/name")))
	}
	if i := slices.IndexFunc(mounts, func(m mount) bool { return m.device == number || m.source == "/dev/"+name }); i >= 0 {
		u.add("%s is mounted at %s: unmount it", name, mounts[i].where())
	} else if len(device.btrfsMembers()) > 0 {
		u.add("%s is a member of a mounted btrfs file system: unmount that, or run btrfs device remove", name)
	}
}
