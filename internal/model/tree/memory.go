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
	// indexBytes is a node's part of the index when that has just grown, with the table that it has outgrown.
	indexBytes = 24
	// partsAllowance covers the parts that any znode may come to have. widePart is small beside what it is needed for.
	partsAllowance = familySize + ownerSize + aclSize + 4
	// listedBytes is an entry in one of the tree's maps.
	listedBytes = 32
)

// Memory is what a tree takes, in bytes, apart from its sessions and from what its Views have queued.
type Memory struct {
	// Needed is what the znodes would take if each had children, an ACL and its whole path. So it covers their snapshot
	// too, and no write but a larger value makes a znode need more. It depends on the znodes alone, so it is the
	// same on every replica and after a restart.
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
	size := nodeBytes + indexBytes + blobFootprint(partsAllowance+len(path)+dataSize)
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
	return blobFootprint(partsAllowance+pathLen+after) - blobFootprint(partsAllowance+pathLen+before)
}

// aclFootprint covers a stored ACL: encoded, decoded, and as a key.
func aclFootprint(encoded []byte) int64 {
	const fixed, perEntry = 256, 64
	entries := max(0, int32(binary.BigEndian.Uint32(encoded)))
	return fixed + perEntry*int64(entries) + 3*int64(len(encoded))
}
