package reactor

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// eventsPerBatch bounds how long the mailbox and buffered output wait. The kernel serves ready sockets in rotation.
const eventsPerBatch = 128

// spareProcessors is one for a goroutine in a system call and one for the rest. With fewer, the loops must yield to them.
const spareProcessors = 2

// runningLoops counts the loops of every group. Each keeps one of Go's processors while it waits.
var runningLoops atomic.Int64

func (l *Loop) run() {
	defer close(l.ended)
	runningLoops.Add(1)
	defer runningLoops.Add(-1)
	if err := l.poll.Wait(); err != nil {
		panic("reactor: epoll_wait on our own descriptor failed: " + err.Error())
	}
}

// HandOff says that the handler has woken another goroutine. If the loop then
// runs out of work, it gives that one its thread, which is quicker than waking another.
func (l *Loop) HandOff() { l.leaving = true }

// serveBatches stands between netpoll's Wait and its dispatch, to end each batch. It
// also waits for the next itself where it can: netpoll yields before every
// wait, which wakes a second thread and costs as much as serving a read.
func (l *Loop) serveBatches(events []unix.EpollEvent) (closed bool) {
	crowdsOthers := int64(runtime.GOMAXPROCS(0)) < runningLoops.Load()+spareProcessors
	for {
		l.asleep.Store(false)
		if l.poll.dispatch(events) {
			return true
		}
		l.endBatch()
		// Wake writes to the descriptor only once this is set, so look at the mailbox after setting it.
		l.asleep.Store(true)
		if l.signalled.Load() {
			l.ring()
		}
		if l.leaving || crowdsOthers {
			l.leaving = false
			return false
		}
		l.breather.Breathe()
		events = events[:eventsPerBatch]
		ready, err := unix.EpollWait(l.poll.fd, events, -1)
		if err != nil {
			return false // netpoll repeats an interrupted wait, and reports anything else.
		}
		events = events[:ready]
	}
}

// endBatch runs outside every socket's callback, where netpoll allows sockets to be registered and freed.
func (l *Loop) endBatch() {
	l.writer.flush()
	if !l.signalled.Load() {
		return
	}
	l.signalled.Store(false)
	l.spent = l.tasks.Drain(l.spent)
	for _, task := range l.spent {
		task()
	}
	l.handler.Woken()
	l.writer.flush()
	l.settle()
	l.releaseSome(max(releasesPerTurn, len(l.closing)/releaseShare))
}

// Post runs task on the loop, in the order of the calls. After the group is closed it does nothing.
func (l *Loop) Post(task func()) {
	l.tasks.Push(task)
	l.Wake()
}

// Wake makes the loop call its handler's Woken soon: at the end of the batch, if it is serving one.
func (l *Loop) Wake() {
	if !l.signalled.Swap(true) && l.asleep.Load() {
		l.ring()
	}
}

func (l *Loop) ring() {
	l.eventLock.RLock()
	defer l.eventLock.RUnlock()
	if l.eventFD >= 0 {
		eventIO(unix.SYS_WRITE, l.eventFD)
	}
}
