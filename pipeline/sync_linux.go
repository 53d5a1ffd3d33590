package pipeline

// answerSync has a local sync answered once all that was sequenced before it is applied.
func (s *sequencer) answerSync() { s.p.apply.push(applyWork{answer: synced, after: s.last}) }
