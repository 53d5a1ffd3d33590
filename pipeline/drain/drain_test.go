package drain

import (
	"testing"
	"time"

	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
)

func withConnections(t *testing.T, count jute.SessionID) *Stage {
	state := stagetest.NewState(t)
	for session := range count {
		state.Connections.Attach(&message.Conn{Session: session})
	}
	return New(state)
}

// fractions steps at each deadline, and returns what the frontends are told, in hundredths, and the time of the last Step.
func (s *Stage) fractions(request message.ForDrain) (percents []int, last scheduler.Instant) {
	s.Tell(request)
	for now := scheduler.Instant(0); now != scheduler.Never; now = s.Deadline() {
		var out Out
		s.Step(now, &out)
		if dismiss, ok := out.ToFrontends.(message.Dismiss); ok {
			percents = append(percents, int(dismiss.Fraction*100+0.5))
		}
		last = now
	}
	return percents, last
}

func TestThePace(t *testing.T) {
	for _, tt := range []struct {
		name     string
		request  message.ForDrain
		want     []int
		last     scheduler.Instant
		draining bool
	}{
		{"a drain goes at its rate", message.Drain{PerSecond: 1000}, []int{25, 50, 75, 100}, 30 * time.Millisecond, true},
		{"or faster, to end in time", message.Drain{PerSecond: 1, Within: 2 * interval}, []int{50, 100}, interval, true},
		{"a rebalance closes the surplus, and ends", message.Rebalance{Rebalance: replication.Rebalance{Share: 30, Duration: 2 * interval}},
			[]int{13, 25}, 2*interval + settling, false},
		{"a member below its share closes none", message.Rebalance{Rebalance: replication.Rebalance{Share: 50}}, []int{0}, settling, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := withConnections(t, 40)
			got, last := s.fractions(tt.request)
			stagetest.Want(t, got, tt.want...)
			stagetest.Equal(t, "last step", last, tt.last)
			stagetest.Equal(t, "turns clients away", s.state.Admission.Load() != nil, tt.draining)
		})
	}
}

func TestWhatEndsADrain(t *testing.T) {
	s := withConnections(t, 1)
	s.fractions(message.Drain{PerSecond: 1000})
	s.fractions(message.Rebalance{})
	stagetest.Equal(t, "draining after a rebalance", s.state.IsDraining(), true)
	s.fractions(message.Undrain{})
	stagetest.Equal(t, "draining after undrain", s.state.IsDraining(), false)
	s.fractions(message.Drain{PerSecond: 1000, Within: time.Second})
	s.fractions(message.Undrain{})
	stagetest.Equal(t, "a stopping server draining after undrain", s.state.IsDraining(), true)
}
