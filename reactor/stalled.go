package reactor

import "iter"

// Stalled yields, in no order and once each, the receivers of the connections that have unsent
// output or wait to finish a large message. It takes no time for the others.
func (l *Loop) Stalled() iter.Seq[Receiver] {
	return func(yield func(Receiver) bool) {
		for c := range l.backlogged {
			if !yield(c.receiver) {
				return
			}
		}
		for _, c := range l.large.paused {
			if c.paused && c.backlog == nil && !yield(c.receiver) {
				return
			}
		}
	}
}
