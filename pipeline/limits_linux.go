package pipeline

import (
	"time"

	"rookery/internal/mpsc"
)

// The bounds of the request path that are not settings. docs/architecture.md lists what happens at each.

// linkInFlight drops a learner's link. Items are reads from the link, each of many packets.
var linkInFlight = mpsc.Cost{Items: 1 << 18, Bytes: 256 << 20}

const (
	// These pause connections, and include the expected replies to reads and the identities that go with writes.
	serverBytesInFlight = 32 << 20
	connBytesInFlight   = 2 << 20
	// maxPassedOnReply is the largest reply to a read that the apply stage is asked for. A larger one waits for its connection's writes.
	maxPassedOnReply = 1 << 20
	// maxUnapplied pauses the sequence stage, or the reading of the leader's link.
	maxUnapplied = 64 << 20
	// maxUndelivered pauses the apply stage until a reactor has caught up.
	maxUndelivered = 8 << 20
	// maxWithheld bounds the changes that a reactor keeps for held connections. Past it, it consults the tree.
	maxWithheld = 16 << 20
	// multiReadFrames times jute.maxbuffer is the largest reply to a multiRead.
	multiReadFrames = 16
	// maxSetWatches is the largest setWatches, whatever jute.maxbuffer says. One above wholeSetWatches is taken as it arrives.
	maxSetWatches, wholeSetWatches = 256 << 20, 64 << 10
	// maxConnectFrame is many times the size of a connect request.
	maxConnectFrame = 4 << 10

	// A batch of txns is proposed once it is this large, so that the log can start on it.
	batchBytes = 256 << 10
	// The apply stage gives up the tree's lock after this many steps or reply bytes.
	applySteps = 1024
	applyBytes = 1 << 20
	// applyInPlace is how many txns the log stage may apply itself.
	applyInPlace = 8
	// maxPooled is the largest buffer worth keeping for reuse.
	maxPooled = 2 << 20

	// longTurn is how long one connection's rarer requests may run before the others get a turn.
	longTurn = time.Millisecond
	// electionGrace is how long after a term's end a new handshake waits for the next.
	electionGrace = time.Second
	// deadlineSlack is how late a reactor may act on a deadline.
	deadlineSlack = 100 * time.Millisecond
	// retireLimit is how long a stopping leader waits for the writes in flight.
	retireLimit = time.Second
	// warningInterval spaces one reactor's warnings about refused watches.
	warningInterval = 10 * time.Second
	// descriptorsPerPeer are kept from clients: an election link and a quorum link, and one to replace each.
	descriptorsPerPeer = 4
	// commandWorkers is how many four-letter commands may run at once. More are closed.
	commandWorkers = 256
)
