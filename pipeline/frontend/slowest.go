package frontend

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

const (
	slowestKept   = 8
	slowestPeriod = 30 * time.Second
)

// slowest holds the slowest requests of this period and of the one before, slowest first.
type slowest struct {
	// floor is the time to beat until turn. Only the frontend reads these two.
	floor time.Duration
	turn  scheduler.Instant

	newer, older []figures.SlowRequest
}

// wants is all that most requests cost.
func (s *slowest) wants(now, began scheduler.Instant) bool {
	return now-began > s.floor || now >= s.turn
}

func (s *slowest) add(r *figures.SlowRequest) {
	if r.At >= s.turn {
		s.newer, s.older, s.floor, s.turn = s.older[:0], s.newer, 0, r.At+slowestPeriod
	}
	if s.newer == nil {
		s.newer = make([]figures.SlowRequest, 0, slowestKept)
	}
	place, _ := slices.BinarySearchFunc(s.newer, r.Took(), func(kept figures.SlowRequest, took time.Duration) int { return cmp.Compare(took, kept.Took()) })
	s.newer = slices.Insert(s.newer[:min(len(s.newer), slowestKept-1)], min(place, slowestKept-1), *r)
	if len(s.newer) == slowestKept {
		s.floor = s.newer[slowestKept-1].Took()
	}
}

func (s *slowest) list(now scheduler.Instant) []figures.SlowRequest {
	return slices.DeleteFunc(slices.Concat(s.newer, s.older), func(r figures.SlowRequest) bool { return now-r.At > 2*slowestPeriod })
}

func (c *connection) noteSlow(slow *figures.SlowRequest, r request.Request) {
	if r.Op == jute.OpPing && slow.Requests == 1 {
		return
	}
	s := &c.f.samples
	c.describeRequest(&slow.Request, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slowest.add(slow)
}

// noteSlowReads is for a batch that has been answered on the reactor.
func (c *connection) noteSlowReads(b *batch) {
	c.noteSlow(&figures.SlowRequest{Requests: int(b.answered), Read: c.f.loop.Now() - b.began}, request.Of(b.last))
}

// noteSlowJob takes the job's last replies. The zxid in the very last leads to the times of its batch of txns.
func (c *connection) noteSlowJob(j *job, replies []byte) {
	var named request.Request // Its last write, which the reads behind it have only waited for.
	for frames := j.frames.B; len(frames) > 0; {
		var r request.Request
		r, frames = request.Next(frames)
		if named.Op == 0 || !request.IsNodeRead(r.Op) {
			named = r
		}
	}
	zxid := c.f.state.Watermarks.Applied.Get()
	for len(replies) > 0 {
		var reply []byte
		reply, replies = nextReply(replies)
		zxid = jute.Zxid(binary.BigEndian.Uint64(reply[replyZxidAt:]))
	}

	now, since := c.f.loop.Now(), j.began
	until := func(at scheduler.Instant) time.Duration {
		spent := max(min(at, now)-since, 0)
		since += spent
		return spent
	}
	at := c.f.state.Timeline.Find(zxid, now)
	if at[shared.Applied] < j.began { // It had no txn to wait for, as may be so for a sync.
		at[shared.Appended] = now
	}
	slow := figures.SlowRequest{Requests: int(j.cost.Items)}
	slow.Order = until(at[shared.Appended])
	slow.Log = until(at[shared.Durable])
	slow.Commit = until(at[shared.Committed])
	slow.Apply = until(at[shared.Applied])
	slow.Reply = until(now)
	c.noteSlow(&slow, named)
}
