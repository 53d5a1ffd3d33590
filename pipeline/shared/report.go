package shared

import (
	"cmp"
	"sync"
	"time"

	"rookery/internal/scheduler"
)

// WarningBurst is how often a warning that a client or a peer can cause at will is logged before it is spaced out.
const WarningBurst = 5

// Warning spaces out one kind of log line, so that no kind can hide another. The zero value allows one in ten seconds.
type Warning struct {
	// Burst is how many are allowed at first, however quickly they come.
	Burst int
	// Interval is zero for ten seconds.
	Interval time.Duration

	mu    sync.Mutex
	count int
	last  scheduler.Instant
}

// Allow reports whether the line may be logged now.
func (w *Warning) Allow(now scheduler.Instant) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count >= max(w.Burst, 1) && now-w.last < cmp.Or(w.Interval, 10*time.Second) {
		return false
	}
	w.count++
	w.last = now
	return true
}

// Published holds the figures that one stage reports. Monitoring copies them without asking the stage anything.
type Published[T any] struct {
	mu      sync.Mutex
	figures T
}

// Update lets the stage change them.
func (p *Published[T]) Update(change func(*T)) {
	p.mu.Lock()
	change(&p.figures)
	p.mu.Unlock()
}

// Read returns a copy. Any goroutine may call it.
func (p *Published[T]) Read() T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.figures
}
