package tree

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// digestStatSize is the part of a Stat that the digest covers.
const digestStatSize = 60

// hasher keeps a node's CRC in step with its content and its Stat.
//
// hash/crc32 is fast for whole steps of 16 bytes, from 64 up, and each call has
// a fixed cost. So the hasher gathers a small node in its scratch space, and pads it in front.
type hasher struct {
	scratch [512]byte
}

// recompute computes a node's CRC from scratch. Call it after a change of value, once the Stat is final.
func (h *hasher) recompute(m *Meta, path, data []byte) {
	start := len(h.scratch) - digestStatSize - len(data) - len(path)
	if start < 0 {
		m.crc = h.extend(crc32.Update(crc32.ChecksumIEEE(path), crc32.IEEETable, data), m)
		return
	}
	clear(h.scratch[start&^15:][:16])
	copy(h.scratch[start:], path)
	copy(h.scratch[start+len(path):], data)
	m.crc = h.finish(0, start, m)
}

// seal gives a new node's Meta what follows from its path and value.
func (h *hasher) seal(m *Meta, path, data []byte) {
	m.setDataSize(data)
	h.recompute(m, path, data)
}

// restat changes the Stat alone. A CRC is linear, so the change of Stat can be XORed in without rereading the data.
func (h *hasher) restat(m *Meta, change func(*Meta)) {
	diff := *m
	change(m)
	diff.Czxid, diff.Mzxid, diff.Pzxid = diff.Czxid^m.Czxid, diff.Mzxid^m.Mzxid, diff.Pzxid^m.Pzxid
	diff.Ctime, diff.Mtime, diff.Owner = diff.Ctime^m.Ctime, diff.Mtime^m.Mtime, diff.Owner^m.Owner
	diff.Version, diff.Creations, diff.Aversion = diff.Version^m.Version, diff.Creations^m.Creations, diff.Aversion^m.Aversion
	m.crc ^= h.extend(0, &diff) ^ crcOfZeroStat
}

var crcOfZeroStat = crc32.ChecksumIEEE(make([]byte, digestStatSize))

// extend continues a CRC-32 over the Stat.
func (h *hasher) extend(crc uint32, m *Meta) uint32 {
	const start = len(h.scratch) - digestStatSize
	clear(h.scratch[start&^15 : start])
	return h.finish(crc, start, m)
}

// finish continues a CRC-32 over the scratch space from start, whose end it fills with the Stat. The padding must be zero.
//
// A CRC whose state is zero ignores leading zeros, and starting from another
// state equals XORing that state into the first four bytes.
func (h *hasher) finish(crc uint32, start int, m *Meta) uint32 {
	stat := h.scratch[len(h.scratch)-digestStatSize:]
	binary.BigEndian.PutUint64(stat[0:], uint64(m.Czxid))
	binary.BigEndian.PutUint64(stat[8:], uint64(m.Mzxid))
	binary.BigEndian.PutUint64(stat[16:], uint64(m.Pzxid))
	binary.BigEndian.PutUint64(stat[24:], uint64(m.Ctime))
	binary.BigEndian.PutUint64(stat[32:], uint64(m.Mtime))
	binary.BigEndian.PutUint32(stat[40:], uint32(m.Version))
	binary.BigEndian.PutUint32(stat[44:], uint32(m.Creations))
	binary.BigEndian.PutUint32(stat[48:], uint32(m.Aversion))
	binary.BigEndian.PutUint64(stat[52:], uint64(m.Owner))
	first := h.scratch[start:]
	binary.LittleEndian.PutUint32(first, binary.LittleEndian.Uint32(first)^^crc)
	return crc32.Update(math.MaxUint32, crc32.IEEETable, h.scratch[start&^15:])
}
