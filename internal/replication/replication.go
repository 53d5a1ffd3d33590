// Package replication is the contract between the request pipeline and the quorum protocol. The pipeline implements
// Replica, and the quorum calls it. Each time the server starts to serve, the quorum gives the pipeline a Leader if it
// leads, or an Uplink if it follows or observes.
//
// As in ZooKeeper, a learner is a follower or an observer.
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

// SessionMovedIdentities marks a request that an observer master has refused because its session has resumed on another
// server. The master puts it in place of the request's encoded list of identities, and a Rookery leader then answers
// SessionMoved. A client cannot forge it, since no login gives that scheme.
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

// NoHistory is the Base of a replica that found its data damaged, or that found no data and may not assume that it is
// new (db.autocreate=false). Such a replica neither votes nor leads until it has received a SNAP.
const NoHistory jute.Zxid = -1

// History says which txns a replica holds on disk: a snapshot of the state at Base, and every txn after it. The log
// before Base may have holes and is never sent to a learner.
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
	// Incomplete is true if the history may lack txns that this server once acknowledged, for example because its disk
	// was replaced.
	Incomplete() bool
	// SetIncomplete returns once the value is durable.
	SetIncomplete(bool) error

	// Append queues a batch for the log, and takes over one reference to it. It never blocks. The function given to
	// OnLogged hears when the batch is durable.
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
	// Commit allows the txns through zxid to be applied, each as soon as it is also durable on this server. It never
	// blocks, and a zxid that is already committed does nothing. Txns that stay uncommitted are kept until the next
	// leader commits or truncates them. While the server is not serving, a Commit can be taken back: Truncate and
	// install lower the committed zxid to the new end of the history.
	Commit(jute.Zxid)
	// Flush returns once everything appended is durable and reported to OnLogged,
	// and everything committed is applied.
	Flush() error

	// Truncate durably drops every txn above zxid, and undoes it in the tree. If the disk holds no snapshot that old,
	// it changes nothing and returns ErrTruncateTooFar. Call it only while the server is not serving.
	Truncate(jute.Zxid) error
	// Receive reads a leader's snapshot: exactly the bytes that Snapshot.WriteTo writes. It changes nothing, so its
	// error ends only the link and not the server. Calling install then durably replaces the whole state and history.
	// Call install only while the server is not serving.
	Receive(zxid jute.Zxid, from *bufio.Reader) (install func() error, err error)

	// Snapshot returns the tree as applied so far, and waits for no I/O. Its zxid is never above History().Last(). It
	// holds no uncommitted txn, except those that the tree already held when it was loaded from disk.
	Snapshot() Snapshot
	// ReadLog visits the durable txns above after, up to and including through. The payload is valid only during the
	// visit. Any goroutine may call it. An error does not stop the server.
	ReadLog(after, through jute.Zxid, visit func(zxid jute.Zxid, payload []byte) error) error
}

// Service is the side of a replica that serves clients. Serving starts with Lead or Follow and ends with StopServing.
// All three may block, but not for long.
type Service interface {
	// Lead starts serving as leader of epoch, once the whole history is committed
	// and flushed. The first txn proposed has zxid first.
	Lead(first jute.Zxid, tracing Tracing, quorum Leader) Sequencer
	// Follow starts serving as a learner, once what was committed so far is applied. With tracing, no request that
	// this server has forwarded before can still become a txn.
	Follow(observer bool, tracing Tracing, leader Uplink) Learner
	// StopServing stops answering clients. Once it has returned, the Leader or Uplink gets no more calls. It does
	// nothing if the server is not serving.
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
	Clients
	Keys
	Origins
}

// Leader is the quorum as the sequence stage sees it. One goroutine calls it,
// no call blocks, and calls take effect in order.
type Leader interface {
	// Propose broadcasts a batch, and takes over one reference to it. The quorum then calls Disk.Append, and
	// Disk.Commit once a quorum has logged the batch.
	Propose(*txn.Batch)
	// AnswerSync answers a sync that a learner has forwarded. It sends SYNC directly after the COMMIT of everything
	// proposed so far, once a quorum has shown that it still follows this leader.
	AnswerSync(LinkID)
	// Confirm is AnswerSync for a sync from one of the leader's own clients. The sync comes after the txn last, which
	// need not be proposed yet. Confirm calls confirmed before the Commit of any later txn, and in the order of the
	// calls to Confirm. confirmed must not block.
	Confirm(last jute.Zxid, confirmed func())
	// AnswerRevalidate tells a learner whether a session that has reconnected to it is still valid. The answer
	// directly follows the COMMIT of everything proposed so far.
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
	// Forward sends whole REQUEST and REVALIDATE packets. It copies them and never blocks, so the caller must bound how
	// many requests it has in flight. ACKs and PINGs are sent ahead of them.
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
