package pipeline

import (
	"sync/atomic"

	"rookery/internal/scheduler"
	"rookery/pipeline/message"
)

// driven is a stage, the Out that its Steps reuse, and the goroutine that runs it.
type driven[Stage, Out any] struct {
	stage Stage
	out   Out
	runner
}

// runner is a stage's own goroutine. It calls Step for as long as there is more to do, and then sleeps until it is woken or the stage's deadline comes.
type runner struct {
	// step calls the stage's Step and routes its Out. deadline is nil if the stage has no timer.
	step     func() message.Progress
	deadline func() scheduler.Instant
	// lock is held for each step, since another goroutine may run one inline. It guards the stage, its Out and alarm.
	lock  scheduler.Lock
	alarm scheduler.Instant

	woken, ended      scheduler.Signal
	blocked, stopping atomic.Bool
}

// prepare comes before anything can send the stage a message.
func (p *Pipeline) prepare(r *runner, step func() message.Progress, deadline func() scheduler.Instant) {
	s := p.options.Scheduler
	r.step, r.deadline, r.alarm = step, deadline, scheduler.Never
	r.lock, r.woken, r.ended = s.NewLock(), s.NewSignal(), s.NewSignal()
	p.running = append(p.running, r)
}

func (r *runner) run(s scheduler.Scheduler) {
	defer r.ended.Raise()
	for !r.stopping.Load() {
		r.lock.Lock()
		progress := r.step()
		if r.deadline != nil {
			r.alarm = r.deadline()
		}
		alarm := r.alarm
		r.lock.Unlock()

		// What blocked the stage may have moved before the flag was up, so a newly blocked stage looks once more.
		wasBlocked := r.blocked.Swap(progress == message.Blocked)
		if progress == message.More || progress == message.Blocked && !wasBlocked {
			s.Yield()
		} else {
			r.woken.Wait(alarm)
		}
	}
}

func (r *runner) wake() { r.woken.Raise() }

// wakeIfBlocked is for whoever has just made the progress that the stage may be waiting for.
func (r *runner) wakeIfBlocked() {
	if r.blocked.Load() {
		r.wake()
	}
}

func (r *runner) stop() {
	r.stopping.Store(true)
	r.wake()
	r.ended.Wait(scheduler.Never)
}
