// Package sequence is the leader's stage. It puts the writes of the whole ensemble in one order,
// checks each against all that came before it, gives it a zxid, and proposes the txns in batches.
// It also expires sessions, and deletes emptied containers and expired TTL nodes.
//
// A standalone server is a leader whose quorum is its own log.
package sequence

import (
	"time"

	"rookery/internal/fifo"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Options are the settings that bear on writes.
type Options struct {
	Tick time.Duration
	// MaxBuffer is jute.maxbuffer.
	MaxBuffer                   int
	ExtendedTypes, EnforceQuota bool
	// Reconfig is reconfigEnabled, and MinVoters the fewest that a reconfig may leave.
	Reconfig  bool
	MinVoters int
	// LearnerLag is how far a learner can be behind before it is dropped.
	LearnerLag time.Duration
	Containers ContainerOptions
	// EpochLength, if not zero, ends each epoch after that many txns.
	EpochLength uint32
}

// Figures are what the stage publishes.
type Figures struct {
	BatchSizes      figures.Distribution
	ExpiredSessions int64
}

// Stage is the sequence stage. Any goroutine may call Put, PutForwarded, Tell and Figures.
type Stage struct {
	state   *shared.State
	options Options
	inbox   mpsc.Queue[input]
	figures shared.Published[Figures]

	taken []input
	// These belong to the Step under way.
	now        scheduler.Instant
	dateMillis int64
	out        *Out

	// leadership is zero unless this server orders the writes.
	leadership
}

// leadership is all that begins and ends with a Service.
type leadership struct {
	service *message.Service
	waiting fifo.Queue[work]
	// blocked means that too much is proposed and not applied. Time stands still for sessions meanwhile.
	blocked bool
	// draining drops all further writes, and drained means that this has been reported as complete.
	draining, drained bool

	validator validator
	lookahead shared.Lookahead
	proposals
	sessionExpiry
	reaper reaper

	// proposedMembers is the version of the last membership that this leader proposed.
	proposedMembers jute.Zxid
	// streams has the newest of each sender, so an entry for each start of a learner in this epoch. lastStream is one of them.
	streams    map[replication.Sender]replication.Stream
	lastStream replication.Stream
	// lastWho are the identities of the last forwarded request, which the next is likely to share.
	lastWho        []auth.Identity
	lastWhoEncoded []byte
	lastLookAtHeap scheduler.Instant
}

// input has one of its fields set.
type input struct {
	job       *message.Job
	forwarded *message.Forwarded
	command   message.ForWrites
}

// work is a job, a learner's requests, or else a task. The stage's own tasks queue behind
// the requests, so that a session's expiry comes after all that has arrived from it.
type work struct {
	job       *message.Job
	forwarded *message.Forwarded
	task      task
	session   jute.SessionID
}

type task uint8

const (
	advanceSessions task = iota + 1
	closeExpiredSession
	reapContainers
	beginDraining
)

// New returns a stage that waits for message.StartWrites.
func New(state *shared.State, options Options) *Stage { return &Stage{state: state, options: options} }

// Put queues a job of this server's own clients.
func (s *Stage) Put(job *message.Job) { s.inbox.Push(input{job: job}) }

// PutForwarded queues a learner's requests.
func (s *Stage) PutForwarded(f *message.Forwarded) { s.inbox.Push(input{forwarded: f}) }

// Tell queues a command.
func (s *Stage) Tell(command message.ForWrites) { s.inbox.Push(input{command: command}) }

// Figures returns a copy of what the stage has published.
func (s *Stage) Figures() Figures { return s.figures.Read() }

// Deadline returns when Step next has work, if no message comes.
func (s *Stage) Deadline() scheduler.Instant {
	if s.service == nil || s.blocked {
		return scheduler.Never
	}
	return min(s.nextAdvance, s.nextExpiry, s.reaper.due)
}

// Step proposes at most one batch. Its txns carry date. When it is Blocked, it waits for apply.
func (s *Stage) Step(now scheduler.Instant, date time.Time, out *Out) message.Progress {
	s.now, s.dateMillis, s.out = now, date.UnixMilli(), out
	s.collect()
	if s.service == nil {
		return message.Idle
	}
	out.Service = s.service
	s.blocked = s.unappliedBytes() >= s.state.Limits.Unapplied
	if s.blocked {
		return message.Blocked
	}
	s.queueDueTasks()
	if !s.waiting.Empty() {
		s.sequenceBatch()
	}
	if s.draining && !s.drained {
		s.drained = s.unappliedBytes() == 0
		out.Drained = s.drained
	}
	switch {
	case !s.waiting.Empty():
		return message.More
	case s.draining && !s.drained:
		return message.Blocked
	}
	return message.Idle
}

func (s *Stage) collect() {
	s.taken = s.inbox.Drain(s.taken)
	for _, in := range s.taken {
		switch {
		case in.job != nil:
			s.waiting.Push(work{job: in.job})
		case in.forwarded == nil:
			s.obey(in.command)
		case in.forwarded.Service == s.service: // A link may outlive its Service by a moment.
			s.waiting.Push(work{forwarded: in.forwarded})
		}
	}
}

func (s *Stage) obey(command message.ForWrites) {
	switch command := command.(type) {
	case message.StartWrites:
		s.start(command.Service)
		s.out.Done++
	case message.StopWrites:
		s.leadership = leadership{}
		s.out.Done++
	case message.DrainWrites:
		s.waiting.Push(work{task: beginDraining})
	case message.Touches:
		if command.Service == s.service {
			s.touch(command.Sessions)
		}
	}
}

// start needs all of the history to have been applied.
func (s *Stage) start(service *message.Service) {
	contents := s.state.Tree.Read()
	defer s.state.Tree.EndRead()
	s.leadership = leadership{service: service, streams: map[replication.Sender]replication.Stream{}}
	s.validator.start(s.state, &s.options, contents.Tree)
	s.startProposals(contents.Zxid())
	s.startSessions(contents.Tree)
	s.reaper.start(s.options.Containers, s.now)
}

func (s *Stage) queueDueTasks() {
	if s.now >= s.nextAdvance {
		s.nextAdvance = scheduler.Never
		s.waiting.Push(work{task: advanceSessions})
	}
	if s.now >= s.nextExpiry {
		s.queueSomeExpired()
	}
	if s.now >= s.reaper.due {
		s.reaper.due = scheduler.Never
		s.waiting.Push(work{task: reapContainers})
	}
}

// sequenceBatch takes waiting work under the tree's read lock, and proposes the txns that it makes.
func (s *Stage) sequenceBatch() {
	limits := &s.state.Limits
	s.state.Tree.Read()
	s.validator.now = s.now
	s.validator.pending.Settle(s.last)
	s.measureRoom()
	for taken := 0; taken < limits.BatchJobs && !s.waiting.Empty() && (s.batch == nil || s.batch.Size() < limits.BatchBytes); taken++ {
		s.take(s.waiting.Pop())
	}
	s.state.Tree.EndRead()
	s.propose()
}

func (s *Stage) take(w work) {
	switch {
	case w.job != nil:
		s.sequenceJob(w.job)
	case w.forwarded != nil:
		s.sequenceForwarded(w.forwarded)
	case w.task == advanceSessions:
		s.advanceSessions()
		s.relieveHeap()
	case w.task == closeExpiredSession:
		s.closeExpired(w.session)
	case w.task == reapContainers:
		s.reap()
	case w.task == beginDraining:
		s.draining = true
	}
}
