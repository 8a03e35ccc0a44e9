package wipe

import (
	"slices"
	"strings"
)

// hostAnchors returns where the host has mounted the file system that we see as own.
func hostAnchors(own mount, mounts []mount) (anchors []anchor) {
	whole := func(m mount) bool { return m.device == own.device && m.root == "/" }
	if host, _ := readMounts("1"); slices.ContainsFunc(host, whole) {
		mounts = host
	}
	for _, m := range mounts {
		if whole(m) && m.point == own.point {
			anchors = append(anchors, m.anchor)
		}
	}
	if i := slices.IndexFunc(mounts, whole); i >= 0 && len(anchors) == 0 {
		// We were given it under another path. The host's own mount is its first.
		anchors = append(anchors, mounts[i].anchor)
	}
	return anchors
}

// findTenants adds each mount of own's file system that is not ours, the host's, or a copy of the host's.
func (u *usage) findTenants(own mount, mounts []mount) {
	harmless := append(hostAnchors(own, mounts), own.anchor)
	for _, m := range mounts {
		switch {
		case m.fsType == "overlay" && hasLayerIn(m, own.point):
			u.add("it holds a layer of the overlay at %s: unmount that", m.where())
		case m.device != own.device, m.id == own.id:
		case m.root != "/":
			u.add("its directory %q is mounted at %s: unmount that, or stop its container", m.root, m.where())
		case m.anchor == (anchor{}), !slices.Contains(harmless, m.anchor):
			u.add("it is also mounted at %s: unmount that, or stop its container", m.where())
		}
	}
}

func hasLayerIn(overlay mount, dir string) bool {
	for _, option := range overlay.options {
		_, layers, _ := strings.Cut(option, "=")
		for layer := range strings.SplitSeq(layers, ":") {
			if strings.HasPrefix(layer+"/", dir+"/") {
				return true
			}
		}
	}
	return false
}
