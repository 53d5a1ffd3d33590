package frontend

import (
	"time"

	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Connections are held through an election, with their watches and their unanswered requests. They are sent nothing
// until the next Service, since what a server applies while it syncs may yet be taken back. See withhold.go.

const (
	// electionGrace is how long after the end of a Service a new handshake waits for the next.
	electionGrace = time.Second
	// deadlineSlack is how late a reactor may act on a deadline.
	deadlineSlack = 100 * time.Millisecond
)

// pause is when the last Service stopped taking requests, if there has been one.
type pause struct {
	happened bool
	at       scheduler.Instant
}

// hold lasts from the end of one Service to the start of the next.
type hold struct {
	ended *message.Service
	// seen is the zxid through which events were sent, from the tree of that generation.
	seen       jute.Zxid
	generation int
	withheld
}

func (f *Frontend) pauseClients() { f.service, f.paused = nil, pause{happened: true, at: f.loop.Now()} }

func (f *Frontend) holdClients(command message.HoldClients) {
	closeAll := command.CloseAll
	contents := f.lockTree()
	f.hold = &hold{ended: command.Ended, seen: contents.Zxid(), generation: contents.Generation, withheld: newWithheld(len(f.state.Frontends))}
	f.unlockTree()
	f.longList = shared.LongList{}                  // The tree may now be replaced.
	if closeAll || !command.Ended.Tracing.Enabled { // Apply has let go of the jobs.
		f.giveUpJobs()
	}
	for c := range f.openConnections() {
		// A client gives up after two thirds of its timeout, and may have been silent for one already.
		limit := min(c.Timeout()/4, c.Timeout()/3-deadlineSlack) - (f.loop.Now() - f.paused.at)
		switch {
		case c.phase == greeting, c.phase == answeringCommand:
		case closeAll, limit <= 0:
			c.socket.Finish(message.ErrNotServing)
		default:
			c.waitForService()
			c.socket.CloseAfter(limit, message.ErrNotServing)
		}
	}
}

// waitForService counts against the session, since no leader is there to be told otherwise.
func (c *connection) waitForService() {
	c.setWait(forService)
	c.KeptWaitingSince.Store(0)
	c.socket.Hold()
}

// awaitElection keeps a handshake waiting while an election is young, and else turns it
// away. A client that is turned away sleeps for longer than most elections take.
func (c *connection) awaitElection(timeoutMillis int32) {
	var grace time.Duration
	if c.f.state.Service.Load() != nil { // Monitoring already shows the role, and this frontend is about to hear of it.
		grace = electionGrace
	} else if paused := c.f.paused; paused.happened {
		grace = paused.at + electionGrace - c.f.loop.Now()
	}
	limit := min(grace, time.Duration(timeoutMillis)*time.Millisecond/8)
	if limit <= 0 {
		c.socket.Close(message.ErrNotServing)
		return
	}
	c.waitForService()
	c.socket.CloseAfter(limit, message.ErrNotServing)
}

// serveClients sends the held connections what they have missed, sends on again the requests that the history lacks,
// and then takes new ones.
func (f *Frontend) serveClients(service *message.Service) {
	contents := f.lockTree()
	h := f.hold
	f.service, f.hold = service, nil
	if h == nil {
		f.unlockTree()
	} else {
		// Another generation means a SNAP, or a sync that was taken back. Neither shows its txns.
		isSameTree := h.generation == contents.Generation
		isTraced := isSameTree && service.Follows(h.ended)
		f.reviewHeld(h, isSameTree, isTraced)
		f.unlockTree()
		f.deliverResult(h.result, f.loop.FlushIfLarge)
		f.resumeJobs(isTraced)
	}
	for c := range f.openConnections() {
		switch {
		case c.wait != forService:
		case c.phase == greeting:
			c.socket.CloseAfter(f.options.HandshakeTimeout, errHandshakeTimeout)
			c.stopWaiting()
		case service.RefusesClients:
			c.socket.Finish(message.ErrNotServing)
		case c.phase == opening:
			c.socket.ClearDeadline()
			c.keepWaiting(forReplies)
		default:
			c.socket.ClearDeadline()
			c.stopWaiting()
		}
	}
}

// reviewHeld closes the held connections that the new Service cannot take over, and leaves in h what the others must be
// sent. It needs the tree's lock. It asks the leader nothing: a resume would take back a session that has moved.
func (f *Frontend) reviewHeld(h *hold, isSameTree, isTraced bool) {
	t, isReadOnly := f.reader.Tree, f.isReadOnly()
	isWhole := isSameTree && !h.overflowed && !isReadOnly
	if !isWhole {
		f.discard(&h.withheld)
	}
	for c := range f.openConnections() {
		switch isLocal := c.Local.Load(); {
		case c.phase == greeting, c.phase == answeringCommand:
		case isReadOnly, t.Zxid() < h.seen:
			c.socket.Finish(message.ErrNotServing)
		case c.phase == opening && !isTraced: // Its password may be of a kind that this leader refuses.
			c.socket.Finish(errOutcomeUnknown)
		case isLocal && !f.state.Local.Has(c.Session), !isLocal && !isSameTree && !t.HasSession(c.Session):
			c.socket.Finish(errSessionEnded)
		case !isLocal && !isTraced: // A local session cannot move.
			c.mayHaveMoved = true
		}
	}
	if !isWhole {
		f.inferChanges(h.result, h.seen)
	}
}

// resumeJobs sends on again the requests that are still unanswered. With tracing, none of them has a txn or can get one.
func (f *Frontend) resumeJobs(isTraced bool) {
	if !isTraced || f.service.RefusesClients {
		f.giveUpJobs()
		return
	}
	for range f.jobs.Len() {
		j := f.jobs.Pop()
		if j.Dropped || !j.owner.socket.IsOpen() {
			f.endJob(j)
		} else {
			f.counters.resent++
			f.passOn(j)
		}
	}
}

// giveUpJobs closes the connections that have unanswered requests.
func (f *Frontend) giveUpJobs() {
	for !f.jobs.Empty() {
		f.endJob(f.jobs.Pop())
	}
}

// leaseHolds reports whether a connection's requests may be taken. If not, it makes the connection wait. The others may
// have elected another leader and expired the session, so not even a ping may be answered.
func (c *connection) leaseHolds() bool {
	if c.f.loop.Now() < scheduler.Instant(c.f.state.LeaseEnd.Load()) {
		return true
	}
	c.keepWaiting(forLease)
	c.touch()
	return false
}

func (f *Frontend) resumeAfterLease() {
	if f.waiting[forLease] == 0 {
		return
	}
	for c := range f.openConnections() {
		if c.wait == forLease {
			c.stopWaiting()
		}
	}
}
