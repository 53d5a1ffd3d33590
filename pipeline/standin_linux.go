package pipeline

import "rookery/internal/monitor/figures"

// One reactor usually means one core. Stages cannot overlap there, and waking
// their goroutines only costs switches between threads. So a lone reactor takes
// the turns of the sequence and apply stages, and leaves to them whatever would make it wait.

// standInRounds bounds the batches that a reactor sequences or applies before it looks at its sockets again.
const standInRounds = 2

// loneShard returns the only shard, or nil.
func (p *Pipeline) loneShard() *shard {
	if len(p.shards) == 1 {
		return p.shards[0]
	}
	return nil
}

// passOnJobs follows a batch of sockets. One wake-up for all its jobs makes the next stage's batches larger.
func (s *shard) passOnJobs() {
	if !s.submitted {
		return
	}
	s.submitted = false
	switch t := s.term; {
	case t == nil:
	case s.p.loneShard() == nil || t.sequencer == nil || !t.sequencer.standIn():
		t.inbox.Wake()
		s.loop.HandOff()
	case t.mode == figures.Leader:
		s.loop.HandOff() // To the quorum, which has proposals to send.
	}
}

// standIn reports whether it has left nothing for the stage's goroutine.
func (s *sequencer) standIn() bool {
	if !s.turn.TryLock() {
		return false
	}
	defer s.turn.Unlock()
	s.collect()
	for range standInRounds {
		if len(s.waiting) > 0 && s.unappliedBelow(s.maxUnapplied) {
			s.takeSome()
		}
	}
	return len(s.waiting) == 0
}

// wake has the inbox and the commit mark looked at soon. Nobody stands in for a stage that may wait for the audit log.
func (a *applyStage) wake() {
	if lone := a.p.loneShard(); lone == nil || a.p.audit != nil {
		a.inbox.Wake()
	} else if !a.wanted.Swap(true) {
		lone.loop.Wake()
	}
}

// standIn leaves its last outcome for the caller to deliver.
func (a *applyStage) standIn(s *shard) {
	if !a.wanted.Load() {
		return
	}
	a.wanted.Store(false)
	if !a.turn.TryLock() {
		a.inbox.Wake()
		return
	}
	defer a.turn.Unlock()
	// A call that this collects has a wake-up of its own.
	a.collect()
	for range standInRounds {
		// Only the holder of the turn adds to the stream, so it stays empty and runLocked does not wait.
		s.catchUp(s.loop.FlushIfLarge)
		if a.ready() {
			a.runLocked()
		}
	}
	a.progress.raise()
	a.p.reportProgress()
	if a.ready() {
		a.wake()
	}
}
