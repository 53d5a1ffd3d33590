package pipeline

import (
	"rookery/internal/security/auth"
	"rookery/jute"
)

// The two quorum packets that carry clients' requests to the leader.
const (
	packetRequest    int32 = 1
	packetRevalidate int32 = 6
)

// uplinkPacket is a REQUEST, or a REVALIDATE as a request of type opResume. Its slices point into the packet.
type uplinkPacket struct {
	session jute.SessionID
	request
	who []byte // An encoded vector of identities.
}

// decode reports whether the packet is well formed. The client's own bytes are judged later.
func (u *uplinkPacket) decode(d *jute.Decoder) bool {
	kind, _ := d.Int32(), d.Int64()
	data := jute.NewDecoder(d.Buffer())
	start := d.Rest()
	for n := d.Count(); n > 0; n-- {
		_, _ = d.Buffer(), d.Buffer()
	}
	u.who = start[:len(start)-len(d.Rest())]

	u.session, u.Op = jute.SessionID(data.Int64()), opResume
	if kind == packetRequest {
		u.Decode(&data)
	}
	u.body = data.Rest()
	if u.Op == opResume || u.Op == jute.OpCreateSession {
		data.Int32()
	}
	return d.Err() == nil && data.Err() == nil && (kind == packetRevalidate) == (u.Op == opResume)
}

func (u *uplinkPacket) append(b []byte) []byte {
	kind := packetRequest
	if u.Op == opResume {
		kind = packetRevalidate
	}
	b, start := jute.BeginFrame(jute.AppendInt64(jute.AppendInt32(b, kind), jute.Zxid(-1)))
	b = jute.AppendInt64(b, u.session)
	if kind == packetRequest {
		b = u.Append(b)
	}
	return append(jute.EndFrame(append(b, u.body...), start), u.who...)
}

func appendIdentities(b []byte, who []auth.Identity) []byte {
	b = jute.AppendInt32(b, int32(len(who)))
	for _, id := range who {
		b = jute.AppendString(jute.AppendString(b, id.Scheme), id.ID)
	}
	return b
}

func decodeIdentities(encoded []byte) []auth.Identity {
	d := jute.NewDecoder(encoded)
	who := make([]auth.Identity, d.Count())
	for i := range who {
		who[i] = auth.Identity{Scheme: string(d.Buffer()), ID: string(d.Buffer())}
	}
	return who
}
