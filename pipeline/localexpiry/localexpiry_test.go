package localexpiry

import (
	"testing"
	"time"

	"rookery/internal/scheduler"
	"rookery/internal/testing/stagetest"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

func TestWhenALocalSessionExpires(t *testing.T) {
	const ms = time.Millisecond
	for _, tt := range []struct {
		name string
		// halfway runs at 500 ms. The timeout is a second, and the stage looks every 100 ms.
		halfway func(*shared.State, *message.Conn)
		want    []scheduler.Instant
		counted int64
	}{
		{"a silent one, just after its timeout", func(*shared.State, *message.Conn) {}, []scheduler.Instant{1200 * ms}, 1},
		{"a touch starts the timeout again", (*shared.State).Touch, []scheduler.Instant{1700 * ms}, 1},
		{"one that the server keeps waiting gets one timeout more", func(s *shared.State, c *message.Conn) {
			c.KeptWaitingSince.Store(int64(500 * ms))
			s.Touch(c)
		}, []scheduler.Instant{2600 * ms}, 1},
		{"one with no connection is only counted", func(s *shared.State, c *message.Conn) { s.Connections.Detach(c) }, nil, 1},
		{"one that was closed never does", func(s *shared.State, c *message.Conn) { s.Local.Remove(c.Session) }, nil, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			state, conn := stagetest.NewState(t), &message.Conn{Session: stagetest.Session, TimeoutMillis: 1000}
			state.Local.Enable(800 * ms)
			conn.Local.Store(state.Local.Open(conn.Session, conn.TimeoutMillis, true))
			state.Connections.Attach(conn)
			s := New(state, 0)
			var got []scheduler.Instant
			for now := 50 * ms; now < 5*time.Second; now += 50 * ms { // Every other Step comes before the deadline.
				var out Out
				s.Step(now, &out)
				if len(out.Expired) > 0 {
					stagetest.Want(t, out.Expired, conn)
					got = append(got, now)
				}
				if now == 500*ms {
					tt.halfway(state, conn)
				}
			}
			stagetest.Want(t, got, tt.want...)
			stagetest.Equal(t, "expired", s.Expired(), tt.counted)
			stagetest.Equal(t, "deadline", s.Deadline(), 5*time.Second)
		})
	}
}
