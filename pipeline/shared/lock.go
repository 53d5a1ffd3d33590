package shared

import (
	"sync"
	"sync/atomic"
)

// apart keeps what lies before it and after it off one cache line, and off a pair that the processor fetches together.
type apart [128]byte

// treeLock is a readers-writer lock whose regular readers write to no common cache line.
//
// Each of them has a seat, which is a mutex of its own. A writer takes the gate and then every seat, so holding a seat
// or a read lock on the gate keeps it out. A regular reader that meets a writer waits at the gate, as every other
// reader always does. That makes the lock fair: all who wait there go before the next write.
type treeLock struct {
	seats []*seat
	// writing turns readers to the gate, so that all the seats empty at once and not each in turn. Safety does not rest on it.
	writing atomic.Bool
	_       apart
	gate    sync.RWMutex
	// waiting counts the regular readers that wait at the gate.
	waiting atomic.Int32
	_       apart
}

// seat belongs to one goroutine.
type seat struct {
	mu sync.Mutex
	// isTaken is whether its reader holds mu, and not the gate.
	isTaken bool
}

func (l *treeLock) lockSeat(s *seat) {
	s.isTaken = !l.writing.Load() && s.mu.TryLock()
	if !s.isTaken {
		l.waiting.Add(1)
		l.gate.RLock()
		l.waiting.Add(-1)
	}
}

func (l *treeLock) unlockSeat(s *seat) {
	if s.isTaken {
		s.isTaken = false
		s.mu.Unlock()
	} else {
		l.gate.RUnlock()
	}
}

func (l *treeLock) lockAll() {
	l.gate.Lock()
	l.writing.Store(true)
	for _, s := range l.seats {
		s.mu.Lock()
	}
}

func (l *treeLock) unlockAll() {
	for _, s := range l.seats {
		s.mu.Unlock()
	}
	l.writing.Store(false)
	l.gate.Unlock()
}
