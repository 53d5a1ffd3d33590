// Package overlap lets one core prepare batches of work while another processes them.
//
// Whatever blocks or does I/O stays with the caller, and the batches are processed one at a time and in order. So the
// outcome is the same on any number of cores, and the simulator sees only the caller.
package overlap

import "runtime"

// depth is one batch being filled, one being processed, and one that lets the next begin without a wake-up.
const depth = 3

// Line reuses a few batches in turn. One goroutine uses it. It needs no closing, since its goroutines end with their batches.
type Line[Batch any] struct {
	// Process must leave the batch empty. The caller may look at what it has changed only after Finish.
	Process func(*Batch)
	// Meanwhile is what the caller does after each Send, if another core has taken the batch. It may be nil.
	Meanwhile func()

	batches [depth]Batch
	// processed has a channel for each batch that has been sent, which is closed when that one is done.
	processed [depth]chan struct{}
	filling   int
}

// Filling returns the batch that the caller may fill.
func (l *Line[Batch]) Filling() *Batch { return &l.batches[l.filling] }

// Send hands over the batch that was being filled, and waits until there is another.
func (l *Line[Batch]) Send() {
	if runtime.NumCPU() == 1 {
		l.Finish()
		return
	}
	batch, before, done := l.Filling(), l.lastSent(), make(chan struct{})
	go func() {
		defer close(done)
		await(before)
		l.Process(batch)
	}()
	l.processed[l.filling], l.filling = done, (l.filling+1)%depth
	if l.Meanwhile != nil {
		l.Meanwhile()
	}
	await(l.processed[l.filling])
}

// Finish waits for the batches that have been sent, and then processes the one being filled. The Line can be used again.
func (l *Line[Batch]) Finish() {
	await(l.lastSent())
	l.Process(l.Filling())
}

func (l *Line[Batch]) lastSent() chan struct{} { return l.processed[(l.filling+depth-1)%depth] }

func await(done chan struct{}) {
	if done != nil {
		<-done
	}
}
