package mpsc

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"rookery/internal/yield"
)

// Bell wakes a consumer through the kernel alone, where a channel would also wake
// a thread to look for it. That suits a producer that never gives up its own
// thread. The consumer keeps one of Go's processors while it waits. The zero value is ready.
type Bell struct {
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

// Ring ends the present Wait, or else the next one.
func (b *Bell) Ring() {
	if b.state.Swap(rung) == awaited {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWake, 1) // It has no way to fail.
	}
}

// Wait is for the one consumer. Follow it with a Drain, which may find nothing.
func (b *Bell) Wait() {
	b.breather.Breathe()
	if b.state.CompareAndSwap(silent, awaited) {
		// It fails if the bell has rung since, or on a signal. Either is a wake-up.
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWait, uintptr(awaited), 0, 0, 0)
	}
	b.state.Store(silent)
}
