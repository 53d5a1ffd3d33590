package pipeline

import (
	"runtime"
	"sync/atomic"

	"rookery/internal/disk/storage"
	"rookery/internal/monitor/figures"
	"rookery/internal/security/audit"
	"rookery/pipeline/apply"
	"rookery/pipeline/drain"
	"rookery/pipeline/forward"
	"rookery/pipeline/frontend"
	"rookery/pipeline/localexpiry"
	"rookery/pipeline/message"
	"rookery/pipeline/role"
	"rookery/pipeline/sequence"
	"rookery/pipeline/shared"
	"rookery/pipeline/snapshot"
	"rookery/pipeline/txnlog"
	"rookery/reactor"
)

// Pipeline is one server's stages, and the goroutines that run them.
type Pipeline struct {
	options  Options
	state    *shared.State
	store    *storage.Store
	audit    *audit.Log // Nil unless audit.enable is set.
	reactors *reactor.Group
	replica  *replica // Nil on a standalone server.

	frontends   []*frontend.Frontend
	sequence    driven[*sequence.Stage, sequence.Out]
	forward     driven[*forward.Stage, forward.Out]
	log         driven[*txnlog.Stage, txnlog.Out]
	apply       driven[*apply.Stage, apply.Out]
	snapshot    driven[*snapshot.Worker, snapshot.Out]
	role        driven[*role.Machine, role.Out]
	drain       driven[*drain.Stage, drain.Out]
	localExpiry driven[*localexpiry.Stage, localexpiry.Out] // Its stage is nil unless local sessions are enabled.

	// running are the runners that have a goroutine.
	running []*runner
	// applyWanted asks a server's only reactor to run apply.
	applyWanted atomic.Bool
	fsyncs      shared.Published[figures.Distribution]
}

// routeFrontend ends a batch of sockets. One wake-up for all its jobs makes the next stage's batches larger.
func (p *Pipeline) routeFrontend(out *frontend.Out, loop *reactor.Loop) {
	if len(out.Jobs) > 0 {
		service := p.state.Service.Load() // It stays until every frontend has reported its last job and paused.
		for _, job := range out.Jobs {
			if service.Writes == message.WritesSequenced {
				p.sequence.stage.Put(job)
			} else {
				p.forward.stage.Put(job)
			}
		}
		p.runWrites(service, loop)
	}
	for _, conn := range out.Superseded {
		p.tellFrontend(conn.Frontend, message.SessionResumed{Conn: conn})
	}
	for _, command := range out.Commands {
		p.options.OnCommand(command.Word, &CommandReply{p, command.Conn})
	}
	if out.LineMoved {
		p.wakeFirstIn(&p.state.CreditLine)
		p.wakeFirstIn(&p.state.RoomLine)
	}
	if out.CaughtUp {
		p.apply.wake()
	}
	p.reportDone(out.Done)
	answer(out.Answered)
	*out = frontend.Out{Jobs: emptied(out.Jobs)}
}

func (p *Pipeline) stepSequence() message.Progress {
	out, clock := &p.sequence.out, p.options.Scheduler
	progress := p.sequence.stage.Step(clock.Now(), clock.WallClock(), out)
	p.giveToApply(out.Jobs) // First, so that each job is there when its txns commit.
	for _, verdict := range out.Verdicts {
		p.answerApply(verdict)
	}
	for i := range out.ToQuorum {
		if out.Service.Alone {
			p.actAsQuorum(out.Service, &out.ToQuorum[i])
		} else {
			p.callQuorum(out.Service, &out.ToQuorum[i])
		}
	}
	for _, packets := range out.Sequenced {
		release(packets)
	}
	if out.HeapIsFull {
		clock.Go(runtime.GC)
	}
	if out.Drained {
		p.tellRole(message.Drained{})
	}
	p.reportDone(out.Done)
	*out = sequence.Out{Jobs: emptied(out.Jobs), ToQuorum: emptied(out.ToQuorum), Sequenced: emptied(out.Sequenced)}
	return progress
}

