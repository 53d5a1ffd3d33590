package pipeline

import (
	"rookery/jute"
	"rookery/watch"
)

// A client is made to wait before its request takes memory, and never closed for having asked.
// What goes on to the later stages needs credit, and a large reply needs room among the unsent output.

// starved are a shard's clients that wait in the lines of one term.
type starved struct{ forCredit, forRoom waiters }

// awaitCredit reports whether c may start a job, and else holds it until its turn.
func (c *client) awaitCredit() (granted bool) {
	s := c.shard
	return s.waiting().forCredit.admit(c, &s.counts.starved)
}

// awaitRoom reports whether c may be sent a reply of this size, and else holds it until its turn. c has
// nothing in flight, and so needs no credit. If it needed both, it could lose one turn while it waited for the other.
func (c *client) awaitRoom(size int) (granted bool) {
	s := c.shard
	return size <= c.shard.loop.SmallOutput() || s.waiting().forRoom.admit(c, &s.counts.delayed)
}

// waiting needs a term.
func (s *shard) waiting() *starved {
	if s.starved == nil {
		t := s.term
		s.starved = &starved{waiters{line: &t.creditLine, reason: forCredit}, waiters{line: &t.roomLine, reason: forRoom}}
	}
	return s.starved
}

// serveWaiters gives out the turns that are due.
func (s *shard) serveWaiters() {
	if s.starved != nil {
		s.starved.forRoom.serve(s)
		s.starved.forCredit.serve(s)
	}
}

// read is dispatch for a request for which isNodeRead holds.
func (c *client) read(out []byte, r request, frame []byte) []byte {
	s, p := c.shard, c.shard.p
	idle := c.inFlight.Items == 0
	if (!idle || s.keepTogether) && c.passOnRead(r, frame) {
		return out
	}
	if !idle {
		c.keepWaiting(forReplies)
		return out
	}
	if s.tight && !c.awaitRoom(c.expectedReply(r, c.shard.loop.SmallOutput())) {
		return out
	}
	extended, armed := p.appendNodeRead(out, r, c.who)
	if armed.kind != 0 && !c.watch(armed.path, armed.kind, openToNew) {
		return jute.EndFrame(beginReply(out, r.Xid, p.tree.Zxid(), watchRefused))
	}
	return extended
}

// passOnRead adds a read to the job, or holds the connection until it can. It does neither, and returns
// false, if the reply may have to be put off or the watch refused, since the apply stage cannot do that.
func (c *client) passOnRead(r request, frame []byte) bool {
	most := maxPassedOnReply
	if c.shard.tight {
		most = c.shard.loop.SmallOutput() - int(c.inFlight.Bytes)
	}
	size := c.expectedReply(r, most)
	d := jute.NewDecoder(r.body)
	path, wantsWatch := d.Buffer(), d.Bool()
	if size > most || wantsWatch && !c.hasRoomToWatch(path, openToNew) {
		return false
	}
	if c.enqueue(frame, size) && wantsWatch {
		c.job.promisedWatches += watch.Cost(path)
		c.promiseWatches(watch.Cost(path))
	}
	return true
}

// expectedReply is the size of the reply to a read, allowing for the
// connection's writes in flight. If it is above enough, it may be too low.
func (c *client) expectedReply(r request, enough int) int {
	const headerAndStat = 96
	if r.Op == jute.OpPing || r.Op == jute.OpExists {
		return headerAndStat
	}
	tree, d := c.shard.p.tree, jute.NewDecoder(r.body)
	path := d.Buffer()
	if r.Op == jute.OpGetData {
		return headerAndStat + max(c.largestWrite, tree.DataSizeBound(path))
	}
	size := headerAndStat + c.creating
	if id := tree.Find(path); id != 0 {
		size += tree.ChildrenSize(id, enough)
	}
	return size
}
