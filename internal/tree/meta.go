package tree

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"rookery/internal/txn"
	"rookery/jute"
)

// Owner is the stored ephemeralOwner: zero, a session, ContainerOwner or a TTL.
type Owner int64

// ContainerOwner marks a container.
const ContainerOwner Owner = math.MinInt64

// MaxTTLMillis is the longest TTL that an Owner can hold.
const MaxTTLMillis = 1<<40 - 1

const ttlMark Owner = -1 << 56

// OwnerOf returns the owner of the node that a create makes.
func OwnerOf(op *txn.Op, session jute.SessionID) Owner {
	switch {
	case op.Type == jute.OpCreateContainer:
		return ContainerOwner
	case op.Type == jute.OpCreateTTL:
		return ttlMark | Owner(op.TTLMillis)
	case op.Ephemeral:
		return Owner(session)
	}
	return 0
}

// TTLMillis returns the TTL in owner, or zero if it holds none.
func (t *Tree) TTLMillis(owner Owner) int64 {
	if t.options.ExtendedTypes && owner&^MaxTTLMillis == ttlMark {
		return int64(owner & MaxTTLMillis)
	}
	return 0
}

// Session returns the session in owner, or zero if the node is not ephemeral.
func (t *Tree) Session(owner Owner) jute.SessionID {
	if owner == ContainerOwner || t.TTLMillis(owner) != 0 {
		return 0
	}
	return jute.SessionID(owner)
}

// Meta is what is known of a node without its bytes.
type Meta struct {
	Czxid, Mzxid, Pzxid jute.Zxid
	Ctime, Mtime        int64
	Owner               Owner
	Version, Aversion   int32
	// Creations is the stored cversion: the children ever created, and so the next sequence suffix.
	Creations int32
	Children  int32

	dataLen int32 // -1 is null.
	// crc covers the path, the data and the stored Stat. Between setContent and hasher.seal it lacks the Stat.
	crc uint32
}

func newMeta(header *txn.Header, owner Owner) Meta {
	return Meta{
		Czxid: header.Zxid, Mzxid: header.Zxid, Pzxid: header.Zxid,
		Ctime: header.Time, Mtime: header.Time, Owner: owner,
	}
}

// DataSize returns the length of the value.
func (m *Meta) DataSize() int { return int(max(m.dataLen, 0)) }

func (m *Meta) setContent(crc uint32, data []byte) {
	m.crc, m.dataLen = crc, int32(len(data))
	if data == nil {
		m.dataLen = -1
	}
}

func (m *Meta) dataSet(header *txn.Header, version int32) {
	m.Version, m.Mzxid, m.Mtime = version, header.Zxid, header.Time
}

// childCreated never moves the count back, since a fuzzy snapshot may be ahead
// of the txn. Java compares the same way, so its count also sticks at the largest int.
func (m *Meta) childCreated(zxid jute.Zxid, creations int32) {
	if creations == -1 { // Logs from before the count was recorded.
		creations = m.Creations + 1
	}
	if creations > m.Creations {
		m.Creations, m.Pzxid = creations, zxid
	}
}

func (m *Meta) childDeleted(zxid jute.Zxid) { m.Pzxid = max(m.Pzxid, zxid) }

// share returns what the node at path adds to the tree digest.
func (m *Meta) share(path []byte) txn.Digest {
	if hasPrefix(path, systemPath+"/") {
		return 0
	}
	return txn.Digest(m.crc)
}

// hasher keeps a node's CRC in step with its Stat. It holds the scratch
// space, which would otherwise escape to the heap.
type hasher struct {
	block [64]byte
}

// seal follows setContent, once the Stat is final.
func (h *hasher) seal(m *Meta) { m.crc = h.extend(m.crc, m) }

// restat changes the Stat alone. A CRC is linear, so the old Stat can be XORed out without rereading the data.
func (h *hasher) restat(m *Meta, change func(*Meta)) {
	m.crc ^= h.extend(0, m)
	change(m)
	m.crc ^= h.extend(0, m)
}

// extend continues a CRC-32 over the stored Stat.
//
// The Stat is 60 bytes, and hash/crc32 uses the CPU's fast path from 64. A CRC
// whose state is zero ignores leading zeros, and starting from another state
// equals XORing that state into the first four bytes, so the block is padded in front.
func (h *hasher) extend(crc uint32, m *Meta) uint32 {
	p := &h.block
	binary.BigEndian.PutUint64(p[4:], uint64(m.Czxid))
	binary.BigEndian.PutUint64(p[12:], uint64(m.Mzxid))
	binary.BigEndian.PutUint64(p[20:], uint64(m.Pzxid))
	binary.BigEndian.PutUint64(p[28:], uint64(m.Ctime))
	binary.BigEndian.PutUint64(p[36:], uint64(m.Mtime))
	binary.BigEndian.PutUint32(p[44:], uint32(m.Version))
	binary.BigEndian.PutUint32(p[48:], uint32(m.Creations))
	binary.BigEndian.PutUint32(p[52:], uint32(m.Aversion))
	binary.BigEndian.PutUint64(p[56:], uint64(m.Owner))
	binary.LittleEndian.PutUint32(p[4:], binary.LittleEndian.Uint32(p[4:])^^crc)
	return crc32.Update(math.MaxUint32, crc32.IEEETable, p[:])
}
