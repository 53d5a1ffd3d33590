package quorum

import (
	"sync"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

const (
	// maxRelayed is how much may wait for the link to the leader before an observer that adds to it is dropped.
	maxRelayed = 128 << 20
	// maxAwaited does the same for the answers that the leader owes.
	maxAwaited = 1 << 20
)

// switchboard implements core.Switchboard. Its lock makes the order of the askers that of the packets.
type switchboard struct {
	leader *outbox

	mu              sync.Mutex
	syncs, verdicts []replication.LinkID
	// touched has each session once, and is emptied by each of the leader's pings.
	touched map[jute.SessionID]int32
	// owners has the link on which each live session last resumed, if it has through this follower.
	owners map[jute.SessionID]replication.LinkID
}

func newSwitchboard(leader *outbox) *switchboard {
	return &switchboard{leader: leader, touched: map[jute.SessionID]int32{}, owners: map[jute.SessionID]replication.LinkID{}}
}

func (s *switchboard) Forward(packets []byte) { s.forward(0, packets) }

func (s *switchboard) Forwarded(from replication.LinkID, packets []byte) bool {
	return s.forward(from, packets)
}

// forward refuses what would make the leader drop this follower.
func (s *switchboard) forward(from replication.LinkID, packets []byte) bool {
	if from != 0 && !wellFormed(packets) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if from != 0 && (len(s.syncs)+len(s.verdicts) > maxAwaited || s.leader.forwarding.Load() > maxRelayed) {
		return false
	}
	for rest := packets; len(rest) > 0; {
		var f wire.Forwarded
		f, rest, _ = wire.NextForwarded(rest)
		switch {
		case f.Resumes:
			s.verdicts, s.owners[f.Session] = append(s.verdicts, from), from
		case f.Op == jute.OpSync:
			s.syncs = append(s.syncs, from)
		case s.hasMoved(&f, from):
			s.leader.Forward(packets[:len(packets)-len(rest)-len(f.Packet)])
			s.leader.Forward(f.AppendRefusal(nil))
			packets = rest
		}
	}
	s.leader.Forward(packets)
	return true
}

func wellFormed(packets []byte) (ok bool) {
	for ok = true; ok && len(packets) > 0; {
		_, packets, ok = wire.NextForwarded(packets)
	}
	return ok
}

// hasMoved does for this follower and its observers what the leader does for the rest: to it they are one
// server. As on a leader, a client that has asked to close its session may do so from anywhere.
func (s *switchboard) hasMoved(f *wire.Forwarded, from replication.LinkID) bool {
	owner, resumed := s.owners[f.Session]
	return resumed && owner != from && f.Op != jute.OpCloseSession
}

func (s *switchboard) SessionEnded(session jute.SessionID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.owners, session)
}

func (s *switchboard) NextSync() replication.LinkID    { return s.next(&s.syncs) }
func (s *switchboard) NextVerdict() replication.LinkID { return s.next(&s.verdicts) }

func (s *switchboard) next(askers *[]replication.LinkID) (asker replication.LinkID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*askers) > 0 {
		asker, *askers = (*askers)[0], (*askers)[1:]
	}
	return asker
}

func (s *switchboard) Touch(touches []replication.Touch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, touch := range touches {
		s.touched[touch.Session] = touch.TimeoutMillis
	}
}

func (s *switchboard) Touches() []replication.Touch {
	s.mu.Lock()
	defer s.mu.Unlock()
	touches := make([]replication.Touch, 0, len(s.touched))
	for session, timeout := range s.touched {
		touches = append(touches, replication.Touch{Session: session, TimeoutMillis: timeout})
	}
	clear(s.touched)
	return touches
}

// LinkClosed keeps the link's places in the queues, since the leader will still answer.
func (s *switchboard) LinkClosed(replication.LinkID) {}
