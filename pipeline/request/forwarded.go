package request

import (
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// The two quorum packets that carry clients' requests to the leader.
const (
	packetRequest    int32 = 1
	packetRevalidate int32 = 6
)

// Forwarded is a REQUEST packet, or a REVALIDATE as a request of type OpResume. In a marked stream a resume is
// a REQUEST too. Its slices point into the packet.
type Forwarded struct {
	Stream  replication.Stream
	Session jute.SessionID
	Request
	// Who is the client's identities, as AppendIdentities writes them.
	Who []byte
}

// Decode reports whether the packet is well formed. The client's own bytes are judged later.
func (f *Forwarded) Decode(d *jute.Decoder) bool {
	kind := d.Int32()
	f.Stream = replication.StreamIn(jute.Zxid(d.Int64()))
	data := jute.NewDecoder(d.Buffer())
	start := d.Rest()
	for n := d.Count(); n > 0; n-- {
		_, _ = d.Buffer(), d.Buffer()
	}
	f.Who = start[:len(start)-len(d.Rest())]
	f.Session, f.Op = jute.SessionID(data.Int64()), OpResume
	if kind == packetRequest {
		f.RequestHeader.Decode(&data)
	} else {
		f.Stream, f.Xid = replication.Unmarked, txn.UnknownResumer
	}
	f.Body = data.Rest()
	if f.Op == OpResume || f.Op == jute.OpCreateSession {
		data.Int32() // The timeout must be there.
	}
	return d.Err() == nil && data.Err() == nil && (kind == packetRevalidate) == f.IsRevalidate()
}

// IsRevalidate reports whether the packet is a REVALIDATE, which the leader answers with one.
func (f *Forwarded) IsRevalidate() bool { return f.Op == OpResume && !f.Stream.IsMarked() }

// Append appends the packet.
func (f *Forwarded) Append(b []byte) []byte {
	kind := packetRequest
	if f.IsRevalidate() {
		kind = packetRevalidate
	}
	b, start := jute.BeginFrame(jute.AppendInt64(jute.AppendInt32(b, kind), f.Stream.Field()))
	b = jute.AppendInt64(b, f.Session)
	if kind == packetRequest {
		b = f.RequestHeader.Append(b)
	}
	return append(jute.EndFrame(append(b, f.Body...), start), f.Who...)
}

// AppendIdentities appends who as a packet carries it.
func AppendIdentities(b []byte, who []auth.Identity) []byte {
	b = jute.AppendInt32(b, int32(len(who)))
	for _, id := range who {
		b = jute.AppendString(jute.AppendString(b, id.Scheme), id.ID)
	}
	return b
}

// DecodeIdentities copies the identities out of a packet that Decode has passed.
func DecodeIdentities(encoded []byte) []auth.Identity {
	d := jute.NewDecoder(encoded)
	who := make([]auth.Identity, d.Count())
	for i := range who {
		who[i] = auth.Identity{Scheme: string(d.Buffer()), ID: string(d.Buffer())}
	}
	return who
}
