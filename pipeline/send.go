package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/sequence"
	"rookery/pipeline/shared"
)

// These put a message in a stage's inbox and see that a Step follows. Any goroutine may call them, and none blocks.

func (p *Pipeline) tellFrontend(index int32, command message.ForFrontend) {
	p.frontends[index].Tell(command)
	p.reactors.Loops()[index].Wake()
}

func (p *Pipeline) tellFrontends(command message.ForFrontend) {
	for i := range p.frontends {
		p.tellFrontend(int32(i), command)
	}
}

func (p *Pipeline) tellDrain(request message.ForDrain) {
	p.drain.stage.Tell(request)
	p.drain.wake()
}

func (p *Pipeline) tellSequence(command message.ForWrites) {
	p.sequence.stage.Tell(command)
	p.sequence.wake()
}

func (p *Pipeline) tellApply(command message.ForApply) {
	p.apply.stage.Tell(command)
	p.apply.wake()
}

func (p *Pipeline) tellSnapshot(command message.ForSnapshot) {
	p.snapshot.stage.Tell(command)
	p.snapshot.wake()
}

func (p *Pipeline) tellRole(news message.ForRole) {
	p.role.stage.Tell(news)
	p.role.wake()
}

func (p *Pipeline) reportDone(commands int) {
	for range commands {
		p.tellRole(message.Done{})
	}
}

// giveToApply wakes nobody for a job that starts with a write: the arrival of its txn will.
func (p *Pipeline) giveToApply(jobs []*message.Job) {
	p.options.Scheduler.Yield()
	urgent := false
	for _, job := range jobs {
		urgent = p.apply.stage.PutJob(job) || urgent
	}
	if urgent {
		p.runApplySoon()
	}
	p.options.Scheduler.Yield()
}

func (p *Pipeline) answerApply(answer message.Answer) {
	p.apply.stage.PutAnswer(answer)
	p.runApplySoon()
}

func (p *Pipeline) appendToLog(batch *txn.Batch) {
	p.noteAppended(batch)
	p.log.stage.Append(batch)
	p.log.wake()
}

func (p *Pipeline) wakeFirstIn(line *shared.Line) {
	if first := line.First(); first >= 0 && line.Available() {
		p.reactors.Loops()[first].Wake()
	}
}

// callQuorum makes one of the sequence stage's calls.
func (p *Pipeline) callQuorum(service *message.Service, call *sequence.ForQuorum) {
	switch leader := service.Leader; call.Call {
	case sequence.Propose:
		leader.Propose(call.Batch)
	case sequence.Confirm:
		synced := message.Answer{Service: service, Kind: message.Synced, After: call.Last}
		leader.Confirm(call.Last, func() { p.answerApply(synced) })
	case sequence.AnswerSync:
		leader.AnswerSync(call.Link)
	case sequence.AnswerRevalidate:
		leader.AnswerRevalidate(call.Link, call.Session, call.Valid)
	case sequence.Reconfigure:
		leader.(replication.Reconfigurer).Reconfigure(call.Members)
	case sequence.Exhausted:
		leader.Exhausted()
	}
}

// actAsQuorum is callQuorum on a standalone server, which has no learners to answer and no epoch to use up.
func (p *Pipeline) actAsQuorum(service *message.Service, call *sequence.ForQuorum) {
	if call.Call == sequence.Propose {
		p.appendToLog(call.Batch)
	} else {
		p.answerApply(message.Answer{Service: service, Kind: message.Synced, After: call.Last})
	}
}

// fail records the first error after which nothing more may be logged or acknowledged. It passes over nil.
func (p *Pipeline) fail(err error) {
	if err != nil && p.state.Failure.CompareAndSwap(nil, new(err)) {
		p.replica.reportProgress()
		p.options.OnFatal(err)
	}
}

func answer(calls []*message.Call) {
	for _, call := range calls {
		call.Done()
	}
}

// await blocks until the Call that send has been given is answered. No stage's goroutine may use it.
func (p *Pipeline) await(send func(*message.Call)) error {
	answered := p.options.Scheduler.NewSignal()
	call := &message.Call{Done: answered.Raise}
	send(call)
	answered.Wait(scheduler.Never)
	return call.Err
}

// emptied keeps a list's memory, and none of what it pointed to.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}
