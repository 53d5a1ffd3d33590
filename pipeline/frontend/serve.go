package frontend

import (
	"errors"

	"rookery/internal/model/txn"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/request"
)

// batch describes the requests that are being taken from one connection, in one call of Input.
type batch struct {
	began scheduler.Instant
	// job gathers those that are sent on. It is nil until there is one.
	job *job
	// tight means that so much output is unsent that a large reply may have to wait.
	tight bool
	// keepTogether sends all of its reads on with its writes.
	keepTogether bool
	// taken counts its requests, and answered those that got their reply at once.
	taken, answered int64
	work            work
	// last is the frame of the last that was taken. It is borrowed until InputDone returns.
	last []byte
}

// serve answers or sends on whole requests, until the input ends or something must wait. The tree is locked once for them all.
func (c *connection) serve(received []byte) (consumed int) {
	f, b := c.f, &c.f.batch
	f.samples.Advance(b.began)
	f.lockTree()
	f.lookahead.Reset()
	f.watchMemory.knowsOthers = false
	b.tight = f.loop.IsTight() || f.state.RoomLine.Short.Load()
	b.keepTogether = c.inFlight.Items == 0 && !c.mayHaveMoved && !f.isReadOnly() && isMixedBurst(received)

	out := c.socket.Buffer()
	limit, rest := len(out)+c.socket.Room(), received
	slice := f.state.Limits.Slice
	var fault error
	var last []byte
	for len(out) < limit && c.phase == serving && c.socket.IsOpen() {
		if r := c.restoring; r != nil {
			out, rest, fault = c.restore(r, out, rest, limit)
			if !r.done {
				break
			}
			c.restoring, last = nil, r.header.Append(nil)
			b.taken++
			b.answered++
			continue
		}
		frame, after, err := jute.NextFrame(rest, f.options.MaxBuffer)
		if err != nil {
			rest, err = c.beginRestoration(rest, err)
			if err == nil {
				continue
			}
			if !errors.Is(err, jute.ErrIncomplete) {
				fault = err
			}
			break
		}
		if b.work >= slice {
			c.giveWay()
			break
		}
		if c.inFlight.Items == 0 && len(after) > 0 && !b.keepTogether {
			f.lookahead.Requests(f.reader.Tree, rest, request.PathReads, request.PathWrites)
		}
		before := len(out)
		if f.slowing.limits == nil {
			out, fault = c.dispatch(out, frame)
		} else {
			out, fault = c.dispatchInTurn(out, frame)
		}
		if fault != nil || c.wait != notWaiting {
			break
		}
		rest, last = after, frame
		b.taken++
		if len(out) > before {
			b.answered++
		}
		size := len(frame) + len(out) - before
		b.work += workOfRequest + work(size)*workOfByte
		if f.samples.Picks(size) {
			c.sample(frame, out[before:])
		}
	}
	c.countSent(b.answered, len(out)-len(c.socket.Buffer()))
	c.socket.Queue(out)
	if fault != nil {
		c.socket.Finish(fault)
	}
	f.unlockTree()

	if j := b.job; j == nil {
		c.weigh(0)
	} else {
		c.weigh(j.work())
		c.enterWindow(j)
		c.sendJob()
	}
	consumed = len(received) - len(rest)
	if consumed > 0 || c.wait != notWaiting {
		c.touch()
	}
	c.countBatch(consumed, last)
	return consumed
}

// dispatch appends the reply to one request, adds the request to the connection's job, or
// sets c.wait and leaves it for later. An error ends the connection once out has been sent.
func (c *connection) dispatch(out, frame []byte) ([]byte, error) {
	d := jute.NewDecoder(frame)
	var r request.Request
	r.Decode(&d)
	if d.Err() != nil {
		return out, errNoHeader
	}
	r.Body = d.Rest()

	switch {
	case r.Op == jute.OpAuth, r.Op == jute.OpSASL, !c.admitted:
		return c.authenticate(out, r)
	case request.IsNodeRead(r.Op):
		return c.read(out, r, frame), nil
	case (request.IsWrite(r.Op) || r.Op == jute.OpSync) && r.IsWellFormed():
		return c.write(out, r, frame)
	case c.inFlight.Items > 0:
		c.keepWaiting(forReplies)
		return out, nil
	}
	return c.query(out, r)
}

// write is dispatch for a request that goes to the leader.
func (c *connection) write(out []byte, r request.Request, frame []byte) ([]byte, error) {
	if c.Local.Load() {
		if code, stays := c.staysLocal(r); stays {
			return c.answerLocally(out, r, code)
		}
		if err := c.upgradeIfNeeded(r); err != nil {
			return out, err
		}
	}
	// The write of a session that has moved would take the session back. A
	// client that has asked to close its session never resumes it, so that request cannot be stale.
	if c.mayHaveMoved && r.Op != jute.OpCloseSession {
		return out, errOwnerUnknown
	}
	if !c.mayAddToJob() {
		return out, nil
	}
	c.addToJob(frame, int(c.whoBytes))
	c.largestWrite = max(c.largestWrite, int32(len(frame)))
	switch {
	case r.Op == jute.OpCloseSession:
		c.phase = closing
	case r.Op == jute.OpMulti, txn.IsCreate(r.Op):
		c.f.batch.job.creating += len(frame)
		c.creating += uint32(len(frame))
	}
	return out, nil
}

// isMixedBurst reports whether frames starts with many reads and writes. Their
// sender is after throughput, and answering the first reads at once would cost it
// a further send now, and its next burst would come in two pieces.
func isMixedBurst(frames []byte) bool {
	const least, most = 16, 64
	hasWrite := false
	for seen := 1; seen <= most; seen++ {
		op, end := request.Peek(frames)
		if end == 0 || !(request.PathReads | request.PathWrites).Has(op) {
			break
		}
		hasWrite = hasWrite || request.PathWrites.Has(op)
		if hasWrite && seen >= least {
			return true
		}
		frames = frames[end:]
	}
	return false
}
