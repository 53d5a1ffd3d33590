package tree

import (
	"bytes"
	"encoding/binary"

	"rookery/jute"
)

// node is what every znode needs. The rest is in its blob: first the parts that only some znodes have, then its name,
// then its value. It holds no pointer, so the collector does not scan it. Siblings form a doubly linked list.
type node struct {
	czxid, mzxid jute.Zxid
	// created packs the ctime, the value's length plus one, and the name's length. widePart overrides all three.
	created uint64
	// modified packs the mtime, which widePart overrides too, the blob's offset in its slab, and the set of its parts.
	modified           uint64
	version            int32
	crc                uint32
	slab               uint32
	parent, next, prev NodeID
}

// The widths of the packed fields. A time in milliseconds fits until the year 2109.
const (
	timeBits                  = 42
	dataLenBits, nameLenBits  = 14, 8
	offsetBits, partsBits     = 16, 6
	timeShift, partsMask      = 64 - timeBits, 1<<partsBits - 1
	dataLenLimit, nameLenMask = 1<<dataLenBits - 1, 1<<nameLenBits - 1
)

// parts is a set of the optional parts of a blob, which lie in this order.
type parts uint8

const (
	// widePart has the lengths of the name and the value, the ctime and the mtime, if any does not fit in the node.
	widePart parts = 1 << iota
	// familyPart has the first child, the counts of children and of creations, and the pzxid. Without it, the pzxid is the czxid.
	familyPart
	// ownerPart has the ephemeralOwner.
	ownerPart
	// aclPart has the ACL and the aversion. Without it, the ACL is the open one.
	aclPart
	// wholePath takes no room. It says that the name is the whole path, and not only what follows the parent's. A parent
	// has it so that checking a child's path takes one step, and a node with an owner so that its path can be lent out.
	wholePath
)

const (
	wideSize, familySize = 24, 20
	ownerSize, aclSize   = 8, 8
)

// partsSize is the room that each set of parts takes.
var partsSize = func() (sizes [partsMask + 1]uint8) {
	for set := range sizes {
		for i, size := range []uint8{wideSize, familySize, ownerSize, aclSize} {
			sizes[set] += size * uint8(set>>i&1)
		}
	}
	return sizes
}()

// record is all that is stored of a znode, apart from its path, its value and its place among its siblings.
type record struct {
	Meta
	acl        aclID
	firstChild NodeID
}

// parts returns those that r needs beside a name of that length, apart from wholePath.
func (r *record) parts(nameLen int) (needed parts) {
	if uint64(r.Ctime|r.Mtime)>>timeBits != 0 || r.dataLen >= dataLenLimit || nameLen > nameLenMask {
		needed |= widePart
	}
	if r.Children|r.Creations != 0 || r.Pzxid != r.Czxid {
		needed |= familyPart
	}
	if r.Owner != 0 {
		needed |= ownerPart
	}
	if r.acl != openACLID || r.Aversion != 0 {
		needed |= aclPart
	}
	return needed
}

// layout returns the parts and the name with which r is stored at path.
func (r *record) layout(path []byte) (_ parts, name []byte) {
	// The root's path, and one such as "//a", is not a parent's path followed by a slash and a name.
	slash := bytes.LastIndexByte(path, '/')
	name = path[slash+1:]
	if needed := r.parts(len(name)); needed&(familyPart|ownerPart) == 0 && slash != -1 && slash != 1 {
		return needed, name
	}
	return r.parts(len(path)) | wholePath, path
}

func (n *node) parts() parts       { return parts(n.modified & partsMask) }
func (n *node) has(one parts) bool { return parts(n.modified)&one != 0 }
func (n *node) offset() int        { return int(uint16(n.modified >> partsBits)) }
func (n *node) blob() blobRef      { return blobRef{slab: n.slab, offset: uint32(n.offset())} }

// These are right for a node with no widePart.
func (n *node) narrowNameLen() int { return int(n.created & nameLenMask) }
func (n *node) narrowDataLen() int { return int(n.created>>nameLenBits&dataLenLimit) - 1 }
func (n *node) ctime() int64       { return int64(n.created >> timeShift) }
func (n *node) mtime() int64       { return int64(n.modified >> timeShift) }

// setBlob keeps the mtime.
func (n *node) setBlob(ref blobRef, has parts) {
	n.slab, n.modified = ref.slab, n.modified>>timeShift<<timeShift|uint64(ref.offset)<<partsBits|uint64(has)
}

// part returns the blob from the start of a part that the node has.
func (n *node) part(slabs [][]byte, one parts) []byte {
	return slabs[n.slab][n.offset()+int(partsSize[n.parts()&(one-1)]):]
}

// lengths gives -1 for a null value.
func (n *node) lengths(slabs [][]byte) (name, data int) {
	if n.has(widePart) {
		both := binary.LittleEndian.Uint64(slabs[n.slab][n.offset():])
		return int(uint32(both)), int(int64(both) >> 32)
	}
	return n.narrowNameLen(), n.narrowDataLen()
}

// nameStart is an offset in the slab.
func (n *node) nameStart() int { return n.offset() + int(partsSize[n.modified&partsMask]) }

func (n *node) name(slabs [][]byte) []byte {
	length, _ := n.lengths(slabs)
	return slabs[n.slab][n.nameStart():][:length:length]
}

