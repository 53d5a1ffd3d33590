package frontend

import (
	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/watch"
)

// read is dispatch for a request for which request.IsNodeRead holds.
func (c *connection) read(out []byte, r request.Request, frame []byte) []byte {
	f := c.f
	isIdle := c.inFlight.Items == 0
	if !isIdle || f.batch.keepTogether {
		if size, watched, ok := c.mayFollowWrites(r); ok {
			c.addReadToJob(frame, size, watched)
			return out
		}
	}
	if !isIdle {
		c.keepWaiting(forReplies)
		return out
	}
	if f.batch.tight && !c.awaitRoom(c.expectedReply(r, f.loop.SmallOutput())) {
		return out
	}
	extended, wanted := f.reader.AppendReply(out, r, c.who)
	if wanted.Kind != 0 && !c.watch(wanted.Path, wanted.Kind, openToNew) {
		return request.AppendReply(out, r.Xid, f.reader.Tree.Zxid(), watchRefused)
	}
	return extended
}

// mayFollowWrites reports whether a read may go to the apply stage. It may not if its reply might have to be put
// off or its watch refused, since only a frontend can do that. It also returns the memory that those two need.
func (c *connection) mayFollowWrites(r request.Request) (replySize, watchSize int, ok bool) {
	most := c.f.state.Limits.PassedOnReply
	if c.f.batch.tight {
		most = c.f.loop.SmallOutput() - int(c.inFlight.Bytes)
	}
	replySize = c.expectedReply(r, most)
	d := jute.NewDecoder(r.Body)
	path, wantsWatch := d.Buffer(), d.Bool()
	if !wantsWatch {
		return replySize, 0, replySize <= most
	}
	return replySize, watch.Cost(path), replySize <= most && c.hasRoomToWatch(path, openToNew)
}

func (c *connection) addReadToJob(frame []byte, replySize, watchSize int) {
	if c.mayAddToJob() {
		c.addToJob(frame, replySize)
		c.f.batch.job.promisedWatches += watchSize
		c.promiseWatches(watchSize)
	}
}

// expectedReply is the size of the reply to a read, allowing for the
// connection's writes in flight. If it is above enough, it may be too low.
func (c *connection) expectedReply(r request.Request, enough int) int {
	const headerAndStat = 96
	if r.Op == jute.OpPing || r.Op == jute.OpExists {
		return headerAndStat
	}
	t, d := c.f.reader.Tree, jute.NewDecoder(r.Body)
	path := d.Buffer()
	if r.Op == jute.OpGetData {
		return headerAndStat + max(int(c.largestWrite), t.DataSizeBound(path))
	}
	size := headerAndStat + int(c.creating)
	if id := t.Find(path); id != 0 {
		size += t.ChildrenSize(id, enough)
	}
	return size
}
