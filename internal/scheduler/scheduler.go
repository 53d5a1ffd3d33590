// Package scheduler is all that the request path needs of goroutines and time.
//
// A server runs on Go's own (see System). The simulator has another, which runs
// one goroutine at a time on a clock of its own, so that a seed decides every order.
package scheduler

import (
	"math"
	"sync"
	"time"
)

// Instant is a time on the monotonic clock, counted from a start that the Scheduler chooses.
type Instant = time.Duration

// Never is the deadline that does not come.
const Never Instant = math.MaxInt64

// Scheduler runs goroutines and tells the time. Any goroutine may call it.
type Scheduler interface {
	Now() Instant
	// WallClock is the date, which may jump.
	WallClock() time.Time
	Go(task func())
	// Yield marks a place where another goroutine could run. Go's own scheduler needs no such hint.
	Yield()
	NewSignal() Signal
	NewLock() Lock
}

// Signal is a wake-up that is kept until it is taken. Any goroutine may raise it, and one waits on it.
type Signal interface {
	Raise()
	// Wait returns once the signal has been raised or the deadline has come. Once a
	// signal has been given a deadline other than Never, a wait on it may also return early.
	Wait(deadline Instant)
}

// Lock is a mutex that may be held across a Yield.
type Lock interface {
	sync.Locker
	TryLock() bool
}
