package zab

import "rookery/internal/replication"

// Status fills in everything but the sizes of proposals.
func (n *Node) Status() replication.Status {
	status := replication.Status{
		State: n.State().String(), Phase: n.phaseName(), Leader: -1, Epoch: n.current, Members: n.Members, Counters: n.counters,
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
			ID: l.ID, Observer: l.observer, Voter: !l.observer && n.Members.IsVoter(l.ID), Synced: l.stage == joined,
		})
		for _, waiting := range l.syncs {
			status.PendingSyncs += waiting.count
		}
	}
	return status
}

func (n *Node) inService() bool {
	return (n.leading != nil && n.leading.phase == broadcasting) || (n.following != nil && n.following.stage == joined)
}

func (n *Node) phaseName() string {
	switch l, f := n.leading, n.following; {
	case l == nil && f == nil:
		return "election"
	case n.inService():
		return "broadcast"
	case l != nil && l.phase == synchronising, f != nil && f.stage >= accepted:
		return "synchronization"
	default:
		return "discovery"
	}
}
