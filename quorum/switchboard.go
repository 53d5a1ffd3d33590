package quorum

import (
	"sync"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/internal/wire"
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
}

func (s *switchboard) Forward(packets []byte) { s.forward(0, packets) }

func (s *switchboard) Forwarded(from replication.LinkID, packets []byte) bool {
	return s.forward(from, packets)
}

// forward refuses what would make the leader drop this follower.
func (s *switchboard) forward(from replication.LinkID, packets []byte) bool {
	syncs, verdicts, wellFormed := wire.CountQuestions(packets)
	s.mu.Lock()
	defer s.mu.Unlock()
	if from != 0 && (!wellFormed || len(s.syncs)+len(s.verdicts) > maxAwaited || s.leader.forwarding.Load() > maxRelayed) {
		return false
	}
	for range syncs {
		s.syncs = append(s.syncs, from)
	}
	for range verdicts {
		s.verdicts = append(s.verdicts, from)
	}
	s.leader.Forward(packets)
	return true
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
