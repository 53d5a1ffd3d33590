package quorum

import (
	"rookery/internal/replication"
	"rookery/quorum/zab"
)

// Status asks the state machine's goroutine and waits for its answer. Once the Peer is closing, it returns the zero
// Status.
func (p *Peer) Status() replication.Status {
	if p.leaving.Err() != nil {
		return replication.Status{}
	}
	answer := make(chan replication.Status, 1)
	p.inbox.Push(func(n *zab.Node) { answer <- n.Status() })
	select {
	case status := <-answer:
		return status
	case <-p.leaving.Done():
		return replication.Status{}
	}
}
