package role

import (
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
)

// plan is one request on its way.
type plan struct {
	steps []step
	// awaited counts the answers that the last step still lacks, and done is the newest.
	awaited int
	done    message.Done

	begin  message.BeginService
	change message.ForSnapshot
	// call, if not nil, is answered with err at the end.
	call *message.Call
	err  error
}

// step gives a command, and returns how many stages will answer it.
type step func(*Machine) (answers int)

// The plans, and their parts.
var (
	// beginService starts the stages from back to front, so that each is ready before the one that feeds it.
	beginService  = []step{(*Machine).flushLog, (*Machine).endSync, (*Machine).recordSync, (*Machine).startWrites, (*Machine).serveClients, (*Machine).announce}
	beginReadOnly = []step{(*Machine).stopAnswering, (*Machine).startWrites, (*Machine).serveClients, (*Machine).announce}
	// stopService stops them from front to back, so that nothing is left in any queue. Until the last step the
	// frontends still send replies. What is unanswered by then is back in their hands, unless apply can find it in the next sync.
	stopService = []step{(*Machine).pauseClients, (*Machine).stopWrites, (*Machine).answerCommitted, (*Machine).holdClients}

	flush         = []step{(*Machine).flushLog, (*Machine).catchUp, (*Machine).reportFailure}
	changeHistory = []step{(*Machine).changeFiles, (*Machine).resetTree}
	shutDown      = []step{(*Machine).stopSnapshots}
)

// endService returns the steps that end the present Service, if there is one.
func (m *Machine) endService() []step {
	if m.service == nil {
		return nil
	}
	return stopService
}

func (m *Machine) takeStep() {
	p := m.plan
	if len(p.steps) > 0 {
		next := p.steps[0]
		p.steps = p.steps[1:]
		p.awaited = next(m)
		return
	}
	m.plan = nil
	if p.call != nil {
		p.call.Err = p.err
		m.out.Answered = append(m.out.Answered, p.call)
	}
}

func (m *Machine) flushLog() int {
	m.out.FlushLog = true
	return 1
}

func (m *Machine) catchUp() int {
	m.out.ToApply = message.CatchUp{}
	return 1
}

func (m *Machine) reportFailure() int {
	m.plan.err = m.state.Err()
	return 0
}

func (m *Machine) stopIfFailed() int {
	if m.state.Err() != nil {
		m.plan.steps = nil
	}
	return 0
}

func (m *Machine) endSync() int {
	m.out.ToApply = message.EndSync{}
	return 1
}

func (m *Machine) recordSync() int {
	if !m.plan.done.Sync.UnderWay || m.state.Err() != nil {
		return 0
	}
	m.out.ToSnapshot = message.RecordSync{Sync: m.plan.done.Sync}
	return 1
}

func (m *Machine) startWrites() int {
	// The clock may have been set back since this server gave out the ids of the sessions that are still alive.
	for id := range m.state.Tree.Read().Sessions() {
		m.state.SessionIDs.Avoid(id)
	}
	m.state.Tree.EndRead()

	m.service, m.readOnlyAt = m.newService(m.plan.begin), scheduler.Never
	return m.tellWrites(message.StartWrites{Service: m.service})
}

func (m *Machine) tellWrites(command message.ForWrites) (answers int) {
	switch m.service.Writes {
	case message.WritesSequenced:
		m.out.ToSequence = command
	case message.WritesForwarded:
		m.out.ToForward = command
	case message.WritesRefused:
		return 0
	}
	return 1
}

func (m *Machine) serveClients() int {
	m.state.LeaseEnd.Store(int64(scheduler.Never))
	m.state.Service.Store(m.service)
	return m.tellFrontends(message.ServeClients{Service: m.service})
}

func (m *Machine) tellFrontends(command message.ForFrontend) (answers int) {
	m.out.ToFrontends = command
	return len(m.state.Frontends)
}

func (m *Machine) announce() int {
	m.out.Serving = m.service
	return 0
}

func (m *Machine) pauseClients() int { return m.tellFrontends(message.PauseClients{}) }

func (m *Machine) stopWrites() int {
	m.state.Service.Store(nil) // Only now, so that a server that reports itself out of service takes no more reads.
	m.endDrain()
	return m.tellWrites(message.StopWrites{})
}

func (m *Machine) answerCommitted() int {
	if m.service.Tracing.Enabled && m.plan.change == nil {
		return m.catchUp()
	}
	return m.stopAnswering()
}

func (m *Machine) stopAnswering() int {
	m.out.ToApply = message.StopAnswering{}
	return 1
}

// holdClients keeps no client of a read-only server, or of one that is about to be restored.
func (m *Machine) holdClients() int {
	ended := m.service
	m.service = nil
	m.awaitReadOnly()
	m.state.Logger.Info("stopped serving clients", "mode", ended.Mode)
	return m.tellFrontends(message.HoldClients{Ended: ended, CloseAll: ended.Writes == message.WritesRefused || m.plan.change != nil})
}

func (m *Machine) changeFiles() int {
	if m.plan.err != nil {
		return 0
	}
	m.out.ToSnapshot = m.plan.change
	return 1
}

func (m *Machine) resetTree() int {
	m.awaitReadOnly()
	if m.plan.err != nil {
		return 0
	}
	m.out.ToApply = m.plan.done.Reset
	return 1
}

func (m *Machine) stopSnapshots() int {
	m.stopped, m.readOnlyAt = true, scheduler.Never
	m.out.ToSnapshot = message.StopSnapshots{}
	return 1
}
