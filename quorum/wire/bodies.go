package wire

import (
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

const (
	protocolVersion int32 = 0x10000
	// exactTruncateMark in FOLLOWERINFO or OBSERVERINFO means ExactTruncate. It follows the fields that Java reads, so
	// Java ignores it.
	exactTruncateMark int32 = 0x524b5931
)

// LearnerInfo is the data of FOLLOWERINFO and OBSERVERINFO.
type LearnerInfo struct {
	ID            membership.ServerID
	ConfigVersion jute.Zxid
	// ExactTruncate says that the learner cuts its history exactly where TRUNC says, or else asks for a SNAP. Rookery
	// always sets it. A Java learner does not, and cuts exactly only if that txn is in its log.
	ExactTruncate bool
	// Last is the end of the learner's history, and Origin is that history's. They are sent only with ExactTruncate.
	Last   jute.Zxid
	Origin replication.Origin
}

// Encode returns the packet's data.
func (info LearnerInfo) Encode() []byte {
	b := jute.AppendInt64(jute.AppendInt32(jute.AppendInt64(nil, info.ID), protocolVersion), info.ConfigVersion)
	if info.ExactTruncate {
		b = append(jute.AppendInt64(jute.AppendInt32(b, exactTruncateMark), info.Last), info.Origin.Encode()...)
	}
	return b
}

// ParseLearnerInfo reads what Encode writes.
func ParseLearnerInfo(data []byte) (LearnerInfo, error) {
	d := jute.NewDecoder(data)
	info := LearnerInfo{ID: membership.ServerID(d.Int64())}
	version := d.Int32()
	info.ConfigVersion = jute.Zxid(d.Int64())
	if d.Err() != nil || version < protocolVersion {
		return info, fmt.Errorf("%w: the learner's greeting is not that of ZooKeeper 3.5 or later", ErrMalformed)
	}
	info.ExactTruncate = d.Int32() == exactTruncateMark
	if info.ExactTruncate {
		info.Last = jute.Zxid(d.Int64())
		info.Origin = replication.ParseOrigin(d.Rest())
	}
	return info, nil
}

// LeaderInfoData returns the data of LEADERINFO.
func LeaderInfoData(offer OriginOffer) []byte {
	b := jute.AppendInt32(jute.AppendInt32(nil, protocolVersion), keyringMark)
	return append(jute.AppendBool(b, offer.Serving), offer.Encode()...)
}

// AlreadyAccepted stands in for the currentEpoch in the ACKEPOCH of a learner
// that had accepted the new epoch before, perhaps from another leader.
const AlreadyAccepted = ^jute.Epoch(0)

// AckEpochData returns the data of ACKEPOCH.
func AckEpochData(current jute.Epoch) []byte { return jute.AppendInt32(nil, int32(current)) }

// ParseAckEpoch reads what AckEpochData writes.
func ParseAckEpoch(data []byte) (jute.Epoch, error) {
	d := jute.NewDecoder(data)
	current := d.Int32()
	if d.Err() != nil || current < -1 {
		return 0, fmt.Errorf("%w: ACKEPOCH holds no epoch", ErrMalformed)
	}
	return jute.Epoch(current), nil
}

// RevalidationData returns the data of a leader's REVALIDATE, which says whether a session is still valid.
func RevalidationData(session jute.SessionID, valid bool) []byte {
	return jute.AppendBool(jute.AppendInt64(nil, session), valid)
}

// ParseRevalidation reads what RevalidationData writes.
func ParseRevalidation(data []byte) (session jute.SessionID, valid bool, err error) {
	d := jute.NewDecoder(data)
	session, valid = jute.SessionID(d.Int64()), d.Bool()
	if d.Err() != nil {
		return 0, false, fmt.Errorf("%w: REVALIDATE of %d bytes", ErrMalformed, len(data))
	}
	return session, valid, nil
}

const touchSize = 8 + 4

// MaxTouches keeps a PING under the 1 MiB that a Java leader is sure to take.
const MaxTouches = 80_000

// TouchData returns the data of a learner's PING. It is never null, which would crash Java's handler.
func TouchData(touches []replication.Touch) []byte {
	b := make([]byte, 0, len(touches)*touchSize)
	for _, touch := range touches {
		b = jute.AppendInt32(jute.AppendInt64(b, touch.Session), touch.TimeoutMillis)
	}
	return b
}

// ParseTouches reads what TouchData writes.
func ParseTouches(data []byte) ([]replication.Touch, error) {
	if len(data)%touchSize != 0 {
		return nil, fmt.Errorf("%w: PING of %d bytes", ErrMalformed, len(data))
	}
	d := jute.NewDecoder(data)
	touches := make([]replication.Touch, len(data)/touchSize)
	for i := range touches {
		touches[i] = replication.Touch{Session: jute.SessionID(d.Int64()), TimeoutMillis: d.Int32()}
	}
	return touches, nil
}

// TakeTouches passes the sessions listed in a learner's PINGs to touch, and removes them from the messages.
// A link's reader calls it, so that the state machine's goroutine does no work for each session.
func TakeTouches(messages []Message, touch func([]replication.Touch)) error {
	for i := range messages {
		m := &messages[i]
		if m.Type != Ping || len(m.Data) == 0 {
			continue
		}
		touches, err := ParseTouches(m.Data)
		if err != nil {
			return err
		}
		touch(touches)
		m.Data = nil
	}
	return nil
}

const successorSize = 8

// Activation returns the message that commits a reconfiguration and names the leader
// from then on. An observer has not seen the txn, so its message holds that too.
func Activation(zxid jute.Zxid, successor membership.ServerID, observer bool, payload []byte) Message {
	data := jute.AppendInt64(nil, successor)
	if observer {
		return Message{Type: InformAndActivate, Zxid: zxid, Data: append(data, payload...)}
	}
	return Message{Type: CommitAndActivate, Zxid: zxid, Data: data}
}

// ParseSuccessor reads the data of COMMITANDACTIVATE or HANDOVER.
func ParseSuccessor(data []byte) (membership.ServerID, error) {
	d := jute.NewDecoder(data)
	successor := membership.ServerID(d.Int64())
	if d.Err() != nil {
		return 0, fmt.Errorf("%w: the packet names no leader", ErrMalformed)
	}
	return successor, nil
}
