// Package apply is the only stage that changes the tree. It applies txns in order, once they are
// both committed and durable here, and turns them into replies and events for the frontends.
//
// This server's jobs reach it in the order in which their requests reach the leader, so
// a txn can only answer the oldest request that waits. A read that came behind a write
// of its connection is in the same job, or a later one, and runs here in its place.
// That order also holds through the sync that follows an election: see settle.go.
package apply

import (
	"slices"

	"rookery/internal/fifo"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/internal/security/audit"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// Options configure the stage.
type Options struct {
	// MaxBuffer is jute.maxbuffer.
	MaxBuffer int
	// Audit has the stage make audit events. ServerUser is the user of those that no client caused.
	Audit      bool
	ServerUser string
}

// Out is what one Step has to tell the others. Results are not in it: they are posted before the tree is unlocked.
type Out struct {
	// Posted means that a frontend may have a Result waiting.
	Posted bool
	// Audit owns all its bytes. It is recorded with the tree unlocked, since that may wait for a disk.
	Audit       []audit.Event
	SnapshotDue bool
	Failure     error
	Done        []message.Done
}

// Stage is the apply stage. Any goroutine may call its Put methods and Tell.
type Stage struct {
	state   *shared.State
	options Options
	inbox   mpsc.Queue[input]

	taken []input
	// committed is the watermark as it was before the inbox was last emptied.
	committed jute.Zxid
	// A command is collected in one Step and due in the next, which has read the watermark after it was sent.
	collected, due []message.ForApply
	// config is kept to be written into any tree that replaces this one.
	config *message.SetConfig
	sync   message.SnapSync

	// batches are durable. packets is what remains of the first.
	batches fifo.Queue[*txn.Batch]
	packets []byte
	// oldest is nil if no job waits for a reply, and later are the jobs behind it.
	oldest *message.Job
	later  fifo.Queue[*message.Job]
	// These are the leader's answers, in the order of the requests.
	syncs    fifo.Queue[jute.Zxid]
	verdicts fifo.Queue[message.AnswerKind]
	// service is the one whose answers count. It is read after the inbox has been emptied.
	service *message.Service
	// firstWrite is used only for the jobs of a Service that has ended.
	firstWrite waitingWrite

	// These belong to the Step under way, and all but out to one hold of the tree's lock.
	out      *Out
	contents *shared.Contents
	result   *message.Result
	reader   shared.Reader

	readsAhead, txnsAhead shared.Lookahead
	// txn is the one that was applied last, and effects is what it did.
	txn     txn.Txn
	effects tree.Effects
	entries []request.Write
}

// input has one of its fields set.
type input struct {
	batch   *txn.Batch
	job     *message.Job
	answer  message.Answer
	command message.ForApply
}

// New takes over the tree that was recovered from disk.
func New(state *shared.State, options Options, recovered *message.Reset) *Stage {
	s := &Stage{state: state, options: options, reader: shared.Reader{State: state, MaxBuffer: options.MaxBuffer}}
	s.reader.Ahead = &s.readsAhead
	s.reset(recovered)
	return s
}

// PutDurable takes over a reference to a batch that the log has synced.
func (s *Stage) PutDurable(batch *txn.Batch) { s.inbox.Push(input{batch: batch}) }

// PutJob queues a job that has been sequenced or forwarded. It reports whether the
// job may have an answer before any txn of its own arrives, and so needs a Step.
func (s *Stage) PutJob(job *message.Job) (urgent bool) {
	first, _ := request.Next(job.Unanswered)
	urgent = job.Dropped || !makesTxn(job, first.Op)
	s.inbox.Push(input{job: job})
	return urgent
}

// PutAnswer queues the leader's answer to a sync or a resume.
func (s *Stage) PutAnswer(answer message.Answer) { s.inbox.Push(input{answer: answer}) }

// Tell queues a command.
func (s *Stage) Tell(command message.ForApply) { s.inbox.Push(input{command: command}) }

// Step works for one hold of the tree's lock. When it is Blocked, it waits for a frontend to take its Results.
func (s *Stage) Step(now scheduler.Instant, out *Out) message.Progress {
	s.out, s.reader.Now = out, now
	s.collect()
	if s.isReady() {
		if s.isFrontendBehind() {
			return message.Blocked
		}
		s.applySome()
	}
	if s.isReady() {
		return message.More
	}
	s.obeyDue()
	// A batch that was collected just now may have been committed since the watermark was read, and that wakes nobody.
	if len(s.collected) > 0 || s.state.Watermarks.Committed.Get() != s.committed {
		return message.More
	}
	return message.Idle
}

// collect reads the commit watermark before the inbox. Whatever was sent before
// that commit, such as the job that it answers, is then in hand.
func (s *Stage) collect() {
	s.due, s.collected = append(s.due, s.collected...), nil
	s.committed = s.state.Watermarks.Committed.Get()
	s.taken = s.inbox.Drain(s.taken)
	s.service = s.state.Service.Load()
	for i := range s.taken {
		switch in := &s.taken[i]; {
		case in.batch != nil:
			s.pushBatch(in.batch)
		case in.job != nil:
			s.pushJob(in.job)
		case in.command != nil:
			s.takeCommand(in.command)
		case in.answer.Service != s.service:
		case in.answer.Kind == message.Synced:
			s.syncs.Push(in.answer.After)
		default:
			s.verdicts.Push(in.answer.Kind)
		}
	}
}

func (s *Stage) isReady() bool { return s.isRequestReady() || s.isTxnReady() }

func (s *Stage) isFrontendBehind() bool {
	return slices.ContainsFunc(s.state.Frontends, func(f *shared.Frontend) bool {
		return f.Undelivered.Load() > int64(s.state.Limits.Undelivered)
	})
}

// applySome answers requests and applies txns, within the limits of one hold of the lock. A request that
// is ready goes first, so that a read or a sync is answered at its own place in the history.
func (s *Stage) applySome() {
	limits, applied := &s.state.Limits, &s.state.Watermarks.Applied
	s.contents, s.result = s.state.Tree.Write()
	for steps := 0; steps < limits.ApplySteps && len(s.out.Audit) < limits.ApplySteps && len(s.result.Bytes) < limits.ApplyBytes; steps++ {
		if s.state.Tree.IsOverdue(steps) {
			break
		}
		if s.isRequestReady() {
			s.answerRequest()
			continue
		}
		if !s.isTxnReady() {
			break
		}
		s.applyTxn()
	}
	if zxid := s.contents.Zxid(); zxid != applied.Get() {
		applied.Set(zxid)
		s.out.SnapshotDue = s.state.TakeSnapshotTrigger(s.contents.Logged)
	}
	s.state.Tree.EndWrite(s.result)
	s.contents, s.result, s.out.Posted = nil, nil, true
}
