// Package drain sends clients to the other servers at a steady pace: all of them before this server stops, or its
// surplus after another has returned. It keeps the time, and the frontends choose the moment for each connection.
package drain

import (
	"time"

	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

const (
	// interval is the time between two groups of closes.
	interval = 10 * time.Millisecond
	// settling is how long after its last close a rebalance still steers clients. Java's waits up to two seconds before it reconnects.
	settling = 3 * time.Second
)

// Out is what one Step has to tell the others.
type Out struct {
	// ToFrontends is for each of them.
	ToFrontends message.ForFrontend
}

// Stage is the drain stage. Any goroutine may call Tell.
type Stage struct {
	state *shared.State
	inbox mpsc.Queue[message.ForDrain]
	taken []message.ForDrain

	round int
	// The round closes fraction of the connections, evenly from began through duration.
	fraction float64
	began    scheduler.Instant
	duration time.Duration
	// nextGroup and admitAllAt are scheduler.Never if there is no such thing to do.
	nextGroup, admitAllAt scheduler.Instant
}

// New returns an idle stage.
func New(state *shared.State) *Stage {
	return &Stage{state: state, nextGroup: scheduler.Never, admitAllAt: scheduler.Never}
}

// Tell queues a request.
func (s *Stage) Tell(request message.ForDrain) { s.inbox.Push(request) }

// Deadline returns when Step next has work, if no message comes.
func (s *Stage) Deadline() scheduler.Instant { return min(s.nextGroup, s.admitAllAt) }

// Step has the frontends close the connections whose time has come.
func (s *Stage) Step(now scheduler.Instant, out *Out) message.Progress {
	s.taken = s.inbox.Drain(s.taken)
	for _, request := range s.taken {
		s.begin(request, now)
	}
	if now >= s.nextGroup {
		done := 1.0
		s.nextGroup = scheduler.Never
		if passed := now + interval - s.began; passed < s.duration {
			done, s.nextGroup = float64(passed)/float64(s.duration), now+interval
		}
		out.ToFrontends = message.Dismiss{Round: s.round, Fraction: done * s.fraction}
	}
	if now >= s.admitAllAt {
		s.admitAll()
	}
	return message.Idle
}

func (s *Stage) begin(request message.ForDrain, now scheduler.Instant) {
	if admission := s.state.Admission.Load(); admission != nil && admission.Stopping {
		return
	}
	connections := s.state.Connections.Len()
	switch request := request.(type) {
	case message.Drain:
		duration := time.Duration(connections) * time.Second / time.Duration(request.PerSecond)
		if request.Within > 0 {
			duration = min(duration, request.Within)
		}
		s.beginRound(message.Admission{Draining: true, Stopping: request.Within > 0}, 1, now, duration)
		if connections > 0 {
			s.state.Logger.Info("draining", "connections", connections, "duration", duration.Round(time.Millisecond))
		}
	case message.Rebalance:
		if s.state.IsDraining() {
			return
		}
		surplus := max(connections-int(request.Share), 0)
		s.beginRound(message.Admission{Share: int(request.Share)}, float64(surplus)/float64(max(connections, 1)), now, request.Duration)
		s.admitAllAt = now + request.Duration + settling
		s.state.Logger.Info("rebalancing", "connections", connections, "share", request.Share, "duration", request.Duration.Round(time.Millisecond))
	case message.Undrain:
		s.admitAll()
	}
}

func (s *Stage) beginRound(admission message.Admission, fraction float64, now scheduler.Instant, duration time.Duration) {
	s.round++
	s.state.TurnedAway.Clear()
	s.state.Admission.Store(&admission)
	s.fraction, s.began, s.duration, s.nextGroup, s.admitAllAt = fraction, now, duration, now, scheduler.Never
}

func (s *Stage) admitAll() {
	s.state.Admission.Store(nil)
	s.state.TurnedAway.Clear()
	s.nextGroup, s.admitAllAt = scheduler.Never, scheduler.Never
}
