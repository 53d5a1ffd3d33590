package scheduler

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"rookery/internal/yield"
)

// Bell is a Signal that wakes its waiter through the kernel alone, where a channel would also
// wake a thread to look for it. That suits a waiter whose waker never gives up its own thread.
//
// The waiter keeps one of Go's processors meanwhile. So a Bell is an ordinary Signal
// unless there is a processor for each of the two, and one for everything else. It takes no deadline.
type Bell struct {
	ordinary Signal
	state    atomic.Int32
	breather yield.Breather
}

const (
	silent int32 = iota
	rung
	awaited
)

// The futex operations, for one process.
const (
	futexWait = 128
	futexWake = 129
)

// NewBell returns a Bell that has not been raised.
func NewBell() *Bell { return &Bell{ordinary: System{}.NewSignal()} }

// Raise implements Signal.
func (b *Bell) Raise() {
	b.ordinary.Raise()
	if b.state.Swap(rung) == awaited {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWake, 1) // It has no way to fail.
	}
}

// Wait implements Signal. It may return early.
func (b *Bell) Wait(Instant) {
	if runtime.GOMAXPROCS(0) <= 2 {
		b.ordinary.Wait(Never)
		return
	}
	b.breather.Breathe()
	if b.state.CompareAndSwap(silent, awaited) {
		// It fails if the bell has rung since, or on a signal. Either is a wake-up.
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWait, uintptr(awaited), 0, 0, 0)
	}
	b.state.Store(silent)
}
