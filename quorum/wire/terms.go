package wire

import (
	"fmt"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

// termsMark is the data with which a learner asks for Terms, in its ACK of NEWLEADER. It asks only a leader that has
// offered a keyring, so Java never sees it.
const termsMark int32 = 0x524b5933

// TermsRequest returns the data of that ACK.
func TermsRequest() []byte { return jute.AppendInt32(nil, termsMark) }

// AsksForTerms reports whether the data of an ACK is a TermsRequest.
func AsksForTerms(data []byte) bool {
	d := jute.NewDecoder(data)
	return d.Int32() == termsMark
}

// Terms are the data of UPTODATE, for a learner that has asked. Having them is having replication.Tracing.
// The readers of this file ignore bytes that follow what they know, so that a later release can add more.
type Terms struct {
	// Lease is the leader's, so that both ends use the same.
	Lease       time.Duration
	TracedAfter jute.Epoch
}

// Encode returns the packet's data.
func (t Terms) Encode() []byte {
	return jute.AppendInt32(jute.AppendInt64(jute.AppendInt32(nil, termsMark), t.Lease), int32(t.TracedAfter))
}

// ParseTerms returns nil unless data is what Encode writes.
func ParseTerms(data []byte) *Terms {
	d := jute.NewDecoder(data)
	mark := d.Int32()
	t := Terms{Lease: time.Duration(d.Int64()), TracedAfter: jute.Epoch(d.Int32())}
	if d.Err() != nil || mark != termsMark || t.Lease < time.Millisecond || t.Lease > longestDuration {
		return nil
	}
	return &t
}

// longestDuration keeps sums of a peer's durations from overflowing.
const longestDuration = 100 * 365 * 24 * time.Hour

// Pulse is the data of HEARTBEAT.
type Pulse struct {
	// Silence, from a leader, is how much of its lease has passed since it last heard from a quorum.
	Silence time.Duration
	// Load is that of a learner with its observers, or from a leader that of the whole ensemble.
	Load replication.Load
	// Draining, from a learner, means that it is about to stop, and should not be made to lead.
	Draining bool
}

// Encode returns the packet's data.
func (p Pulse) Encode() []byte {
	b := jute.AppendInt32(jute.AppendInt64(nil, p.Silence), p.Load.Members)
	b = jute.AppendInt32(jute.AppendInt32(b, p.Load.Connections), p.Load.Most)
	return jute.AppendBool(jute.AppendBool(b, p.Load.LightWrites), p.Draining)
}

// ParsePulse reads what Encode writes.
func ParsePulse(data []byte) (Pulse, error) {
	d := jute.NewDecoder(data)
	p := Pulse{Silence: time.Duration(d.Int64())}
	p.Load = replication.Load{Members: d.Int32(), Connections: d.Int32(), Most: d.Int32(), LightWrites: d.Bool()}
	p.Draining = d.Bool()
	if d.Err() != nil || p.Silence < 0 || p.Silence > longestDuration || min(p.Load.Members, p.Load.Connections, p.Load.Most) < 0 {
		return Pulse{}, fmt.Errorf("%w: HEARTBEAT of %d bytes", ErrMalformed, len(data))
	}
	return p, nil
}

// HandOverTo returns the message with which a leader, whose history ends at last, names its successor.
// ParseSuccessor reads its data.
func HandOverTo(successor membership.ServerID, last jute.Zxid) Message {
	return Message{Type: HandOver, Zxid: last, Data: jute.AppendInt64(nil, successor)}
}

// RebalanceData returns the data of REBALANCE.
func RebalanceData(order replication.Rebalance) []byte {
	return jute.AppendInt64(jute.AppendInt32(nil, order.Share), order.Duration)
}

// ParseRebalance reads what RebalanceData writes.
func ParseRebalance(data []byte) (replication.Rebalance, error) {
	d := jute.NewDecoder(data)
	order := replication.Rebalance{Share: d.Int32(), Duration: time.Duration(d.Int64())}
	if d.Err() != nil || order.Share < 0 || order.Duration < 0 || order.Duration > longestDuration {
		return replication.Rebalance{}, fmt.Errorf("%w: REBALANCE of %d bytes", ErrMalformed, len(data))
	}
	return order, nil
}
