package shared

import (
	"time"

	"rookery/internal/mpsc"
)

// Limits are the bounds of the request path that are not settings. docs/architecture.md
// lists what happens at each. The simulator shrinks them, so that it reaches them.
type Limits struct {
	// These pause connections. They include the expected replies to reads, and the identities that go with writes.
	BytesInFlight, ConnBytesInFlight int
	// Handshakes is how many of one frontend may be in flight. Others wait their turn.
	Handshakes int
	// PassedOnReply is the largest reply to a read that apply is asked for. A larger one waits for its connection's writes.
	PassedOnReply int
	// Unapplied pauses the sequence stage, or the reading of the leader's link.
	Unapplied int
	// Undelivered pauses apply until a frontend has caught up.
	Undelivered int
	// Withheld bounds the changes that a frontend keeps for held connections. Past it, the frontend consults the tree,
	// and closes the connections that it was keeping replies for.
	Withheld int
	// LinkInFlight drops a learner's link. Its items are reads from the link, each of many packets.
	LinkInFlight mpsc.Cost

	// A batch of txns is proposed once it has BatchBytes or the requests of BatchJobs jobs, so that the log can start on it.
	BatchBytes, BatchJobs int
	// Apply gives up the tree's lock after ApplySteps txns and requests, or ApplyBytes of replies.
	ApplySteps, ApplyBytes int
	// Slice is the work that a reactor does for heavy connections before it looks at its sockets again. WriteWindow is
	// the least work that they may have in flight while light connections write.
	Slice, WriteWindow time.Duration
	// ApplyInline is the most txns that the log's goroutine applies itself.
	ApplyInline int
}

// DefaultLimits are those of a real server.
func DefaultLimits() Limits {
	return Limits{
		BytesInFlight: 32 << 20, ConnBytesInFlight: 2 << 20, Handshakes: 1024, PassedOnReply: 1 << 20,
		Unapplied: 64 << 20, Undelivered: 8 << 20, Withheld: 16 << 20,
		LinkInFlight: mpsc.Cost{Items: 1 << 18, Bytes: 256 << 20},
		BatchBytes:   256 << 10, BatchJobs: 1024, ApplySteps: 1024, ApplyBytes: 1 << 20, ApplyInline: 8,
		Slice: 400 * time.Microsecond, WriteWindow: 600 * time.Microsecond,
	}
}
