package request

import (
	"rookery/jute"
)

// BeginReply appends a frame's length and the reply header. jute.EndFrame finishes the reply.
func BeginReply(b []byte, xid jute.Xid, zxid jute.Zxid, code jute.Code) (_ []byte, start int) {
	b, start = jute.BeginFrame(b)
	return jute.ReplyHeader{Xid: xid, Zxid: zxid, Code: code}.Append(b), start
}

// AppendReply appends a whole reply that has no body.
func AppendReply(b []byte, xid jute.Xid, zxid jute.Zxid, code jute.Code) []byte {
	return jute.EndFrame(BeginReply(b, xid, zxid, code))
}

// AppendNotification appends a whole watch event.
func AppendNotification(b []byte, zxid jute.Zxid, event jute.EventType, path []byte) []byte {
	const syncConnected int32 = 3
	b, start := BeginReply(b, jute.XidNotification, zxid, jute.OK)
	return jute.EndFrame(jute.AppendBuffer(jute.AppendInt32(jute.AppendInt32(b, event), syncConnected), path), start)
}
