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

	"golang.org/x/sys/unix"
)

// usage is who uses something, as far as this process can see.
type usage struct {
	holders []string
	// hidden counts the processes whose open files we may not list.
	hidden int
}

func (u usage) String() string {
	const most = 5
	if len(u.holders) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(u.holders[:most], "; "), len(u.holders)-most)
	}
	return strings.Join(u.holders, "; ")
}

// findUsers finds the users that an exclusive open does not: processes with a
// plain descriptor, loop devices stacked on top, and swap files.
func findUsers(matches func(identity) bool) (usage, error) {
	var found usage
	pids, err := processes()
	if err != nil {
		return found, err
	}
	for _, pid := range pids {
		if pid == strconv.Itoa(os.Getpid()) {
			continue
		}
		paths, err := openPaths(pid)
		if errors.Is(err, fs.ErrPermission) {
			found.hidden++
		}
		if slices.ContainsFunc(paths, func(path string) bool { return pathMatches(path, matches) }) {
			name, _ := os.ReadFile("/proc/" + pid + "/comm")
			found.holders = append(found.holders, fmt.Sprintf("open in process %s (%q)", pid, strings.TrimSpace(string(name))))
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop") // The pattern is valid.
	for _, dir := range loops {
		if loop := blockDevice(filepath.Dir(dir)); loopMatches(loop, matches) {
			found.holders = append(found.holders, "backing the loop device "+loop.name())
		}
	}
	swaps, _ := os.ReadFile("/proc/swaps") // Absent from a kernel without swap.
	for line := range strings.Lines(string(swaps)) {
		if path, _, _ := strings.Cut(line, " "); filepath.IsAbs(path) && pathMatches(unescape(path), matches) {
			found.holders = append(found.holders, fmt.Sprintf("active as the swap area %q", unescape(path)))
		}
	}
	return found, nil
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

// openPaths returns the links in /proc to what a process has open.
func openPaths(pid string) ([]string, error) {
	dir := "/proc/" + pid
	entries, err := os.ReadDir(dir + "/fd")
	paths := []string{dir + "/cwd", dir + "/exe"}
	for _, entry := range entries {
		paths = append(paths, dir+"/fd/"+entry.Name())
	}
	return paths, err
}

func pathMatches(path string, matches func(identity) bool) bool {
	// A plain stat would hang on a file whose network server is gone.
	var x unix.Statx_t
	var stat unix.Stat_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &x)
	if errors.Is(err, unix.ENOSYS) { // Before Linux 4.11.
		err = unix.Stat(path, &stat)
	} else {
		stat = unix.Stat_t{Mode: uint32(x.Mode), Ino: x.Ino, Dev: unix.Mkdev(x.Dev_major, x.Dev_minor), Rdev: unix.Mkdev(x.Rdev_major, x.Rdev_minor)}
	}
	return err == nil && matches(identityOf(stat))
}

// loopMatches asks the loop device what backs it. The path in sysfs may mean
// nothing in this mount namespace, but it is all that a user other than root gets.
func loopMatches(loop blockDevice, matches func(identity) bool) bool {
	if node, err := os.Open("/dev/" + loop.name()); err == nil {
		defer func() { _ = node.Close() }()
		if status, err := unix.IoctlLoopGetStatus64(int(node.Fd())); err == nil {
			if status.Rdevice != 0 {
				return matches(identity{device: formatDeviceNumber(status.Rdevice)})
			}
			return matches(identity{formatDeviceNumber(status.Device), status.Inode})
		}
	}
	return pathMatches(loop.text("loop/backing_file"), matches)
}

// exclusiveHolders names what made an exclusive open fail: a mapping on top, or
// a mount in any namespace.
func exclusiveHolders(devices []blockDevice) (holders []string) {
	mounts := allMounts()
	for _, device := range devices {
		for _, holder := range device.entries("holders") {
			holders = append(holders, strings.TrimSpace(fmt.Sprintf("%s is held by %s %s", device.name(), holder.name(), holder.text("dm/name"))))
		}
		number := device.number()
		if i := slices.IndexFunc(mounts, func(m mount) bool { return m.device == number || m.source == "/dev/"+device.name() }); i >= 0 {
			where := ""
			if mounts[i].pid != "self" {
				where = " in the mount namespace of process " + mounts[i].pid
			}
			holders = append(holders, fmt.Sprintf("%s is mounted at %q%s", device.name(), mounts[i].point, where))
		}
	}
	return holders
}
