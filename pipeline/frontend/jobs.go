package frontend

import (
	"github.com/valyala/bytebufferpool"

	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

var jobBuffers bytebufferpool.Pool

// job is a message.Job and what only its frontend needs of it. The frontend keeps it from the
// first request until the last reply, so the unanswered requests are still here when the server's role has ended.
type job struct {
	message.Job
	owner *connection
	// frames holds the requests. The later stages read it through Unanswered.
	frames *bytebufferpool.ByteBuffer
	cost   mpsc.Cost
	began  scheduler.Instant
	// These are this job's parts of its owner's.
	creating, promisedWatches int
	// inWindow is its part of the window's work.
	inWindow             work
	isLight, isHandshake bool
}

// mayAddToJob reports whether one more request may be sent on. If not, it makes the connection wait.
func (c *connection) mayAddToJob() bool {
	f := c.f
	if c.inFlight.Items >= int64(f.options.MaxRequestsInFlight) || c.inFlight.Bytes >= int64(f.state.Limits.ConnBytesInFlight) {
		f.counters.throttled++
		c.keepWaiting(forReplies)
		return false
	}
	return f.batch.job != nil || c.awaitWindow() && c.awaitCredit()
}

// addToJob copies in a request. extra is the memory that it will take beside its frame.
func (c *connection) addToJob(frame []byte, extra int) {
	b := &c.f.batch
	if b.job == nil {
		b.job = &job{owner: c, frames: jobBuffers.Get(), began: b.began}
		b.job.Job = message.Job{Conn: &c.Conn, From: c.socket.RemoteAddr().Addr(), Who: c.who, Local: c.Local.Load()}
	}
	j, size := b.job, int64(len(frame)+extra)
	j.frames.B = jute.AppendBuffer(j.frames.B, frame)
	j.cost.Items++
	j.cost.Bytes += size
	c.inFlight.Items++
	c.inFlight.Bytes += size
}

// sendJob sends on the requests that have been gathered, if any.
func (c *connection) sendJob() {
	f, j := c.f, c.f.batch.job
	if j == nil {
		return
	}
	f.batch.job, j.Unanswered = nil, j.frames.B
	f.state.Credits.Reserve(j.cost)
	f.passOn(j)
}

func (f *Frontend) passOn(j *job) {
	j.SentIn = f.service
	f.jobs.Push(j)
	f.Out.Jobs = append(f.Out.Jobs, &j.Job)
	f.askForStep()
}

// sendSessionRequest sends on a createSession or a resume, in a job of its own.
func (c *connection) sendSessionRequest(op jute.Op) {
	c.gatherSessionRequest(op)
	c.sendJob()
}

func (c *connection) gatherSessionRequest(op jute.Op) {
	c.sendJob()
	header := jute.RequestHeader{Op: op}
	if op == request.OpResume {
		header.Xid = txn.ResumeXid(c.f.state.Resumes.Add(1))
	}
	c.addToJob(jute.AppendInt32(header.Append(nil), c.TimeoutMillis), 0)
}

// endJob takes a job back from the later stages, answered or not.
func (f *Frontend) endJob(j *job) {
	c := j.owner
	switch {
	case j.Dropped:
		c.socket.Finish(errSessionMoved)
	case len(j.Unanswered) > 0:
		c.socket.Finish(errOutcomeUnknown)
	default:
		f.figures.Update(func(p *published) { c.countAnswered(p, &p.Updates, j.cost.Items, j.began) })
	}
	f.leaveWindow(j)
	if cap(j.frames.B) <= message.MaxPooled {
		jobBuffers.Put(j.frames)
	}
	if j.isHandshake {
		f.endHandshake()
	}
	f.state.Credits.Return(j.cost)
	if f.state.CreditLine.First() >= 0 {
		f.noteLineMoved()
	}

	c.inFlight.Items -= j.cost.Items
	c.inFlight.Bytes -= j.cost.Bytes
	c.creating -= uint32(j.creating)
	if c.inFlight.Items == 0 {
		c.largestWrite = 0
	}
	switch isClosed := c.IsClosed.Load(); {
	case !isClosed:
		c.promiseWatches(-j.promisedWatches)
	case c.inFlight.Items == 0:
		f.state.Connections.Detach(&c.Conn)
	}
	if c.wait == forReplies {
		c.stopWaiting()
	}
	c.closeIfDismissed()
}
