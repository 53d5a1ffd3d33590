// Package wire reads and writes the bytes that ZooKeeper servers exchange on
// their quorum and election ports.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Type is the kind of a packet on the quorum port.
type Type int32

// The packet types, with ZooKeeper's numbers.
const (
	Request           Type = 1
	Proposal          Type = 2
	Ack               Type = 3
	Commit            Type = 4
	Ping              Type = 5
	Revalidate        Type = 6
	Sync              Type = 7
	Inform            Type = 8
	CommitAndActivate Type = 9
	NewLeader         Type = 10
	FollowerInfo      Type = 11
	UpToDate          Type = 12
	Diff              Type = 13
	Trunc             Type = 14
	Snap              Type = 15
	ObserverInfo      Type = 16
	LeaderInfo        Type = 17
	AckEpoch          Type = 18
	InformAndActivate Type = 19
)

// These pass only between servers that have shown each other that they share a keyring.
const (
	// Keyring gives a learner the keyring in force.
	Keyring Type = 0x524b0001
	// Holders tells the leader which keyring a learner and its observers have stored.
	Holders Type = 0x524b0002
)

// These pass only between servers that have agreed on Terms.
const (
	// Heartbeat goes both ways, several times in each lease.
	Heartbeat Type = 0x524b0003
	// HandOver names the follower that a leader has chosen to lead in its place.
	HandOver Type = 0x524b0004
	// Rebalance is passed on to every member.
	Rebalance Type = 0x524b0005
)

var typeNames = map[Type]string{
	Keyring: "KEYRING", Holders: "HOLDERS", Heartbeat: "HEARTBEAT", HandOver: "HANDOVER", Rebalance: "REBALANCE",
	Request: "REQUEST", Proposal: "PROPOSAL", Ack: "ACK", Commit: "COMMIT", Ping: "PING", Revalidate: "REVALIDATE",
	Sync: "SYNC", Inform: "INFORM", CommitAndActivate: "COMMITANDACTIVATE", NewLeader: "NEWLEADER",
	FollowerInfo: "FOLLOWERINFO", UpToDate: "UPTODATE", Diff: "DIFF", Trunc: "TRUNC", Snap: "SNAP",
	ObserverInfo: "OBSERVERINFO", LeaderInfo: "LEADERINFO", AckEpoch: "ACKEPOCH", InformAndActivate: "INFORMANDACTIVATE",
}

func (t Type) String() string {
	if name, known := typeNames[t]; known {
		return name
	}
	return "packet type " + strconv.Itoa(int(t))
}

// ErrMalformed is wrapped by every error that is the fault of a peer's bytes.
var ErrMalformed = errors.New("malformed message from a peer")

// Message is one packet, or a run of packets of one type with consecutive zxids.
type Message struct {
	Type Type
	// Zxid is that of the packet, or of the last packet in a run.
	Zxid jute.Zxid
	// First, if not zero, starts a run of ACK, COMMIT, PROPOSAL or INFORM.
	First jute.Zxid
	// Batch holds the txns of a PROPOSAL or INFORM run, and may hold more on
	// either side. The message owns one reference.
	Batch *txn.Batch
	// Data, on a PROPOSAL that has been read, is the membership that its last txn proposes, or nil.
	Data []byte
	// Install makes a received SNAP the replica's state.
	Install func() error
}

// Release drops the message's reference, if it has one.
func (m *Message) Release() {
	if m.Batch != nil {
		m.Batch.Release()
	}
}

// Packets returns the part of the batch that the run covers, as PROPOSAL packets.
func (m *Message) Packets() []byte {
	packets := skipTxns(m.Batch.Packets(), m.First-m.Batch.First)
	if m.Zxid == m.Batch.Last {
		return packets
	}
	return packets[:len(packets)-len(skipTxns(packets, m.Zxid-m.First+1))]
}

func skipTxns(packets []byte, count jute.Zxid) []byte {
	for range count {
		_, _, packets = txn.Split(packets)
	}
	return packets
}

// Append appends the message as it goes on the wire. A run becomes one packet for each zxid, because Java takes neither
// an ACK nor a COMMIT as cumulative.
func (m *Message) Append(b []byte) []byte {
	switch {
	case m.Batch != nil:
		start := len(b)
		b = append(b, m.Packets()...)
		for rest := b[start:]; m.Type != Proposal && len(rest) > 0; _, _, rest = txn.Split(rest) {
			binary.BigEndian.PutUint32(rest, uint32(m.Type))
		}
	case m.First != 0:
		for zxid := m.First; zxid <= m.Zxid; zxid++ {
			b = AppendPacket(b, m.Type, zxid, nil)
		}
	default:
		b = AppendPacket(b, m.Type, m.Zxid, m.Data)
	}
	return b
}

// AppendPacket appends a packet without identities. Nil data is written as null.
func AppendPacket(b []byte, kind Type, zxid jute.Zxid, data []byte) []byte {
	b = jute.AppendBuffer(jute.AppendInt64(jute.AppendInt32(b, kind), zxid), data)
	return jute.AppendInt32(b, int32(-1))
}

// AppendSignature appends what follows the sections of a SNAP.
func AppendSignature(b []byte) []byte { return jute.AppendString(b, "BenWasHere") }

// A packet is a type, a zxid, data and a list of identities.
const (
	dataOffset = 4 + 8 + 4
	// PacketSize is the size of a packet with no data and no identities.
	PacketSize = dataOffset + 4
	// maxIdentities bounds the work of finding a packet's end.
	maxIdentities = 4096
)

// packet points into the bytes that it was split from.
type packet struct {
	kind Type
	zxid jute.Zxid
	data []byte
}

func int32At(b []byte, offset int) int { return int(int32(binary.BigEndian.Uint32(b[offset:]))) }

// split parses the packet at the front of b. If size exceeds len(b), the packet
// is incomplete and has at least that size.
func split(b []byte, limit int) (p packet, size int, err error) {
	if len(b) < PacketSize {
		return p, PacketSize, nil
	}
	p.kind, p.zxid = Type(int32At(b, 0)), jute.Zxid(binary.BigEndian.Uint64(b[4:]))
	length := int32At(b, dataOffset-4)
	size, err = grow(PacketSize, length, limit)
	if err != nil || size > len(b) {
		return p, size, err
	}
	if length >= 0 {
		p.data = b[dataOffset : dataOffset+length : dataOffset+length]
	}
	identities := int32At(b, size-4)
	if identities < -1 || identities > maxIdentities {
		return p, 0, fmt.Errorf("%w: %v with %d identities, limit is %d", ErrMalformed, p.kind, identities, maxIdentities)
	}
	for range 2 * identities {
		size += 4
		if size > len(b) {
			return p, size, nil
		}
		size, err = grow(size, int32At(b, size-4), limit)
		if err != nil {
			return p, 0, err
		}
	}
	return p, size, nil
}

// grow adds the length of a field, which is -1 for null, to the size of its packet.
func grow(size, length, limit int) (int, error) {
	if length < -1 || length > limit-size {
		return 0, fmt.Errorf("%w: a field of %d bytes, and the limit for a packet is %d", ErrMalformed, length, limit)
	}
	return size + max(length, 0), nil
}
