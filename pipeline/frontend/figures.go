package frontend

import (
	"encoding/binary"
	"errors"
	"math"

	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/jute"
)

// counters are kept in plain fields, and copied out once for each batch of requests and each Step.
type counters struct {
	// received and sent run from the last srst.
	received, sent, receivedBytes, sentBytes int64
	authFailures, dropped, slowed            int64
	// creditWaits and throttled count pauses by the limits on requests in flight: the server's, and a connection's.
	creditWaits, throttled    int64
	roomWaits, refusedWatches int64
	windowWaits               int64
	javaPasswords, watches    int64
	// handshakeWaits counts the handshakes that waited behind others.
	handshakeWaits int64
	// resent counts the jobs that were sent on again after an election.
	resent int64
}

// published is what monitoring reads of a frontend. Times are in microseconds.
type published struct {
	counters
	disconnects             [len(disconnectReasons)]int64
	Latency                 figures.Tally
	Reads, Updates, Batches figures.Distribution
}

// connectionCounts is kept small, since every connection has one.
type connectionCounts struct {
	received, sent, answered, totalMicros int64
	established, lastResponse             scheduler.Instant
	lastZxid                              jute.Zxid
	lastXid                               jute.Xid
	lastOp                                int16
	lastMillis, leastMillis, mostMillis   uint16
}

func (c *connection) countReceived(messages int64) {
	c.f.counters.received += messages
	c.counts.received += messages
}

func (c *connection) countSent(messages int64, size int) {
	c.f.counters.sent += messages
	c.f.counters.sentBytes += int64(size)
	c.counts.sent += messages
}

// countBatch takes the bytes that serve has consumed, and the frame of its last request.
func (c *connection) countBatch(size int, last []byte) {
	c.f.counters.receivedBytes += int64(size)
	if c.f.batch.taken == 0 {
		return
	}
	c.countReceived(c.f.batch.taken)
	c.f.batch.last = last
	if xid := jute.Xid(binary.BigEndian.Uint32(last)); xid >= 0 {
		c.counts.lastXid = xid
	}
	c.counts.lastOp = int16(binary.BigEndian.Uint32(last[4:]))
}

// InputDone implements reactor.Receiver. It comes before the replies are sent, so a client never sees figures that lack its request.
func (c *connection) InputDone() {
	f, b := c.f, &c.f.batch
	f.figures.Update(func(p *published) {
		if b.taken > 0 {
			p.Batches.Add(b.taken, 1)
		}
		if b.answered > 0 {
			c.countAnswered(p, &p.Reads, b.answered, b.began)
		}
		f.copyCounters(p)
	})
	if f.samples.slowest.wants(f.loop.Now(), b.began) && b.answered > 0 {
		c.noteSlowReads(b)
	}
}

// countAnswered notes requests that arrived at began, and have just been answered together.
func (c *connection) countAnswered(p *published, kind *figures.Distribution, requests int64, began scheduler.Instant) {
	now := c.f.loop.Now()
	micros := (now - began).Microseconds()
	kind.Add(micros, requests)
	p.Latency.Add(micros, requests)

	own := &c.counts
	own.lastMillis = uint16(min(micros/1000, math.MaxUint16))
	if own.answered == 0 || own.lastMillis < own.leastMillis {
		own.leastMillis = own.lastMillis
	}
	own.mostMillis = max(own.mostMillis, own.lastMillis)
	own.answered += requests
	own.totalMicros += requests * micros
	own.lastResponse, own.lastZxid = now, c.f.state.Watermarks.Applied.Get()
}

func (c *connection) countClose(cause error) {
	f := c.f
	delete(f.slowing.turns, c)
	if errors.Is(cause, errLoginFailed) {
		f.counters.authFailures++
	}
	if c.phase == serving && !errors.Is(cause, errSessionEnded) {
		f.counters.dropped++
	}
	if c.javaPassword {
		f.counters.javaPasswords--
	}
	f.figures.Update(func(p *published) {
		p.disconnects[classify(cause)]++
		f.copyCounters(p)
	})
}

func (f *Frontend) publishCounters() { f.figures.Update(f.copyCounters) }

func (f *Frontend) copyCounters(p *published) {
	p.counters = f.counters
	p.watches = int64(f.watches.Len() + f.watches.Persistent()) // As in Java, a persistent watch counts twice.
}

func (f *Frontend) resetCounters() {
	f.counters.received, f.counters.sent = 0, 0
	f.figures.Update(func(p *published) { p.Latency = figures.Tally{} })
}

// Report adds what the frontends have published to status, and returns the number of
// connected sessions with a password of Java's kind. Any goroutine may call it.
func Report(frontends []*Frontend, status *figures.Status) (javaPasswords int64) {
	var creditWaits, throttled, windowWaits, roomWaits, refusedWatches, slowed, handshakeWaits int64
	var disconnects [len(disconnectReasons)]int64
	for _, f := range frontends {
		p := f.figures.Read()
		status.Merge(&figures.Traffic{
			Received: p.received, Sent: p.sent, ReceivedBytes: p.receivedBytes, SentBytes: p.sentBytes, AuthFailures: p.authFailures, Dropped: p.dropped,
			Latency: p.Latency, Reads: p.Reads, Updates: p.Updates, Batches: p.Batches,
		})
		status.Watches += p.watches
		status.Resent += p.resent
		javaPasswords += p.javaPasswords
		creditWaits += p.creditWaits
		throttled += p.throttled
		roomWaits += p.roomWaits
		windowWaits += p.windowWaits
		refusedWatches += p.refusedWatches
		slowed += p.slowed
		handshakeWaits += p.handshakeWaits
		status.Refused += p.disconnects[classify(errThrottled)]
		for reason, count := range p.disconnects {
			disconnects[reason] += count
		}
	}
	status.LimitsReached = append(status.LimitsReached, []figures.Count{
		{Label: "server_in_flight", Value: creditWaits}, {Label: "connection_in_flight", Value: throttled},
		{Label: "server_unsent", Value: roomWaits}, {Label: "watches", Value: refusedWatches}, {Label: "write_share", Value: windowWaits}, {Label: "rate", Value: slowed},
		{Label: "handshakes_in_flight", Value: handshakeWaits},
	}...)
	for index, reason := range &disconnectReasons {
		count := figures.Count{Label: reason.label, Value: disconnects[index]}
		status.Disconnects = append(status.Disconnects, count)
		if reason.isLimit {
			status.LimitsReached = append(status.LimitsReached, count)
		}
	}
	return javaPasswords
}
