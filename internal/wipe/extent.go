package wipe

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	kib int64 = 1 << (10 * (iota + 1))
	mib
	gib
)

// extent is the bytes from start up to, but not including, end.
type extent struct{ start, end int64 }

func (e extent) size() int64 { return e.end - e.start }

// within returns the part of e inside bounds. Its size is 0 if there is none.
func (e extent) within(bounds extent) extent {
	start := min(max(e.start, bounds.start), bounds.end)
	return extent{start, max(start, min(e.end, bounds.end))}
}

func (e extent) overlaps(other extent) bool { return e.within(other).size() > 0 }

// merge returns the same bytes as sorted extents that neither touch nor are empty.
func merge(extents []extent) []extent {
	var merged []extent
	for _, e := range slices.SortedFunc(slices.Values(extents), func(a, b extent) int { return cmp.Compare(a.start, b.start) }) {
		switch last := len(merged) - 1; {
		case e.size() <= 0:
		case last >= 0 && e.start <= merged[last].end:
			merged[last].end = max(merged[last].end, e.end)
		default:
			merged = append(merged, e)
		}
	}
	return merged
}

// subtract returns the bytes of extents that lie in none of the holes.
func subtract(extents, holes []extent) []extent {
	var rest []extent
	holes = merge(holes)
	for _, e := range merge(extents) {
		for _, hole := range holes {
			hole = hole.within(e)
			if hole.size() > 0 {
				rest = append(rest, extent{e.start, hole.start})
				e.start = hole.end
			}
		}
		rest = append(rest, e)
	}
	return merge(rest)
}

// split cuts extents into pieces of at most limit bytes.
func split(extents []extent, limit int64) func(yield func(extent) bool) {
	return func(yield func(extent) bool) {
		for _, e := range extents {
			for at := e.start; at < e.end; at += limit {
				if !yield(extent{at, min(at+limit, e.end)}) {
					return
				}
			}
		}
	}
}

func total(extents []extent) (bytes int64) {
	for _, e := range extents {
		bytes += e.size()
	}
	return bytes
}

func formatBytes(n int64) string {
	if n < kib {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
