package role

import (
	"cmp"
	"slices"
	"time"

	"rookery/internal/fifo"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Options are the settings that bear on roles.
type Options struct {
	// LeaderServes is false under leaderServes=no.
	LeaderServes bool
	// ReadOnlyAfter is how long the server is without a quorum before it serves reads, or zero if it never does.
	ReadOnlyAfter time.Duration
	// IsTreeSound is false if the tree may be worse than stale, so that it must not be served read-only.
	IsTreeSound func() bool
}

// drainLimit is how long a stopping leader waits for the writes in flight.
const drainLimit = time.Second

// Out is what one Step has to tell the others.
type Out struct {
	// ToFrontends is for each of them.
	ToFrontends message.ForFrontend
	ToSequence  message.ForWrites
	ToForward   message.ForWrites
	FlushLog    bool
	ToApply     message.ForApply
	ToSnapshot  message.ForSnapshot

	// Serving is a Service that has just let its clients in.
	Serving  *message.Service
	Answered []*message.Call
}

// Machine is the state machine. Any goroutine may call Tell.
type Machine struct {
	state   *shared.State
	options Options
	inbox   mpsc.Queue[message.ForRole]

	taken    []message.ForRole
	requests fifo.Queue[message.ForRole]
	// service is nil unless the stages have one. It outlasts State.Service by a few steps.
	service *message.Service
	stopped bool
	// readOnlyAt is when read-only service begins, unless something else does first.
	readOnlyAt scheduler.Instant
	// plan is nil between two requests.
	plan *plan
	// drain waits beside other requests, since the writes need the quorum, which may be making one.
	drain   *message.Call
	drainBy scheduler.Instant

	// These belong to the Step under way.
	now scheduler.Instant
	out *Out
}

// New returns a machine with no Service.
func New(state *shared.State, options Options, now scheduler.Instant) *Machine {
	m := &Machine{state: state, options: options, now: now, drainBy: scheduler.Never}
	m.awaitReadOnly()
	return m
}

// Tell queues a request, or a stage's report.
func (m *Machine) Tell(news message.ForRole) { m.inbox.Push(news) }

// Deadline returns when Step next has work, if no message comes.
func (m *Machine) Deadline() scheduler.Instant {
	if m.plan != nil {
		return m.drainBy
	}
	return min(m.readOnlyAt, m.drainBy)
}

// Step gives at most one command.
func (m *Machine) Step(now scheduler.Instant, out *Out) message.Progress {
	m.now, m.out = now, out
	m.collect()
	if now >= m.drainBy {
		m.endDrain()
	}
	switch {
	case m.plan != nil && m.plan.awaited > 0:
		return message.Idle
	case m.plan != nil:
		m.takeStep()
	case !m.requests.Empty():
		m.begin(m.requests.Pop())
	case now >= m.readOnlyAt:
		m.readOnlyAt = scheduler.Never
		if m.options.IsTreeSound() {
			m.plan = &plan{steps: beginReadOnly, begin: message.BeginService{Mode: figures.ReadOnly}}
		}
	default:
		return message.Idle
	}
	return message.More
}

func (m *Machine) collect() {
	m.taken = m.inbox.Drain(m.taken)
	for _, news := range m.taken {
		switch news := news.(type) {
		case message.Done:
			m.plan.awaited--
			m.plan.done = news
			m.plan.err = cmp.Or(m.plan.err, news.Err)
		case message.Drained:
			m.endDrain()
		default:
			m.requests.Push(news)
		}
	}
}

// begin makes the plan for a request.
func (m *Machine) begin(request message.ForRole) {
	p := new(plan)
	switch request := request.(type) {
	case message.BeginService:
		p.call, p.begin, p.steps = request.Call, request, slices.Concat(m.endService(), beginService)
	case message.EndService:
		p.call = request.Call
		if m.service != nil && m.service.Writes != message.WritesRefused { // The quorum did not begin read-only service.
			p.steps = m.endService()
		}
	case message.Flush:
		p.call, p.steps = request.Call, flush
	case message.ChangeHistory:
		p.call, p.change, p.steps = request.Call, request.Change, slices.Concat(m.endService(), flush, changeHistory)
		if _, isRestore := request.Change.(message.Restore); isRestore {
			p.begin.Mode, p.steps = figures.Standalone, slices.Concat(p.steps, []step{(*Machine).stopIfFailed}, beginService)
		}
	case message.Shutdown:
		p.call, p.steps = request.Call, slices.Concat(m.endService(), flush, shutDown)
	case message.DrainWrites:
		m.beginDrain(request)
		return
	}
	if m.stopped {
		p.steps, p.err = nil, message.ErrNotServing
	}
	m.plan = p
}

// awaitReadOnly starts the wait anew, so that an ordinary election shows no change of mode.
func (m *Machine) awaitReadOnly() {
	m.readOnlyAt = scheduler.Never
	if m.options.ReadOnlyAfter > 0 {
		m.readOnlyAt = m.now + m.options.ReadOnlyAfter
	}
}

func (m *Machine) beginDrain(request message.DrainWrites) {
	m.endDrain()
	m.drain, m.drainBy = request.Call, m.now+drainLimit
	if m.service == nil || m.service.Writes != message.WritesSequenced || m.state.Err() != nil {
		m.endDrain()
	} else {
		m.out.ToSequence = request
	}
}

func (m *Machine) endDrain() {
	if m.drain != nil {
		m.out.Answered = append(m.out.Answered, m.drain)
	}
	m.drain, m.drainBy = nil, scheduler.Never
}
