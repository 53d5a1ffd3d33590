// Package replication is the contract between the request pipeline and the
// quorum protocol. The pipeline is a Replica; the quorum drives it, and gives
// it a Leader or an Uplink for each term of service.
package replication

import (
	"bufio"
	"io"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// LinkID names one connection from a learner to this leader. It is never zero
// and never reused, so an answer cannot reach a later connection.
type LinkID uint64

// SessionMovedIdentities is the encoded list of identities on a request that an observer master has
// refused, since it has seen the session resume on another server. No login gives a client its one scheme.
const SessionMovedIdentities = "\x00\x00\x00\x01" + "\x00\x00\x00\x0dsession moved" + "\x00\x00\x00\x00"

// Touch says that a session was heard from.
type Touch struct {
	Session       jute.SessionID
	TimeoutMillis int32
}

// Span is a run of txns in one epoch, with no gaps. Both ends are included.
type Span struct {
	First, Last jute.Zxid
}

// NoHistory is the Base of a replica that found its data damaged, or found none and may not
// assume that it is new (db.autocreate=false). It neither votes nor leads until a SNAP has filled it.
const NoHistory jute.Zxid = -1

// History is the shape of what a replica holds on disk: a state at Base, and
// every txn after it. The log before Base may have holes and is never served.
type History struct {
	Base  jute.Zxid
	Spans []Span
}

// Last returns the zxid of the newest txn held.
func (h History) Last() jute.Zxid {
	if len(h.Spans) == 0 {
		return h.Base
	}
	return h.Spans[len(h.Spans)-1].Last
}

// Snapshot is the tree as of one exact zxid.
type Snapshot interface {
	Zxid() jute.Zxid
	// WriteTo writes the session, ACL and node sections. Any goroutine may call it.
	io.WriterTo
	// Close frees the snapshot and must be called once.
	Close()
}

// Disk is a replica's durable state. An error from a method that writes means
// that the disk can no longer be trusted, and the server stops.
type Disk interface {
	// History covers the txns that are durable.
	History() History
	// Epochs returns the stored acceptedEpoch and currentEpoch.
	Epochs() (accepted, current jute.Epoch)
	// SetAcceptedEpoch and SetCurrentEpoch return once the value is durable.
	SetAcceptedEpoch(jute.Epoch) error
	SetCurrentEpoch(jute.Epoch) error
	// Incomplete is true if the history may lack txns that this server once acknowledged.
	Incomplete() bool
	// SetIncomplete returns once the value is durable.
	SetIncomplete(bool) error

	// Append queues a batch for the log and takes over one reference. It never
	// blocks. The function given to OnLogged reports progress.
	Append(*txn.Batch)
	// OnLogged sets the function told that everything through a zxid is durable.
	// It is set once, before the first Append, and must not block.
	OnLogged(func(jute.Zxid))
	// HasRoom is false while the log or the tree is too far behind Append. The reader of the
	// leader's link waits while it is false. It is therefore never false for lack of a Commit,
	// which only that reader could deliver, and it is true once the disk has failed.
	// Any goroutine may call it.
	HasRoom() bool
	// OnProgress sets the function that is called, from any goroutine, whenever HasRoom may have
	// turned true. It is set once, before the first Append. The function is cheap and does not block.
	OnProgress(func())
	// Commit lets txns through zxid be applied, each once it is durable here too.
	// A zxid that is already committed does nothing. Out of service, a Commit may be
	// taken back: Truncate and install lower the mark to where they leave the history.
	// It never blocks. Txns that stay uncommitted wait for the next leader's verdict.
	Commit(jute.Zxid)
	// Flush returns once everything appended is durable and reported to OnLogged,
	// and everything committed is applied.
	Flush() error

	// Truncate durably drops every txn above zxid, from the tree too. If the disk
	// holds no state that old, it changes nothing and returns ErrTruncateTooFar.
	// Call it only out of service.
	Truncate(jute.Zxid) error
	// Receive reads the sections that Snapshot writes, and no byte more. It changes
	// nothing, and its error is the link's fault. Calling install then durably replaces
	// the whole state and history. Call that only out of service.
	Receive(zxid jute.Zxid, from *bufio.Reader) (install func() error, err error)

	// Snapshot returns the applied state. Its zxid is never above History().Last(),
	// nor above the greater of the last Commit and the zxid that the tree was loaded at.
	// It waits for no I/O.
	Snapshot() Snapshot
	// ReadLog visits the durable txns above after, up to and including through. The
	// payload is valid during the visit. Any goroutine may call it. Its errors are not fatal.
	ReadLog(after, through jute.Zxid, visit func(zxid jute.Zxid, payload []byte) error) error
}

// Service is a replica's dealings with clients. A term of service starts with
// Lead or Follow and ends with StopServing. All three block, but not for long.
type Service interface {
	// Lead starts serving as leader of epoch, once the whole history is committed
	// and flushed. The first txn proposed has zxid first.
	Lead(first jute.Zxid, quorum Leader) Sequencer
	// Follow starts serving as a learner, once what was committed so far is applied.
	Follow(observer bool, leader Uplink) Learner
	// StopServing closes the client connections. When it returns, the Leader or
	// Uplink gets no more calls. Out of service it does nothing.
	StopServing()
	// SetConfig writes the membership text to /zookeeper/config, outside any txn.
	SetConfig(text []byte, version jute.Zxid)
	// MoveClientPort listens for clients at another host:port. Open connections stay.
	MoveClientPort(address string)
}

// Replica is everything that the quorum needs from the rest of the server.
type Replica interface {
	Disk
	Service
	Keys
}

// Leader is the quorum as the sequence stage sees it. One goroutine calls it,
// no call blocks, and calls take effect in order.
type Leader interface {
	// Propose takes over one reference, and sees to Disk.Append and Disk.Commit.
	Propose(*txn.Batch)
	// AnswerSync sends SYNC right after the COMMIT of everything proposed so far,
	// once a quorum has shown that it still follows this leader.
	AnswerSync(LinkID)
	// Confirm is AnswerSync for the leader's own clients, after the txn last, which need not be proposed yet.
	// It calls confirmed, which must not block, before the Commit of any later txn. Calls keep their order.
	Confirm(last jute.Zxid, confirmed func())
	// AnswerRevalidate sends the verdict on a resumed session.
	AnswerRevalidate(link LinkID, session jute.SessionID, valid bool)
	// Exhausted says that the epoch's last counter is used. The leader commits
	// what is proposed and steps down.
	Exhausted()
}

// Sequencer is the sequence stage as a leader's links see it. Any goroutine may
// call it, also after StopServing, and no call blocks.
type Sequencer interface {
	// Forwarded takes whole REQUEST and REVALIDATE packets as they were on the wire,
	// in arrival order, and copies them. False means that the link has passed its
	// bound or sent a malformed packet, and must be dropped.
	Forwarded(link LinkID, packets []byte) bool
	// Touch keeps sessions alive.
	Touch([]Touch)
	// LinkClosed frees what is kept for a link. It follows the link's last Forwarded.
	LinkClosed(LinkID)
}

// Uplink is the link to the leader as a learner's pipeline sees it.
type Uplink interface {
	// Forward sends whole REQUEST and REVALIDATE packets. It copies them and never
	// blocks: the pipeline's credits are the bound. ACKs and PINGs go ahead of them.
	Forward(packets []byte)
}

// Learner is a follower's or observer's pipeline as its link sees it. Synced and
// Revalidated are called in the packets' order relative to Disk.Commit. Calls after
// StopServing do nothing, and no call blocks.
type Learner interface {
	// Synced reports a SYNC packet.
	Synced()
	// Revalidated reports the leader's answer to a REVALIDATE.
	Revalidated(session jute.SessionID, valid bool)
	// Touches returns the sessions heard from since the last call.
	Touches() []Touch
}
