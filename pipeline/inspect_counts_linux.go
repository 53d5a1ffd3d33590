package pipeline

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/reactor"
)

// The request path counts in plain fields that belong to a reactor, once for each batch.
// An inspection fetches them by posting to that reactor.

// shardCounts belongs to a shard's loop.
type shardCounts struct {
	figures.Traffic
	// disconnects is indexed as disconnectReasons is, with one more for the rest.
	disconnects [len(disconnectReasons) + 1]int64
	// These count pauses by the limits on requests in flight: the server's, and a connection's.
	starved, throttled int64
	// delayed counts the large replies that waited for room.
	delayed          int64
	refusedWatches   int64
	nextWatchWarning time.Duration
}

// clientCounts is kept small, since every connection has one.
type clientCounts struct {
	received, sent, answered, totalMicros int64
	established, lastResponse             time.Duration
	lastZxid                              jute.Zxid
	lastXid                               jute.Xid
	lastOp                                int16
	lastMillis, leastMillis, mostMillis   uint16
}

// countTurn notes the requests taken in one turn. last is the frame of the last of them.
func (c *client) countTurn(taken int64, bytes int, last []byte) {
	counts := &c.shard.counts
	counts.ReceivedBytes += int64(bytes)
	if taken == 0 {
		return
	}
	counts.Turns.Add(taken, 1)
	c.countReceived(taken)
	if xid := jute.Xid(binary.BigEndian.Uint32(last)); xid >= 0 {
		c.counts.lastXid = xid
	}
	c.counts.lastOp = int16(binary.BigEndian.Uint32(last[4:]))
}

func (c *client) countReceived(messages int64) {
	c.shard.counts.Received += messages
	c.counts.received += messages
}

func (c *client) countSent(messages int64, bytes int) {
	c.shard.counts.Sent += messages
	c.shard.counts.SentBytes += int64(bytes)
	c.counts.sent += messages
}

// countAnswered notes requests that arrived at began and have just been answered together.
func (c *client) countAnswered(kind *figures.Distribution, requests int64, began time.Duration) {
	now := monotonicNow()
	micros := (now - began).Microseconds()
	kind.Add(micros, requests)
	c.shard.counts.Latency.Add(micros, requests)

	own := &c.counts
	own.lastMillis = uint16(min(micros/1000, math.MaxUint16))
	if own.answered == 0 || own.lastMillis < own.leastMillis {
		own.leastMillis = own.lastMillis
	}
	own.mostMillis = max(own.mostMillis, own.lastMillis)
	own.answered += requests
	own.totalMicros += requests * micros
	own.lastResponse, own.lastZxid = now, c.shard.p.marks.applied.get()
}

// disconnectReason names the errors that end a connection. A limit is also counted under that name.
type disconnectReason struct {
	name    string
	isLimit bool
	errors  []error
}

var disconnectReasons = [...]disconnectReason{
	{"client_closed", false, []error{io.EOF, syscall.ECONNRESET, syscall.EPIPE}},
	{"command", false, []error{errAnswered}},
	{"session_ended", false, []error{errSessionEnded}},
	{"session_moved", false, []error{errSessionMoved, errResumed}},
	{"not_serving", false, []error{errNotServing, net.ErrClosed}},
	{"election", false, []error{errOwnerUnknown, errEventsUnknown}},
	{"wrong_password", false, []error{errWrongPassword}},
	{"auth_failed", false, []error{errLoginFailed}},
	{"malformed", false, []error{errNoHeader, errNoGreeting, jute.ErrMalformed}},
	{"descriptors", false, []error{reactor.ErrNoDescriptor}}, // The reactors count this limit, since they refuse most themselves.
	{"frame_size", true, []error{jute.ErrFrameTooLarge}},
	{"handshake_time", true, []error{errHandshakeTimeout}},
	{"unsent_output", true, []error{reactor.ErrSlowReader}},
	{"unfinished_input", true, []error{reactor.ErrSlowSender}},
	{"watches", false, []error{errTooManyWatches}}, // Counted with every refused watch.
	{"commands", true, []error{errTooManyCommands, errCommandTimeout}},
}

func (c *client) countClose(cause error) {
	counts := &c.shard.counts
	index := slices.IndexFunc(disconnectReasons[:], func(reason disconnectReason) bool {
		return slices.ContainsFunc(reason.errors, func(known error) bool { return errors.Is(cause, known) })
	})
	if index < 0 {
		index = len(disconnectReasons)
	}
	counts.disconnects[index]++
	if errors.Is(cause, errLoginFailed) {
		counts.AuthFailures++
	}
	if c.phase == serving && !errors.Is(cause, errSessionEnded) {
		counts.Dropped++
	}
}

// stageCounts is written by the stages behind the reactors, once for each batch.
type stageCounts struct {
	expired atomic.Int64

	mu sync.Mutex
	figures.Stages
}

// add records a value in one of the Stages.
func (s *stageCounts) add(to *figures.Distribution, value int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to.Add(value, 1)
}

func (s *stageCounts) synced(took time.Duration) { s.add(&s.Fsyncs, took.Microseconds()) }

func (s *stageCounts) snapshotFailed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.FailedSnapshots++
}

// Java keeps digests at the same zxids, so that any two members can be compared.
const (
	digestInterval = 128
	digestsKept    = 1024
)

// keepDigest needs the tree's lock.
func (p *Pipeline) keepDigest() {
	p.digests = append(p.digests[max(len(p.digests)+1-digestsKept, 0):], figures.Digest{Zxid: p.tree.Zxid(), Digest: p.tree.Digest()})
}
