package sim

import (
	"container/heap"
	"time"
)

// instant is the true time since a seed began. Each process has its own clocks, which follow from it.
type instant = time.Duration

// timer is something that happens at an instant. It is set at most once at a time.
type timer struct {
	fire func()

	at instant
	// order breaks ties, in the order in which timers were set.
	order uint64
	// place is one more than the index in the timeline, and zero while the timer is not set.
	place int
}

func (t *timer) isSet() bool { return t.place != 0 }

// timeline holds all that is going to happen. Time passes only between two timers.
type timeline struct {
	now    instant
	timers timerHeap
	sets   uint64
}

// set moves t if it is set already.
func (l *timeline) set(t *timer, at instant) {
	l.sets++
	t.at, t.order = max(at, l.now), l.sets
	if t.isSet() {
		heap.Fix(&l.timers, t.place-1)
	} else {
		heap.Push(&l.timers, t)
	}
}

// setNoLater leaves t alone if it is set for an earlier instant.
func (l *timeline) setNoLater(t *timer, at instant) {
	if !t.isSet() || at < t.at {
		l.set(t, at)
	}
}

func (l *timeline) cancel(t *timer) {
	if t.isSet() {
		heap.Remove(&l.timers, t.place-1)
	}
}

func (l *timeline) after(d time.Duration, fire func()) { l.set(&timer{fire: fire}, l.now+d) }

// fireNext fires the next timer, unless that comes after limit. Then it moves on to limit and returns false.
func (l *timeline) fireNext(limit instant) bool {
	if len(l.timers) == 0 || l.timers[0].at > limit {
		l.now = limit
		return false
	}
	t := heap.Pop(&l.timers).(*timer)
	l.now = t.at
	t.fire()
	return true
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap) Pop() any {
	t := (*h)[len(*h)-1]
	*h, t.place = (*h)[:len(*h)-1], 0
	return t
}
