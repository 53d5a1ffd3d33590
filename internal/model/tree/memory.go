package tree

import (
	"encoding/binary"
	"unsafe"
)

// MaxNodes is the most znodes that a leader should allow, since a NodeID has 31 bits. No other index can overflow
// sooner: a tree has no more distinct ACLs than nodes, and its 2^32 slabs hold at least 128 TiB.
const MaxNodes = 2_000_000_000

const (
	nodeBytes = int64(unsafe.Sizeof(node{}))
	pageBytes = nodesPerPage * nodeBytes
	// indexBytes is a node's part of the index when that has just doubled, and of the tables of pages.
	indexBytes = 24
	// listedBytes is an entry in one of the tree's maps.
	listedBytes = 32
)

// Memory is what a tree takes, in bytes, apart from its sessions and from what only its Views still hold.
type Memory struct {
	// Needed depends on the znodes alone, so it is the same on every replica and after a restart.
	Needed int64
	// Idle is the free space in slabs and pages.
	Idle int64
}

// Memory returns the present figures.
func (t *Tree) Memory() Memory {
	return Memory{
		Needed: t.needed(),
		Idle:   t.blobs.idle() + int64(t.nodes.pagesInUse)*pageBytes - int64(t.nodes.live)*nodeBytes,
	}
}

func (t *Tree) needed() int64 { return t.footprint + t.acls.footprint }

func nodeFootprint(path []byte, dataSize int, owner Owner) int64 {
	size := nodeBytes + indexBytes + blobFootprint(len(path)+dataSize)
	if owner != 0 {
		size += listedBytes
	}
	if hasPrefix(path, quotaPath) { // The list of quotas may hold the path again.
		size += listedBytes + int64(len(path))
	}
	return size
}

// resizeFootprint is the growth of a node whose value changes size.
func resizeFootprint(pathLen, before, after int) int64 {
	if before == after {
		return 0
	}
	return blobFootprint(pathLen+after) - blobFootprint(pathLen+before)
}

// aclFootprint covers a stored ACL: encoded, decoded, and as a key.
func aclFootprint(encoded []byte) int64 {
	const fixed, perEntry = 256, 64
	entries := max(0, int32(binary.BigEndian.Uint32(encoded)))
	return fixed + perEntry*int64(entries) + 3*int64(len(encoded))
}
