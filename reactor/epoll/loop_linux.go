package epoll

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cloudwego/netpoll"
	"golang.org/x/sys/unix"

	"rookery/internal/scheduler"
	"rookery/internal/yield"
	"rookery/reactor"
)

// eventsPerBatch bounds how long a wake-up and buffered output wait. The kernel serves ready sockets in rotation.
const eventsPerBatch = 128

// spareProcessors is one for a goroutine in a system call and one for the rest. With fewer, the loops must yield to them.
const spareProcessors = 2

// runningLoops counts the loops of every server. Each keeps one of Go's processors while it waits.
var runningLoops atomic.Int64

// loop is one epoll instance and the goroutine that waits on it. It is the reactor.Poller of one reactor.Loop.
type loop struct {
	server   *Server
	portable *reactor.Loop
	driver   reactor.Driver
	poll     *poller
	ended    chan struct{}

	// All sockets share onReceived, which saves each a closure. reading is the one that it is about.
	onReceived func(n int) error
	reading    *reactor.Conn

	// leaving sends the goroutine back to netpoll, which reuses freed operators and yields before it waits.
	leaving  bool
	breather yield.Breather

	// asleep is set whenever the goroutine might wait without asking IsWoken again.
	asleep    atomic.Bool
	eventLock sync.RWMutex // Keeps a late Wake from writing to a reused descriptor.
	eventFD   int
}

func newLoop(server *Server, portable *reactor.Loop) (*loop, error) {
	eventFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	poll, err := newPoller()
	if err != nil {
		return nil, errors.Join(err, unix.Close(eventFD))
	}
	wakeUps := poll.Alloc()
	wakeUps.FD, wakeUps.OnRead = eventFD, func(netpoll.Poll) error {
		eventIO(unix.SYS_READ, eventFD)
		return nil
	}
	if err := wakeUps.Control(netpoll.PollReadable); err != nil {
		// A poll frees its descriptors only inside Wait.
		return nil, errors.Join(err, poll.Close(), poll.Wait(), unix.Close(eventFD))
	}
	l := &loop{server: server, portable: portable, poll: poll, ended: make(chan struct{}), eventFD: eventFD}
	l.asleep.Store(true)
	l.driver = portable.Attach(l)
	poll.intercept(l.serveBatches)
	return l, nil
}

func (l *loop) run() {
	defer close(l.ended)
	runningLoops.Add(1)
	defer runningLoops.Add(-1)
	if err := l.poll.Wait(); err != nil {
		panic("reactor: epoll_wait on our own descriptor failed: " + err.Error())
	}
}

func (l *loop) stop() {
	l.portable.Post(func() {
		l.driver.CloseAll()
		_ = l.poll.Close() // Writes to netpoll's own eventfd, which cannot fail.
	})
	<-l.ended
	l.eventLock.Lock()
	defer l.eventLock.Unlock()
	_ = unix.Close(l.eventFD)
	l.eventFD = -1
}

// serveBatches stands between netpoll's Wait and its dispatch, to end each batch. It
// also waits for the next itself where it can: netpoll yields before every
// wait, which wakes a second thread and costs as much as serving a read.
func (l *loop) serveBatches(events []unix.EpollEvent) (closed bool) {
	shortOfProcessors := int64(runtime.GOMAXPROCS(0)) < runningLoops.Load()+spareProcessors
	for {
		l.asleep.Store(false)
		closed = l.poll.dispatch(events)
		if closed {
			return true
		}
		// This is outside every socket's callback, where netpoll allows sockets to be registered and freed.
		if len(events) < eventsPerBatch {
			l.driver.EndBatch()
		} else {
			l.driver.EndFullBatch()
		}
		// Wake writes to the descriptor only once this is set, so look for a wake-up after setting it.
		l.asleep.Store(true)
		if l.driver.IsWoken() {
			l.interruptWait()
		}
		if l.leaving || shortOfProcessors {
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

// HandOff implements reactor.Poller. When netpoll yields, the goroutine that was woken gets this thread.
func (l *loop) HandOff() { l.leaving = true }

// SetAlarm implements reactor.Poller.
func (l *loop) SetAlarm(at scheduler.Instant) {
	time.AfterFunc(at-l.server.group.Now(), func() { l.portable.Post(l.driver.CheckDeadlines) })
}

// Wake implements reactor.Poller. It costs no system call while the loop is serving a batch.
func (l *loop) Wake() {
	if l.asleep.Load() {
		l.interruptWait()
	}
}

func (l *loop) interruptWait() {
	l.eventLock.RLock()
	defer l.eventLock.RUnlock()
	if l.eventFD >= 0 {
		eventIO(unix.SYS_WRITE, l.eventFD)
	}
}

// eventIO reads or writes the counter of a nonblocking eventfd. Its only
// failure is EAGAIN, which means that the work is already done.
func eventIO(call uintptr, fd int) {
	count := uint64(1)
	_, _, _ = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
}
