package pipeline

// answerSync has a local sync answered once a quorum has confirmed this leader, and all that was sequenced before it is applied.
func (s *sequencer) answerSync() {
	answer := applyWork{answer: synced, after: s.last, term: s.term}
	s.quorum.Confirm(s.last, func() { s.p.apply.push(answer) })
}
