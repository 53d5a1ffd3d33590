package zab

import (
	"rookery/internal/model/txn"
	"rookery/internal/replication"
)

// Status describes the Node for monitoring.
func (n *Node) Status() replication.Status {
	status := replication.Status{
		State: n.State().String(), Phase: n.phaseName(), Leader: -1, Epoch: n.current, Members: n.Members, Counters: n.counters,
		LastProposalSize: n.proposalSizes.last, MinProposalSize: n.proposalSizes.least, MaxProposalSize: n.proposalSizes.most,
	}
	if n.leading == nil && n.following == nil {
		return status
	}
	status.Leader = n.vote.Leader
	if n.inService() {
		status.Uptime = n.now - n.changedAt
	}
	for _, l := range n.learners {
		if l.stage == connected {
			continue
		}
		status.Learners = append(status.Learners, replication.LearnerStatus{
			ID: l.ID, Observer: l.observer, Voter: !l.observer && n.Members.IsVoter(l.ID), Synced: l.stage == upToDate,
		})
		for _, waiting := range l.syncs {
			status.PendingSyncs += waiting.count
		}
	}
	return status
}

func (n *Node) inService() bool {
	return (n.leading != nil && n.leading.phase == broadcasting) || (n.following != nil && n.following.stage == upToDate)
}

func (n *Node) phaseName() string {
	switch l, f := n.leading, n.following; {
	case l == nil && f == nil:
		return "election"
	case n.inService():
		return "broadcast"
	case l != nil && l.phase == synchronising, f != nil && f.stage >= ackEpochSent:
		return "synchronization"
	default:
		return "discovery"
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
