package wire

import (
	"fmt"
	"io"
	"strings"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

// State is a server's role, as it tells others in an election.
type State int32

// The states, with ZooKeeper's numbers.
const (
	Looking State = iota
	Following
	Leading
	Observing
)

func (s State) String() string { return [...]string{"looking", "following", "leading", "observing"}[s] }

// Vote names a server and what is known of its history.
type Vote struct {
	Leader membership.ServerID
	Zxid   jute.Zxid
	// Epoch is wider than jute.Epoch because an observer sends the least int64.
	Epoch int64
}

// Notification is the one message of the election.
type Notification struct {
	Vote
	State State
	Round int64
	// Config is the sender's membership text.
	Config []byte
	// Recovery follows the fields that Java reads.
	Recovery replication.Recovery
}

const (
	notificationVersion int32 = 2
	maxNotification           = 512 << 10

	greetingVersion             int64 = -65536
	multiAddressGreetingVersion int64 = -65535
	maxGreetingAddress                = 2048
)

// Append appends n with its length.
func (n *Notification) Append(b []byte) []byte {
	b, start := jute.BeginFrame(b)
	b = jute.AppendInt64(jute.AppendInt64(jute.AppendInt32(b, n.State), n.Leader), n.Zxid)
	b = jute.AppendInt32(jute.AppendInt64(jute.AppendInt64(b, n.Round), n.Epoch), notificationVersion)
	return jute.EndFrame(append(jute.AppendString(b, string(n.Config)), n.Recovery.Encode()...), start)
}

// ReadNotification reads what Append writes, and the shorter forms of old releases.
func ReadNotification(r io.Reader) (Notification, error) {
	frame, err := readFrame(r, maxNotification)
	if err != nil {
		return Notification{}, err
	}
	d := jute.NewDecoder(frame)
	n := Notification{State: State(d.Int32())}
	n.Leader, n.Zxid, n.Round = membership.ServerID(d.Int64()), jute.Zxid(d.Int64()), d.Int64()
	n.Epoch = int64(n.Zxid >> 32)
	if len(d.Rest()) > 0 {
		n.Epoch = d.Int64()
	}
	if len(d.Rest()) > 0 && d.Int32() >= notificationVersion {
		n.Config = d.Buffer()
		n.Recovery = replication.ParseRecovery(d.Rest())
	}
	if d.Err() != nil || n.State < Looking || n.State > Observing {
		return Notification{}, fmt.Errorf("%w: a vote of %d bytes in state %d", ErrMalformed, len(frame), n.State)
	}
	return n, nil
}

// Greeting opens a connection to an election port.
type Greeting struct {
	ID           membership.ServerID
	ElectionAddr string
}

// Encode returns the greeting, which must be sent in one write.
func (g Greeting) Encode() []byte {
	return jute.AppendString(jute.AppendInt64(jute.AppendInt64(nil, greetingVersion), g.ID), g.ElectionAddr)
}

// ReadGreeting reads what Encode writes. Of several addresses it keeps the first.
func ReadGreeting(r io.Reader) (Greeting, error) {
	var head [16]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Greeting{}, err
	}
	d := jute.NewDecoder(head[:])
	if version := d.Int64(); version != greetingVersion && version != multiAddressGreetingVersion {
		return Greeting{}, fmt.Errorf("%w: %x is not an election greeting; the peer may be using TLS", ErrMalformed, head[:8])
	}
	addresses, err := readFrame(r, maxGreetingAddress)
	first, _, _ := strings.Cut(string(addresses), "|")
	return Greeting{ID: membership.ServerID(d.Int64()), ElectionAddr: first}, err
}

func readFrame(r io.Reader, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := int32At(prefix[:], 0)
	if size == int(loginMagic>>32) {
		return nil, fmt.Errorf("%w: the peer is logging in, and quorum.auth.enableSasl is off here", ErrMalformed)
	}
	if size <= 0 || size > limit {
		return nil, fmt.Errorf("%w: %d bytes on the election port, limit is %d", ErrMalformed, size, limit)
	}
	return readExactly(r, size)
}

// readExactly allocates as bytes arrive, so a false length cannot make it claim memory.
func readExactly(r io.Reader, size int) ([]byte, error) {
	b, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err == nil && len(b) < size {
		err = io.ErrUnexpectedEOF
	}
	return b, err
}
