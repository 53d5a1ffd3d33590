package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
)

// ServeAlone serves as a standalone server: a leader whose quorum is its own log.
func (p *Pipeline) ServeAlone() {
	// The log stage wakes the apply stage right after this, with the batches themselves.
	p.log.onLogged = p.marks.committed.set
	first := p.marks.applied.get() + 1
	if first.Counter() == 0 {
		first++
	}
	p.lead(figures.Standalone, first, quorumOfOne{log: p.log})
}

// quorumOfOne has no learners to answer and no epoch to use up, so only these two methods are ever called.
type quorumOfOne struct {
	replication.Leader
	log *logStage
}

func (q quorumOfOne) Propose(batch *txn.Batch) { q.log.append(batch) }

func (quorumOfOne) Confirm(_ jute.Zxid, confirmed func()) { confirmed() }
