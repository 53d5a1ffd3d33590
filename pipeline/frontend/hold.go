package frontend

import (
	"time"

	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Connections are held through an election, with their watches. They are sent nothing
// until the next Service, since what a learner applies while it syncs may yet be taken back.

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

// hold is what the held connections have not been told.
type hold struct {
	// seen is the zxid through which events were sent, from the tree of that generation.
	seen       jute.Zxid
	generation int
	// missed has the changes since then that concern a watch. It is nil once they pass Limits.Withheld.
	missed *message.Result
}

func (f *Frontend) pauseClients() { f.service, f.paused = nil, pause{happened: true, at: f.loop.Now()} }

// holdClients comes when the later stages have let go of every job.
func (f *Frontend) holdClients(closeAll bool) {
	contents := f.lockTree()
	f.hold = &hold{seen: contents.Zxid(), generation: contents.Generation, missed: new(message.Result)}
	f.unlockTree()
	for !f.jobs.Empty() {
		f.endOldestJob()
	}

	for c := range f.openConnections() {
		// A client gives up after two thirds of its timeout, and may have been silent for one already.
		limit := min(c.Timeout()/4, c.Timeout()/3-deadlineSlack) - (f.loop.Now() - f.paused.at)
		switch {
		case c.phase == greeting && c.wait == forCredit:
			c.stopWaiting() // It now waits for the election, as a new connection does.
		case c.phase == greeting, c.phase == answeringCommand:
		case c.phase != serving, closeAll, limit <= 0:
			c.socket.Finish(message.ErrNotServing)
		default:
			c.waitForService()
			c.socket.CloseAfter(limit, message.ErrNotServing)
		}
	}
}

// waitForService counts against the session, since no leader is there to be told otherwise.
func (c *connection) waitForService() {
	c.wait = forService
	c.KeptWaitingSince.Store(0)
	c.socket.Hold()
}

// awaitElection keeps a handshake waiting while an election is young, and else turns it
// away. A client that is turned away sleeps for longer than most elections take.
func (c *connection) awaitElection(timeoutMillis int32) {
	paused := c.f.paused
	limit := min(paused.at+electionGrace-c.f.loop.Now(), time.Duration(timeoutMillis)*time.Millisecond/8)
	if !paused.happened || limit <= 0 {
		c.socket.Close(message.ErrNotServing)
		return
	}
	c.waitForService()
	c.socket.CloseAfter(limit, message.ErrNotServing)
}

func (f *Frontend) withhold(result *message.Result, changes []message.Change) {
	h := f.hold
	for _, change := range changes {
		path := result.At(change.Path)
		if h.missed == nil || !f.watches.Concerns(path) {
			continue
		}
		change.Path = h.missed.Keep(path)
		h.missed.Changes = append(h.missed.Changes, change)
		if h.missed.Weight() > int64(f.state.Limits.Withheld) {
			h.missed = nil
		}
	}
}

// serveClients sends the held connections the events that they have missed, and then takes their requests.
func (f *Frontend) serveClients(service *message.Service) {
	contents := f.lockTree()
	h := f.hold
	if h != nil {
		f.reviewHeld(service)
		if h.missed == nil || h.generation != contents.Generation {
			h.missed = f.inferChanges(h.seen)
		}
	}
	f.service, f.hold = service, nil
	f.unlockTree()
	if h != nil {
		f.fire(h.missed, h.missed.Changes, f.loop.FlushIfLarge)
	}

	for c := range f.openConnections() {
		if c.wait != forService {
			continue
		}
		if c.phase == serving {
			c.socket.ClearDeadline()
		} else {
			c.socket.CloseAfter(f.options.HandshakeTimeout, errHandshakeTimeout)
		}
		c.stopWaiting()
	}
}

// reviewHeld closes the held connections that the new Service cannot take over. It asks the
// leader nothing: a REVALIDATE would take back a session that has moved.
func (f *Frontend) reviewHeld(service *message.Service) {
	t := f.reader.Tree
	for c := range f.openConnections() {
		switch isLocal := c.Local.Load(); {
		case c.phase != serving:
		case service.RefusesClients, service.Writes == message.WritesRefused, t.Zxid() < f.hold.seen:
			c.socket.Finish(message.ErrNotServing)
		case isLocal && !f.state.Local.Has(c.Session), !isLocal && !t.HasSession(c.Session):
			c.socket.Finish(errSessionEnded)
		default:
			c.heldThroughElection = !isLocal // A local session cannot move.
		}
	}
}
