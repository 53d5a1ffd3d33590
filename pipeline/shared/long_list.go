package shared

import (
	"math"
	"slices"

	"rookery/internal/model/tree"
	"rookery/jute"
)

// A list of longList children or more is worth keeping, up to longestKept bytes.
const longList, longestKept = 1024, 4 << 20

// LongList keeps the last long list of children that was asked for twice running. When a large parent changes, all its
// watchers ask for the same list, and copying it is many times quicker than a walk, which no other request can interrupt.
// It must be emptied whenever the tree is replaced.
type LongList struct {
	// Every change to a list moves its parent's pzxid, and czxid tells a znode from an earlier one with its id.
	parent       tree.NodeID
	czxid, pzxid jute.Zxid
	// encoded is empty until the second request.
	encoded []byte
}

// appendChildren needs no LongList: l may be nil.
func (l *LongList) appendChildren(out []byte, t *tree.Tree, parent tree.NodeID) []byte {
	const shortName = 16
	count := t.NumChildren(parent)
	if count < longList {
		return t.AppendChildren(out, parent)
	}
	var stat jute.Stat
	t.Stat(parent, &stat)
	isRepeated := l != nil && l.parent == parent && l.czxid == stat.Czxid && l.pzxid == stat.Pzxid
	if isRepeated && len(l.encoded) > 0 {
		return append(out, l.encoded...)
	}
	if cap(out)-len(out) < count*shortName { // Growing a buffer step by step leaves several times its size as garbage.
		out = slices.Grow(out, t.ChildrenSize(parent, math.MaxInt))
	}
	start := len(out)
	out = t.AppendChildren(out, parent)
	switch {
	case l == nil:
	case !isRepeated:
		*l = LongList{parent: parent, czxid: stat.Czxid, pzxid: stat.Pzxid, encoded: l.encoded[:0]}
	case len(out)-start <= longestKept:
		l.encoded = append(l.encoded, out[start:]...)
	}
	return out
}
