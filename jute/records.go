package jute

import (
	"encoding/binary"
	"slices"
)

// ConnectRequest is the first frame that a client sends.
type ConnectRequest struct {
	LastZxidSeen  Zxid
	TimeoutMillis int32
	Session       SessionID
	Password      []byte
	// HasReadOnly says whether the ReadOnly byte is present; old clients omit it.
	HasReadOnly, ReadOnly bool
}

// Decode reads r from d.
func (r *ConnectRequest) Decode(d *Decoder) {
	d.Int32() // The protocol version, which has always been 0.
	r.LastZxidSeen, r.TimeoutMillis = Zxid(d.Int64()), d.Int32()
	r.Session, r.Password = SessionID(d.Int64()), d.Buffer()
	r.HasReadOnly = len(d.rest) > 0
	r.ReadOnly = r.HasReadOnly && d.Bool()
}

// Append appends r.
func (r *ConnectRequest) Append(b []byte) []byte {
	b = AppendInt32(AppendInt64(AppendInt32(b, int32(0)), r.LastZxidSeen), r.TimeoutMillis)
	return appendReadOnly(AppendBuffer(AppendInt64(b, r.Session), r.Password), r.HasReadOnly, r.ReadOnly)
}

// ConnectReply answers a ConnectRequest. A zero timeout means that the session has expired.
type ConnectReply struct {
	TimeoutMillis int32
	Session       SessionID
	Password      []byte
	// HasReadOnly must equal the request's.
	HasReadOnly, ReadOnly bool
}

// Decode reads r from d.
func (r *ConnectReply) Decode(d *Decoder) {
	d.Int32()
	r.TimeoutMillis, r.Session, r.Password = d.Int32(), SessionID(d.Int64()), d.Buffer()
	r.HasReadOnly = len(d.rest) > 0
	r.ReadOnly = r.HasReadOnly && d.Bool()
}

// Append appends r.
func (r *ConnectReply) Append(b []byte) []byte {
	b = AppendInt64(AppendInt32(AppendInt32(b, int32(0)), r.TimeoutMillis), r.Session)
	return appendReadOnly(AppendBuffer(b, r.Password), r.HasReadOnly, r.ReadOnly)
}

func appendReadOnly(b []byte, present, readOnly bool) []byte {
	if present {
		return AppendBool(b, readOnly)
	}
	return b
}

// RequestHeader starts every later frame from a client.
type RequestHeader struct {
	Xid Xid
	Op  Op
}

// Decode reads h from d.
func (h *RequestHeader) Decode(d *Decoder) { h.Xid, h.Op = Xid(d.Int32()), Op(d.Int32()) }

// Append appends h.
func (h RequestHeader) Append(b []byte) []byte { return AppendInt32(AppendInt32(b, h.Xid), h.Op) }

// ReplyHeader starts every later frame from a server. A body follows only if Code is OK.
type ReplyHeader struct {
	Xid  Xid
	Zxid Zxid
	Code Code
}

// Decode reads h from d.
func (h *ReplyHeader) Decode(d *Decoder) {
	h.Xid, h.Zxid, h.Code = Xid(d.Int32()), Zxid(d.Int64()), Code(d.Int32())
}

// Append appends h.
func (h ReplyHeader) Append(b []byte) []byte {
	return AppendInt32(AppendInt64(AppendInt32(b, h.Xid), h.Zxid), h.Code)
}

// MultiHeader starts each entry of a multi, in both directions.
type MultiHeader struct {
	Op   Op
	Done bool
	Code Code
}

// Decode reads h from d.
func (h *MultiHeader) Decode(d *Decoder) {
	h.Op, h.Done, h.Code = Op(d.Int32()), d.Bool(), Code(d.Int32())
}

// Append appends h.
func (h MultiHeader) Append(b []byte) []byte {
	return AppendInt32(AppendBool(AppendInt32(b, h.Op), h.Done), h.Code)
}

// AppendMultiEnd appends the header that closes a multi.
func AppendMultiEnd(b []byte) []byte { return MultiHeader{Op: OpError, Done: true, Code: -1}.Append(b) }

// Stat is a znode's metadata as clients see it. Times are milliseconds since 1970.
type Stat struct {
	Czxid, Mzxid                Zxid
	Ctime, Mtime                int64
	Version, Cversion, Aversion int32
	EphemeralOwner              SessionID
	DataLength, NumChildren     int32
	Pzxid                       Zxid
}

const statSize = 68

// Decode reads s from d.
func (s *Stat) Decode(d *Decoder) {
	s.Czxid, s.Mzxid, s.Ctime, s.Mtime = Zxid(d.Int64()), Zxid(d.Int64()), d.Int64(), d.Int64()
	s.Version, s.Cversion, s.Aversion = d.Int32(), d.Int32(), d.Int32()
	s.EphemeralOwner = SessionID(d.Int64())
	s.DataLength, s.NumChildren, s.Pzxid = d.Int32(), d.Int32(), Zxid(d.Int64())
}

// Append appends s.
func (s *Stat) Append(b []byte) []byte {
	b = slices.Grow(b, statSize)[:len(b)+statSize]
	p := (*[statSize]byte)(b[len(b)-statSize:])
	binary.BigEndian.PutUint64(p[0:], uint64(s.Czxid))
	binary.BigEndian.PutUint64(p[8:], uint64(s.Mzxid))
	binary.BigEndian.PutUint64(p[16:], uint64(s.Ctime))
	binary.BigEndian.PutUint64(p[24:], uint64(s.Mtime))
	binary.BigEndian.PutUint32(p[32:], uint32(s.Version))
	binary.BigEndian.PutUint32(p[36:], uint32(s.Cversion))
	binary.BigEndian.PutUint32(p[40:], uint32(s.Aversion))
	binary.BigEndian.PutUint64(p[44:], uint64(s.EphemeralOwner))
	binary.BigEndian.PutUint32(p[52:], uint32(s.DataLength))
	binary.BigEndian.PutUint32(p[56:], uint32(s.NumChildren))
	binary.BigEndian.PutUint64(p[60:], uint64(s.Pzxid))
	return b
}

// ACL grants permissions to one identity.
type ACL struct {
	Perms      Perms
	Scheme, ID string
}

// AppendACLs appends a vector of ACL entries.
func AppendACLs(b []byte, list []ACL) []byte {
	b = AppendInt32(b, int32(len(list)))
	for _, entry := range list {
		b = AppendString(AppendString(AppendInt32(b, entry.Perms), entry.Scheme), entry.ID)
	}
	return b
}

// ACLs reads a vector of ACL entries into new memory.
func (d *Decoder) ACLs() []ACL {
	var list []ACL
	for n := d.Count(); n > 0 && !d.failed; n-- {
		list = append(list, ACL{Perms: Perms(d.Int32()), Scheme: string(d.Buffer()), ID: string(d.Buffer())})
	}
	return list
}

// RawACLs skips a vector of ACL entries and returns its bytes, count included.
func (d *Decoder) RawACLs() []byte {
	start := d.rest
	for n := d.Count(); n > 0 && !d.failed; n-- {
		d.Int32()
		d.Buffer()
		d.Buffer()
	}
	if d.failed {
		return nil
	}
	return start[:len(start)-len(d.rest)]
}
