package wire

import (
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

// Forwarded is a REQUEST or a REVALIDATE on its way to the leader.
type Forwarded struct {
	// Packet is the whole packet, as on the wire.
	Packet  []byte
	Stream  replication.Stream
	Session jute.SessionID
	// Resumes is true for a REVALIDATE, which has no RequestHeader.
	Resumes bool
	jute.RequestHeader
}

// NextForwarded splits the first packet off a run of whole packets. It checks the fields that the learner wrote, but
// not the body of the client's request.
func NextForwarded(packets []byte) (f Forwarded, rest []byte, wellFormed bool) {
	p, size, err := split(packets, len(packets))
	if err != nil || size > len(packets) {
		return f, nil, false
	}
	d := jute.NewDecoder(p.data)
	f = Forwarded{Packet: packets[:size], Stream: replication.StreamIn(p.zxid), Session: jute.SessionID(d.Int64()), Resumes: p.kind == Revalidate}
	if !f.Resumes {
		f.Decode(&d)
	}
	if f.Resumes || f.Op == jute.OpCreateSession || f.Op == replication.OpResume {
		d.Int32() // The timeout.
	}
	return f, packets[size:], d.Err() == nil
}

// Barrier returns a sync with which a learner opens a stream. The leader takes nothing more from the learner's earlier
// streams, and answers once all that it has taken from them is committed.
func Barrier(stream replication.Stream) []byte {
	data := jute.RequestHeader{Op: jute.OpSync}.Append(jute.AppendInt64(nil, jute.SessionID(0)))
	return AppendPacket(nil, Request, stream.Field(), jute.AppendString(data, "/"))
}

// AppendRefusal appends the request that an observer master forwards in place of a write whose session has moved. The
// server that sent the write waits for a txn in answer, and only the leader can make one. So the replacement is a
// delete of the empty path, which every leader refuses with an error txn. It carries SessionMovedIdentities, from which
// a Rookery leader knows to make that error SessionMoved.
func (f *Forwarded) AppendRefusal(b []byte) []byte {
	data := jute.RequestHeader{Xid: f.Xid, Op: jute.OpDelete}.Append(jute.AppendInt64(nil, f.Session))
	data = jute.AppendInt32(jute.AppendString(data, ""), int32(jute.AnyVersion))
	b = jute.AppendBuffer(jute.AppendInt64(jute.AppendInt32(b, Request), jute.Zxid(-1)), data)
	return append(b, replication.SessionMovedIdentities...)
}

// EndedSession reports whether a txn closes a session, and which.
func EndedSession(payload []byte) (_ jute.SessionID, ends bool) {
	if len(payload) < txn.HeaderSize || jute.Op(int32At(payload, txn.HeaderSize-4)) != jute.OpCloseSession {
		return 0, false
	}
	d := jute.NewDecoder(payload)
	return jute.SessionID(d.Int64()), true
}
