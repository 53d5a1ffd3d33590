package engine

import "math/bits"

// Population is a set of sessions that behave alike.
type Population struct {
	Sessions, Depth int
	// Unasked is how many requests beyond Depth the Script may have in flight on a session, in answer to notifications.
	Unasked int
	// Rate is operations a second over all its sessions, and needs a PacedScript. Zero is a closed loop.
	Rate float64
	// Phases vary the Rate over the measurement.
	Phases []Phase
	// OneWorker keeps sessions that wait for each other on one thread.
	OneWorker bool
	NewScript func(w *Worker) Script
}

// Worker is one thread's share of one population, as its Script sees it.
type Worker struct {
	*thread
	// Index numbers the Worker within its population.
	Index    int
	Sessions []Session

	population *Population
	script     Script
	pacer      *pacer // Nil in a closed loop.
	// number is the population's place in the load, and firstSession counts the sessions of those before it.
	number, firstSession int
}

// addWorkers gives the thread with that index its share of every population.
// Each population begins on another thread, so that small ones do not gather on the first.
func (t *thread) addWorkers(index int) {
	config := &t.engine.config
	var counts, strides []int
	firstSession, total := 0, 0
	for i := range config.Populations {
		p := &config.Populations[i]
		stride := config.Threads
		if p.OneWorker {
			stride = 1
		}
		w := &Worker{
			thread: t, Index: (index + i) % config.Threads, population: p,
			firstSession: firstSession, number: i,
		}
		firstSession += p.Sessions
		if w.Index < min(stride, p.Sessions) {
			count := (p.Sessions - w.Index + stride - 1) / stride
			t.workers, counts, strides, total = append(t.workers, w), append(counts, count), append(strides, stride), total+count
		}
	}
	t.sessions = make([]Session, total)
	socket := 0
	for i, w := range t.workers {
		ringSize := 1 << bits.Len(uint(w.population.Depth+w.population.Unasked+spareRequests-1))
		rings := make([]Request, counts[i]*ringSize)
		w.Sessions = t.sessions[socket:][:counts[i]]
		for slot := range w.Sessions {
			w.Sessions[slot] = Session{
				Index: slot*strides[i] + w.Index, Slot: slot, worker: w, socket: socket,
				firstTally: w.number * len(config.Dialer.Servers), ring: rings[slot*ringSize:][:ringSize],
			}
			socket++
		}
		w.script = w.population.NewScript(w)
	}
}

// refill uses the room on s: for its backlog in an open loop, and all of it in a closed one.
func (w *Worker) refill(s *Session) {
	if s.blocked && w.pacing() {
		w.sendDue(s)
	}
	if w.phase != running || w.pacer != nil {
		return
	}
	for room := w.room(s); room > 0 && !s.Busy; room-- {
		w.script.Next(s, w.Now)
	}
}

func (w *Worker) room(s *Session) int {
	if !s.Up || s.Busy {
		return 0
	}
	return w.population.Depth - s.InFlight()
}

// CanSendUnasked says whether s has room for a request that is not part of its schedule.
func (w *Worker) CanSendUnasked(s *Session) bool {
	return s.Up && !s.Busy && w.room(s)+w.population.Unasked > 0
}
