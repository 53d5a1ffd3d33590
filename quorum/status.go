package quorum

import (
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/quorum/zab"
)

// Status waits for the state machine's next turn. Once the Peer is closing, it returns the zero Status.
func (p *Peer) Status() replication.Status {
	if p.leaving.Err() != nil {
		return replication.Status{}
	}
	answer := make(chan replication.Status, 1)
	p.inbox.Push(func(n *zab.Node) {
		status := n.Status()
		status.LastProposalSize, status.MinProposalSize, status.MaxProposalSize = p.sizes.last, p.sizes.least, p.sizes.most
		answer <- status
	})
	select {
	case status := <-answer:
		return status
	case <-p.leaving.Done():
		return replication.Status{}
	}
}

// proposalSizes are in bytes of txn.
type proposalSizes struct{ last, least, most int }

var noProposals = proposalSizes{-1, -1, -1}

func (s *proposalSizes) add(batch *txn.Batch) {
	for _, payload := range batch.All() {
		s.last = len(payload)
		if s.least < 0 {
			s.least = s.last
		}
		s.least, s.most = min(s.least, s.last), max(s.most, s.last)
	}
}
