package scheduler

import (
	"sync"
	"time"
)

// System is the Scheduler of a real server.
type System struct{}

var processStart = time.Now()

// Now counts from the start of the process.
func (System) Now() Instant { return time.Since(processStart) }

// WallClock implements Scheduler.
func (System) WallClock() time.Time { return time.Now() }

// Go implements Scheduler.
func (System) Go(task func()) { go task() }

// Yield does nothing.
func (System) Yield() {}

// NewLock implements Scheduler.
func (System) NewLock() Lock { return new(sync.Mutex) }

// NewSignal implements Scheduler.
func (System) NewSignal() Signal { return &channelSignal{raised: make(chan struct{}, 1), alarm: Never} }

type channelSignal struct {
	raised chan struct{}

	// These belong to the waiter. The timer raises the signal, so that a wait is a plain receive.
	timer *time.Timer
	alarm Instant
}

func (s *channelSignal) Raise() {
	select {
	case s.raised <- struct{}{}:
	default:
	}
}

func (s *channelSignal) Wait(deadline Instant) {
	switch {
	case deadline == Never:
		if s.alarm != Never {
			s.timer.Stop()
		}
	case s.timer == nil:
		s.timer = time.AfterFunc(deadline-System{}.Now(), s.Raise)
	case deadline != s.alarm || deadline <= (System{}).Now():
		s.timer.Reset(deadline - System{}.Now())
	}
	s.alarm = deadline
	<-s.raised
}