func (p *Pipeline) stepForward() message.Progress {
	out := &p.forward.out
	progress := p.forward.stage.Step(out)
	p.giveToApply(out.Jobs) // First, so that each job is there when its txns commit.
	if len(out.Packets) > 0 {
		out.Service.Uplink.Forward(out.Packets)
	}
	p.reportDone(out.Done)
	*out = forward.Out{Jobs: emptied(out.Jobs), Packets: out.Packets[:0]}
	return progress
}

func (p *Pipeline) stepLog() message.Progress {
	out := &p.log.out
	progress := p.log.stage.Step(out)
	p.fail(out.Failure)
	if count := len(out.Durable); count > 0 {
		p.noteDurable(out.Durable[count-1].Last)
		if last := out.Durable[count-1].Last; p.replica == nil {
			p.state.Watermarks.Committed.Set(last)
		} else {
			p.replica.reportLogged(last)
		}
		for _, batch := range out.Durable {
			p.apply.stage.PutDurable(batch)
		}
		p.runApplyAfterSync(out.Txns)
	}
	for _, command := range out.ToSnapshot {
		p.tellSnapshot(command)
	}
	p.reportDone(out.Flushed)
	*out = txnlog.Out{Durable: emptied(out.Durable)}
	return progress
}

// stepApply wakes no frontend if it runs on the server's only reactor, which delivers the Results next anyway.
func (p *Pipeline) stepApply(onReactor bool) message.Progress {
	out := &p.apply.out
	progress := p.apply.stage.Step(p.options.Scheduler.Now(), out)
	p.fail(out.Failure)
	if out.Posted && !onReactor {
		for i, loop := range p.reactors.Loops() {
			if p.state.Frontends[i].HasResults() {
				loop.Wake()
			}
		}
	}
	p.sequence.wakeIfBlocked()
	if out.Posted {
		p.noteApplied()
	}
	p.replica.reportProgress()
	for _, event := range out.Audit {
		p.audit.Record(event)
	}
	if out.SnapshotDue {
		p.tellSnapshot(message.SnapshotDue{})
	}
	for _, done := range out.Done {
		p.tellRole(done)
	}
	*out = apply.Out{}
	return progress
}

func (p *Pipeline) stepSnapshot() message.Progress {
	out := &p.snapshot.out
	progress := p.snapshot.stage.Step(p.options.Scheduler.Now(), out)
	p.fail(out.Failure)
	if out.RoomMade {
		p.log.stage.RoomMade()
		p.log.wake()
	}
	for _, done := range out.Done {
		p.tellRole(done)
	}
	answer(out.Answered)
	*out = snapshot.Out{}
	return progress
}

func (p *Pipeline) stepLocalExpiry() message.Progress {
	out := &p.localExpiry.out
	progress := p.localExpiry.stage.Step(p.options.Scheduler.Now(), out)
	for _, conn := range out.Expired {
		p.tellFrontend(conn.Frontend, message.LocalSessionExpired{Conn: conn})
	}
	*out = localexpiry.Out{}
	return progress
}

func (p *Pipeline) stepDrain() message.Progress {
	out := &p.drain.out
	progress := p.drain.stage.Step(p.options.Scheduler.Now(), out)
	if out.ToFrontends != nil {
		p.tellFrontends(out.ToFrontends)
	}
	*out = drain.Out{}
	return progress
}

func (p *Pipeline) stepRole() message.Progress {
	out := &p.role.out
	progress := p.role.stage.Step(p.options.Scheduler.Now(), out)
	switch {
	case out.ToFrontends != nil:
		p.tellFrontends(out.ToFrontends)
	case out.ToSequence != nil:
		p.tellSequence(out.ToSequence)
	case out.ToForward != nil:
		p.forward.stage.Tell(out.ToForward)
		p.forward.wake()
	case out.FlushLog:
		p.log.stage.Flush()
		p.log.wake()
	case out.ToApply != nil:
		p.tellApply(out.ToApply)
	case out.ToSnapshot != nil:
		p.tellSnapshot(out.ToSnapshot)
	case out.Serving != nil:
		p.options.OnServing(out.Serving.Mode)
	}
	answer(out.Answered)
	*out = role.Out{}
	return progress
}
