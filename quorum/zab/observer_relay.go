package zab

import (
	"sync"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// An observer that sends a request while either bound is passed is dropped.
const (
	// maxRelayed bounds the bytes that wait to be written to the leader.
	maxRelayed = 128 << 20
	// maxAwaited bounds the answers that the leader owes.
	maxAwaited = 1 << 20
)

// ownClients stands where an observer's link would, for a request from one of the follower's own clients.
const ownClients replication.LinkID = 0

// observerRelay merges the requests of an observer master and of its observers onto the one link to the leader.
// It is the replication.Uplink of the master's own pipeline, and the replication.Sequencer of the observers' links.
//
// The leader's SYNC and REVALIDATE answers do not say who asked, but they come in the order of the requests.
// So the relay keeps a queue of who asked for each kind. Any goroutine may call it: its lock is held while it
// forwards, which keeps those queues in the order of the packets.
type observerRelay struct {
	leader Uplink

	mu sync.Mutex
	// syncs and revalidations list who waits for a SYNC and for a REVALIDATE, oldest first.
	syncs, revalidations []replication.LinkID
	// touches has each session that the observers have heard from, once, in the order of arrival.
	// touchIndex finds a session in it. Each PING from the leader empties both.
	touches    []replication.Touch
	touchIndex map[jute.SessionID]int
	// owners has the link on which each live session last resumed, if it resumed through this follower.
	owners map[jute.SessionID]replication.LinkID
}

func newObserverRelay(leader Uplink) *observerRelay {
	return &observerRelay{leader: leader, touchIndex: map[jute.SessionID]int{}, owners: map[jute.SessionID]replication.LinkID{}}
}

// Forward takes the requests of the follower's own clients. The pipeline's credits bound those.
func (r *observerRelay) Forward(packets []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forward(ownClients, packets)
}

// Forwarded takes an observer's requests. It refuses those that would make the leader drop this follower.
func (r *observerRelay) Forwarded(from replication.LinkID, packets []byte) bool {
	if !wellFormed(packets) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.syncs)+len(r.revalidations) > maxAwaited || r.leader.Unsent() > maxRelayed {
		return false
	}
	r.forward(from, packets)
	return true
}

// forward needs the lock.
func (r *observerRelay) forward(from replication.LinkID, packets []byte) {
	for rest := packets; len(rest) > 0; {
		var f wire.Forwarded
		f, rest, _ = wire.NextForwarded(rest)
		switch {
		case f.Resumes:
			r.revalidations, r.owners[f.Session] = append(r.revalidations, from), from
		case f.Op == jute.OpSync:
			r.syncs = append(r.syncs, from)
		case r.hasMoved(&f, from):
			r.leader.Forward(packets[:len(packets)-len(rest)-len(f.Packet)])
			r.leader.Forward(f.AppendRefusal(nil))
			packets = rest
		}
	}
	r.leader.Forward(packets)
}

func wellFormed(packets []byte) (ok bool) {
	for ok = true; ok && len(packets) > 0; {
		_, packets, ok = wire.NextForwarded(packets)
	}
	return ok
}

// hasMoved reports whether a request comes from a server that its session has left. The leader cannot tell,
// because it sees this follower and its observers as one server. As on a leader, closeSession is allowed from anywhere.
// A marked stream does tell the leader where its requests come from.
func (r *observerRelay) hasMoved(f *wire.Forwarded, from replication.LinkID) bool {
	owner, resumed := r.owners[f.Session]
	return resumed && owner != from && !f.Stream.IsMarked() && f.Op != jute.OpCloseSession
}

// sessionEnded frees what is kept for a session.
func (r *observerRelay) sessionEnded(session jute.SessionID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.owners, session)
}

// nextSync and nextRevalidation return the link that the leader's next such answer is for, or ownClients.
func (r *observerRelay) nextSync() replication.LinkID         { return r.next(&r.syncs) }
func (r *observerRelay) nextRevalidation() replication.LinkID { return r.next(&r.revalidations) }

func (r *observerRelay) next(askers *[]replication.LinkID) replication.LinkID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*askers) == 0 {
		return ownClients
	}
	asker := (*askers)[0]
	*askers = (*askers)[1:]
	return asker
}

// Touch keeps an observer's touches for the answer to the leader's next PING.
func (r *observerRelay) Touch(touches []replication.Touch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, touch := range touches {
		if i, known := r.touchIndex[touch.Session]; known {
			r.touches[i] = touch
			continue
		}
		r.touchIndex[touch.Session] = len(r.touches)
		r.touches = append(r.touches, touch)
	}
}

// takeTouches returns the sessions that the observers have heard from since the last call.
func (r *observerRelay) takeTouches() []replication.Touch {
	r.mu.Lock()
	defer r.mu.Unlock()
	touches := r.touches
	r.touches = nil
	clear(r.touchIndex)
	return touches
}

// LinkClosed keeps the link's places in the queues, since the leader will still answer.
func (r *observerRelay) LinkClosed(replication.LinkID) {}
