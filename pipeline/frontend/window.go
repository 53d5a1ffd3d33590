package frontend

import (
	"time"

	"rookery/internal/fifo"
	"rookery/internal/scheduler"
)

// The write path is first come, first served, so a light client's write waits for all that is in flight before it. While
// light connections write, the heavy ones therefore share a small window of work in flight, in turn. At other times
// only the credits bound them.

const (
	workOfWrite work = time.Microsecond
	// workOfWrittenKiB includes the disk's.
	workOfWrittenKiB work = 2500 * time.Nanosecond
	// lightWriterStays is how long after a light connection's write another is expected.
	lightWriterStays = 2 * time.Second
)

// window is a frontend's part of that.
type window struct {
	// inFlight is the work of the heavy connections' jobs.
	inFlight work
	// lightJobs counts the other connections' jobs, apart from handshakes.
	lightJobs int
	// queue has each waiting connection once. isCalling is set while it is being served.
	queue     fifo.Queue[*connection]
	isCalling bool
	// quickest is the shortest time that a job has taken in this period of lightWriterStays and in the one before, or zero.
	quickest  [2]time.Duration
	periodEnd scheduler.Instant
}

func (j *job) work() work {
	return work(j.cost.Items)*workOfWrite + work(len(j.frames.B))*workOfWrittenKiB>>10
}

// windowSize returns how much work the heavy connections may have in flight. With a slow disk or network a light write
// takes long anyway, and a window that did not grow with that would cost them much and gain it little.
func (f *Frontend) windowSize() work {
	if f.loop.Now() >= scheduler.Instant(f.state.LightWritesUntil.Load()) && !f.state.LightWritesElsewhere.Load() {
		return scheduler.Never
	}
	quickest := f.window.quickest[0]
	if before := f.window.quickest[1]; before != 0 && (quickest == 0 || before < quickest) {
		quickest = before
	}
	return max(f.state.Limits.WriteWindow, quickest/2) / work(len(f.state.Frontends))
}

// awaitWindow reports whether c may start a job, and else queues it.
func (c *connection) awaitWindow() bool {
	f, w := c.f, &c.f.window
	if !c.isHeavy() || c == f.forCredit.beingServed || w.inFlight < f.windowSize() && (w.queue.Empty() || w.isCalling) {
		return true
	}
	f.counters.windowWaits++
	c.keepWaiting(forWindow)
	w.queue.Push(c)
	return false
}

// enterWindow follows the turn that made j.
func (c *connection) enterWindow(j *job) {
	f := c.f
	if c.isHeavy() {
		j.inWindow = j.work()
		f.window.inFlight += j.inWindow
		return
	}
	j.isLight = true
	f.window.lightJobs++
	// The limit is moved in steps, since every frontend reads it.
	until := f.loop.Now() + lightWriterStays
	if c.phase == serving && until-scheduler.Instant(f.state.LightWritesUntil.Load()) > lightWriterStays/16 {
		f.state.LightWritesUntil.Store(int64(until))
	}
}

func (f *Frontend) leaveWindow(j *job) {
	w, now := &f.window, f.loop.Now()
	w.inFlight -= j.inWindow
	if j.isLight {
		w.lightJobs--
	}
	if now >= w.periodEnd {
		w.quickest, w.periodEnd = [2]time.Duration{0, w.quickest[0]}, now+lightWriterStays
	}
	if took := max(now-j.began, 1); w.quickest[0] == 0 || took < w.quickest[0] {
		w.quickest[0] = took
	}
	if !w.queue.Empty() {
		f.askForStep()
	}
}

// serveWindow lets waiting connections in while there is room. Otherwise a job is in flight, whose end brings another Step.
func (f *Frontend) serveWindow() {
	w := &f.window
	w.isCalling = true
	for waiting := w.queue.Len(); waiting > 0 && w.inFlight < f.windowSize(); waiting-- {
		if c := w.queue.Pop(); c.wait == forWindow {
			f.call(c)
		}
	}
	w.isCalling = false
}

// CrowdsOutLightWrites reports whether heavy or leaving connections keep the reactor from sleeping while a light one's write is under way.
func (f *Frontend) CrowdsOutLightWrites() bool {
	return f.window.lightJobs > 0 && (!f.turns.queue.Empty() || f.loop.HasLeavers())
}
