package sim

import (
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"rookery/internal/scheduler"
)

// firstDate is the true date at which every seed begins.
var firstDate = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)

// process is one life of a server, and its scheduler.Scheduler.
//
// Each of its goroutines is a coroutine, which runs until it waits. A goroutine that
// is woken runs after a short seeded delay, and that is how the seed orders them.
type process struct {
	world *world
	// born is when its monotonic clock was zero.
	born instant
	// wallClockError is how far its wall clock has jumped.
	wallClockError time.Duration
	// None of its goroutines runs before stalledUntil.
	stalledUntil instant
	tasks        []*task
	dead         bool
}

func newProcess(w *world) *process { return &process{world: w, born: w.now - w.upTo(time.Second)} }

func (p *process) Now() scheduler.Instant { return p.world.now - p.born }

func (p *process) WallClock() time.Time { return firstDate.Add(p.world.now + p.wallClockError) }

func (p *process) NewSignal() scheduler.Signal { return p.newSignal() }

func (p *process) newSignal() *signal { return &signal{process: p} }

func (p *process) NewLock() scheduler.Lock { return &lock{process: p} }

// Yield sometimes takes the processor away from the running goroutine. So does each use of a Signal or a Lock.
// No sync.Mutex may be held at any of these, since a goroutine that waited for it would stop the simulator.
func (p *process) Yield() {
	if w := p.world; w.running != nil && !p.dead && w.chance(w.scenario.preemption) {
		pause := p.running().delay()
		if w.phase == storm && w.chance(0.2) { // Long enough for a sync of the log, or a round trip.
			pause = w.spread(4*time.Millisecond, 3)
		}
		p.sleep(pause)
	}
}

func (p *process) Go(run func()) {
	if p.dead {
		return
	}
	w := p.world
	// A goroutine keeps its pace for life, so that in some seeds one stage always lags.
	t := &task{process: p, pace: oneOf[time.Duration](w.dice, 5, 5, 20, 20, 100, 500) * time.Microsecond}
	t.timer.fire = t.run
	t.resume, t.stop = iter.Pull(func(suspend func(struct{}) bool) {
		t.suspend = suspend
		defer t.end()
		run()
	})
	p.tasks = append(p.tasks, t)
	t.wake()
}

// sleep blocks the running goroutine.
func (p *process) sleep(d time.Duration) { p.running().park(p.world.now + d) }

// running returns the goroutine that is about to block.
func (p *process) running() *task {
	if p.dead {
		panic(killed{})
	}
	if t := p.world.running; t != nil && t.process == p {
		return t
	}
	panic("a call that must not wait has waited")
}

// kill ends every goroutine where it waits. Their deferred calls run, so whatever they
// can reach of the disk and the network must have been cut off. No goroutine may be running.
func (p *process) kill() {
	p.dead = true
	for _, t := range slices.Clone(p.tasks) {
		p.world.cancel(&t.timer)
		t.stop()
	}
	p.tasks = nil
}

// killed is the panic that unwinds a goroutine of a dead process.
type killed struct{}

// task is one goroutine.
type task struct {
	process *process
	// pace is the most that it usually takes to wake.
	pace  time.Duration
	timer timer

	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	stop    func()
}

func (t *task) delay() time.Duration {
	w := t.process.world
	if w.phase == storm && w.chance(0.004) {
		return w.spread(40*time.Millisecond, 4)
	}
	return w.upTo(t.pace)
}

func (t *task) wake() {
	if w := t.process.world; !t.process.dead {
		w.setNoLater(&t.timer, w.now+t.delay())
	}
}

func (t *task) run() {
	p, w := t.process, t.process.world
	if w.now < p.stalledUntil {
		w.set(&t.timer, p.stalledUntil+t.delay())
		return
	}
	w.running = t
	t.resume()
	w.running = nil
}

// park blocks until the task is woken or until is reached.
func (t *task) park(until instant) {
	if until != scheduler.Never {
		t.process.world.set(&t.timer, until)
	}
	if !t.suspend(struct{}{}) {
		panic(killed{})
	}
}

// end must be deferred. While a process is being killed, its deferred calls may panic in any way.
func (t *task) end() {
	p := t.process
	if cause := recover(); cause != nil && !p.dead {
		p.world.failf("%w: %v\n%s", errPanic, cause, debug.Stack())
	}
	p.tasks = slices.DeleteFunc(p.tasks, func(other *task) bool { return other == t })
}

// signal never returns early, so a wake-up that is lost shows as a hang.
type signal struct {
	process *process
	raised  bool
	waiter  *task
}

func (s *signal) Raise() {
	s.process.Yield()
	s.raise()
	s.process.Yield()
}

// raise is for the simulator's own signals, which may be raised under a sync.Mutex.
func (s *signal) raise() {
	if !s.raised && s.waiter != nil {
		s.waiter.wake()
	}
	s.raised = true
}

func (s *signal) Wait(deadline scheduler.Instant) {
	p := s.process
	switch t := p.running(); {
	case s.waiter != nil:
		panic("two goroutines wait on one signal")
	case s.raised:
		p.sleep(t.delay() / 4)
	default:
		if deadline != scheduler.Never {
			deadline = max(deadline+p.born, p.world.now) + t.delay()
		}
		s.waiter = t
		t.park(deadline)
		s.waiter = nil
	}
	s.raised = false
}

// lock is as unfair as a sync.Mutex: a goroutine that comes by can take it ahead of those that wait.
type lock struct {
	process *process
	held    bool
	waiters []*task
}

func (l *lock) Lock() {
	l.process.Yield()
	for l.held {
		t := l.process.running()
		l.waiters = append(l.waiters, t)
		t.park(scheduler.Never)
	}
	l.held = true
}

func (l *lock) TryLock() bool {
	wasFree := !l.held
	l.held = true
	return wasFree
}

func (l *lock) Unlock() {
	if !l.held {
		panic("a lock is unlocked twice")
	}
	for _, t := range l.waiters {
		t.wake()
	}
	l.held, l.waiters = false, l.waiters[:0]
	l.process.Yield()
}
