package tree

import (
	"math"

	"rookery/internal/model/txn"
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

// Meta is a node's Stat as it is stored, without its path or value.
type Meta struct {
	Czxid, Mzxid, Pzxid jute.Zxid
	Ctime, Mtime        int64
	Owner               Owner
	Version, Aversion   int32
	// Creations is the stored cversion: the children ever created, and so the next sequence suffix.
	Creations int32
	Children  int32

	dataLen int32 // -1 is null.
	// crc covers the path, the data and the stored Stat.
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

func (m *Meta) setDataSize(data []byte) {
	m.dataLen = int32(len(data))
	if data == nil {
		m.dataLen = -1
	}
}

func (m *Meta) dataSet(header *txn.Header, version int32) {
	m.Version, m.Mzxid, m.Mtime = version, header.Zxid, header.Time
}

func (m *Meta) childDeleted(zxid jute.Zxid) { m.Pzxid = max(m.Pzxid, zxid) }

// digestPart returns what the node at path adds to the tree digest. As in Java, the nodes below /zookeeper add nothing.
func (m *Meta) digestPart(path []byte) txn.Digest {
	if hasPrefix(path, systemPath+"/") {
		return 0
	}
	return txn.Digest(m.crc)
}
