package pipeline

import (
	"rookery/internal/yield"
	"rookery/pipeline/frontend"
	"rookery/pipeline/message"
	"rookery/reactor"
)

// Waking a goroutine costs as much as several writes, so a stage is sometimes run inline, by the
// goroutine that has work for it. The stages know nothing of this. There are two cases:
//
//   - One reactor usually means one core, where stages cannot overlap. That reactor also runs sequence and apply.
//   - After syncing only a few txns, the log's goroutine applies them.
//
// Whatever an inline run leaves undone goes to the stage's own goroutine.

// inlineSteps bounds the batches that a goroutine sequences or applies before it goes back to its own work.
const inlineSteps = 2

// runInline takes up to inlineSteps steps on the caller's goroutine. If the stage is being run elsewhere, it takes none and wakes it.
func (r *runner) runInline(step func() message.Progress) (_ message.Progress, ran bool) {
	if !r.lock.TryLock() {
		r.wake()
		return message.Idle, false
	}
	defer r.lock.Unlock()
	progress := message.More
	for steps := 0; steps < inlineSteps && progress == message.More; steps++ {
		progress = step()
	}
	if r.deadline != nil && r.deadline() < r.alarm { // Its goroutine would sleep too long.
		r.wake()
	}
	return progress, true
}

// onlyReactor returns nil if there are several.
func (p *Pipeline) onlyReactor() *reactor.Loop {
	if loops := p.reactors.Loops(); len(loops) == 1 {
		return loops[0]
	}
	return nil
}

// runWrites sees that the jobs which a reactor has just sent on are sequenced or forwarded.
func (p *Pipeline) runWrites(service *message.Service, loop *reactor.Loop) {
	switch {
	case service.Writes == message.WritesForwarded:
		p.forward.wake()
	case p.onlyReactor() == nil:
		p.sequence.wake()
	default:
		progress, ran := p.sequence.runInline(p.sequence.step)
		if progress != message.Idle {
			p.sequence.wake()
		} else if ran && service.Alone {
			return // Only the log has been woken, and that has a thread of its own.
		}
	}
	loop.HandOff()
}

// runApplySoon has apply look at its inbox and at the commit watermark. Nobody
// else runs it while there is an audit log, since that can make it wait.
func (p *Pipeline) runApplySoon() {
	if only := p.onlyReactor(); only == nil || p.audit != nil {
		p.apply.wake()
	} else if !p.applyWanted.Swap(true) {
		only.Wake()
	}
}

// runApplyAfterSync runs on the log's goroutine.
func (p *Pipeline) runApplyAfterSync(txns int) {
	p.options.Scheduler.Yield()
	if txns > p.state.Limits.ApplyInline || p.onlyReactor() != nil || p.audit != nil {
		p.runApplySoon()
		return
	}
	if progress, _ := p.apply.runInline(p.apply.step); progress != message.Idle {
		p.apply.wake()
	}
}

// reactorHandler runs a frontend on its reactor. It is a reactor.Handler.
type reactorHandler struct {
	*frontend.Frontend
	p    *Pipeline
	loop *reactor.Loop
}

// Woken ends a batch of sockets.
func (h *reactorHandler) Woken() {
	p := h.p
	p.routeFrontend(&h.Out, h.loop)
	// A write wakes several threads in turn, some of them the kernel's. Behind a busy one, each may wait for a timer tick of 4 ms.
	if h.CrowdsOutLightWrites() {
		yield.Thread()
	}
	if p.applyWanted.Load() {
		p.applyWanted.Store(false)
		progress, _ := p.apply.runInline(func() message.Progress {
			h.DeliverResults() // So that apply is never blocked by this very goroutine.
			return p.stepApply(true)
		})
		if progress != message.Idle {
			p.runApplySoon()
		}
	}
	h.Step()
	p.routeFrontend(&h.Out, h.loop)
}
