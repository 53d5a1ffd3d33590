// Package localexpiry is the stage that expires local sessions. Unlike
// global ones, they expire whatever the server's role is, and also while it has none.
package localexpiry

import (
	"sync/atomic"

	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Out lists the connections whose sessions have just expired.
type Out struct{ Expired []*message.Conn }

// Stage takes no messages: it goes by the touches in shared memory.
type Stage struct {
	state    *shared.State
	lastTick scheduler.Instant
	expired  atomic.Int64
}

// New needs local sessions to be enabled.
func New(state *shared.State, now scheduler.Instant) *Stage {
	return &Stage{state: state, lastTick: now}
}

// Expired counts the sessions that have expired. Any goroutine may call it.
func (s *Stage) Expired() int64 { return s.expired.Load() }

// Deadline returns when Step next has work.
func (s *Stage) Deadline() scheduler.Instant { return s.lastTick + s.state.Local.Interval() }

// Step lets time pass.
func (s *Stage) Step(now scheduler.Instant, out *Out) message.Progress {
	if now < s.Deadline() {
		return message.Idle
	}
	local := &s.state.Local
	expired := local.Advance(s.state.TakeTouches(&local.Heard, now), now-s.lastTick)
	s.lastTick = now
	s.expired.Add(int64(len(expired)))
	for _, session := range expired {
		if conn := s.state.Connections.Find(session); conn != nil {
			out.Expired = append(out.Expired, conn)
		}
	}
	return message.Idle
}
