// Package role is the one place that knows what a server's role means, and how it changes.
//
// It is a state machine. The server is in one Service, or in none, as while it looks for a leader:
//
//	none -> leader, follower, observer   the quorum's BeginService
//	none -> standalone                   the start of a server with no ensemble, and the end of a restore
//	none -> read-only                    after a while without a quorum, if that is enabled
//	any  -> none                         EndService, a change of history, Shutdown, or the start of another role
//
// Each request becomes a plan of steps. A step is one command to one kind of stage,
// and the next step waits for its answers. Requests are taken one at a time.
package role

import (
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/message"
)

// writePaths says, for each role, where the writes of the server's own clients go.
var writePaths = map[figures.Mode]message.WritePath{
	figures.Standalone: message.WritesSequenced,
	figures.Leader:     message.WritesSequenced,
	figures.Follower:   message.WritesForwarded,
	figures.Observer:   message.WritesForwarded,
	figures.ReadOnly:   message.WritesRefused,
}

// newService describes a role to the other stages. All of the history that is committed must have been applied.
func (m *Machine) newService(begin message.BeginService) *message.Service {
	s := &message.Service{Mode: begin.Mode, Writes: writePaths[begin.Mode], First: begin.First, Leader: begin.Leader, Uplink: begin.Uplink, Tracing: begin.Tracing}
	epoch := begin.Epoch
	switch begin.Mode {
	case figures.Standalone:
		s.Alone, s.First = true, m.state.Watermarks.Applied.Get()+1
		if s.First.Counter() == 0 {
			s.First++
		}
		epoch = s.First.Epoch()
	case figures.Leader:
		s.RefusesClients, epoch = !m.options.LeaderServes, s.First.Epoch()
	}
	s.EpochStart = jute.NewZxid(epoch, 0)
	return s
}