// narrowName is name for a node with no widePart. It is short enough to be inlined.
func (n *node) narrowName(slabs [][]byte) []byte {
	start := n.nameStart()
	return slabs[n.slab][start : start+n.narrowNameLen()]
}

func (n *node) data(slabs [][]byte) []byte {
	nameLen, length := n.lengths(slabs)
	if length < 0 {
		return nil
	}
	start := n.nameStart() + nameLen
	return slabs[n.slab][start : start+length : start+length]
}

func (n *node) dataSize(slabs [][]byte) int {
	_, length := n.lengths(slabs)
	return max(length, 0)
}

// content returns the bytes of the blob that are in use.
func (n *node) content(slabs [][]byte) []byte {
	nameLen, dataLen := n.lengths(slabs)
	return slabs[n.slab][n.offset() : n.nameStart()+nameLen+max(dataLen, 0)]
}

func (n *node) acl(slabs [][]byte) aclID {
	if !n.has(aclPart) {
		return openACLID
	}
	return aclID(binary.LittleEndian.Uint32(n.part(slabs, aclPart)))
}

func (n *node) aversion(slabs [][]byte) int32 {
	if !n.has(aclPart) {
		return 0
	}
	return int32(binary.LittleEndian.Uint32(n.part(slabs, aclPart)[4:]))
}

// children returns the first child and their number.
func (n *node) children(slabs [][]byte) (first NodeID, count int32) {
	if !n.has(familyPart) {
		return 0, 0
	}
	both := binary.LittleEndian.Uint64(n.part(slabs, familyPart))
	return NodeID(both), int32(both >> 32)
}

// setChildren needs a familyPart.
func (n *node) setChildren(slabs [][]byte, first NodeID, count int32) {
	binary.LittleEndian.PutUint64(n.part(slabs, familyPart), uint64(first)|uint64(count)<<32)
}

// unpack overwrites all of r.
func (n *node) unpack(slabs [][]byte, r *record) { r.acl, r.firstChild = n.unpackMeta(slabs, &r.Meta) }

// unpackMeta overwrites all of m, and returns the rest of the record.
func (n *node) unpackMeta(slabs [][]byte, m *Meta) (acl aclID, firstChild NodeID) {
	m.Czxid, m.Mzxid, m.Pzxid = n.czxid, n.mzxid, n.czxid
	m.Ctime, m.Mtime = n.ctime(), n.mtime()
	m.Version, m.crc, m.dataLen = n.version, n.crc, int32(n.narrowDataLen())
	m.Owner, m.Aversion, m.Creations, m.Children, acl = 0, 0, 0, 0, openACLID
	if n.parts() == 0 {
		return acl, 0
	}
	order, b := binary.LittleEndian, slabs[n.slab][n.offset():]
	if n.has(widePart) {
		m.dataLen, m.Ctime, m.Mtime = int32(order.Uint32(b[4:])), int64(order.Uint64(b[8:])), int64(order.Uint64(b[16:]))
		b = b[wideSize:]
	}
	if n.has(familyPart) {
		firstChild, m.Children = NodeID(order.Uint32(b)), int32(order.Uint32(b[4:]))
		m.Creations, m.Pzxid = int32(order.Uint32(b[8:])), jute.Zxid(order.Uint64(b[12:]))
		b = b[familySize:]
	}
	if n.has(ownerPart) {
		m.Owner = Owner(order.Uint64(b))
		b = b[ownerSize:]
	}
	if n.has(aclPart) {
		acl, m.Aversion = aclID(order.Uint32(b)), int32(order.Uint32(b[4:]))
	}
	return acl, firstChild
}

// packDataSet is pack for a setData that leaves the size as it is, on a node that needs no widePart.
func (n *node) packDataSet(r *record) {
	n.mzxid, n.version, n.crc = r.Mzxid, r.Version, r.crc
	n.modified = uint64(r.Mtime)<<timeShift | n.modified&(1<<timeShift-1)
}

// pack is the reverse of unpack. The blob must have the parts that r needs.
func (n *node) pack(slabs [][]byte, r *record, nameLen int) {
	n.packDataSet(r)
	n.czxid = r.Czxid
	n.created = uint64(r.Ctime)<<timeShift | uint64((r.dataLen+1)&dataLenLimit)<<nameLenBits | uint64(nameLen&nameLenMask)
	if n.parts() == 0 {
		return
	}
	// These appends write in place.
	order, b := binary.LittleEndian, slabs[n.slab][n.offset():][:0]
	if n.has(widePart) {
		b = order.AppendUint32(order.AppendUint32(b, uint32(nameLen)), uint32(r.dataLen))
		b = order.AppendUint64(order.AppendUint64(b, uint64(r.Ctime)), uint64(r.Mtime))
	}
	if n.has(familyPart) {
		b = order.AppendUint32(order.AppendUint32(b, uint32(r.firstChild)), uint32(r.Children))
		b = order.AppendUint64(order.AppendUint32(b, uint32(r.Creations)), uint64(r.Pzxid))
	}
	if n.has(ownerPart) {
		b = order.AppendUint64(b, uint64(r.Owner))
	}
	if n.has(aclPart) {
		order.PutUint64(b[len(b):][:aclSize], uint64(r.acl)|uint64(r.Aversion)<<32)
	}
}
