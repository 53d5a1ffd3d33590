package zab

import (
	"errors"
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/quorum/wire"
)

// leaderOf returns nil if the Node no longer leads epoch. Calls from the sequence stage can arrive after that.
func (n *Node) leaderOf(epoch jute.Epoch) *leader {
	if n.leading == nil || n.leading.epoch != epoch {
		return nil
	}
	return n.leading
}

// Propose implements replication.Leader for the leader of epoch.
func (n *Node) Propose(epoch jute.Epoch, batch *txn.Batch) {
	l := n.leaderOf(epoch)
	if l == nil || batch.Count == 0 {
		batch.Release()
		return
	}
	batch = l.deferAboveChange(batch)
	if batch == nil {
		return
	}
	if batch.First != nextZxid(l.proposed, epoch) || batch.Last.Epoch() != epoch {
		panic(fmt.Sprintf("quorum: proposed %v to %v after %v in epoch %d", batch.First, batch.Last, l.proposed, epoch))
	}
	l.proposed = batch.Last
	l.counters.Proposals += int64(batch.Count)
	l.window = append(l.window, batch)
	for _, to := range l.learners {
		if to.stage >= newLeaderSent && !to.observer {
			l.Host.Send(to.link, wire.Message{Type: wire.Proposal, First: batch.First, Zxid: batch.Last, Batch: batch.Retain()})
		}
	}
	l.Replica.Append(batch.Retain())
}

// Exhausted implements replication.Leader for the leader of epoch.
func (n *Node) Exhausted(epoch jute.Epoch) {
	if l := n.leaderOf(epoch); l != nil && l.paused() {
		l.deferred = append(l.deferred, deferred{call: func() { n.Exhausted(epoch) }})
	} else if l != nil {
		l.exhausted = true
		l.commit()
	}
}

// acknowledged handles an ACK. One ACK covers every earlier txn too, because logs have no gaps and Java acknowledges in
// order.
func (l *leader) acknowledged(from *learner, zxid jute.Zxid) error {
	start := jute.NewZxid(l.epoch, 0)
	switch {
	case zxid > max(l.proposed, start):
		return fmt.Errorf("ACK of %v, which was never proposed", zxid)
	case from.stage >= newLeaderAcked:
		if zxid > max(from.acknowledged, start) {
			from.acknowledged = zxid
			l.commit()
		}
	case zxid == start:
		from.stage, from.acknowledged = newLeaderAcked, from.held
		l.advance()
		if l.leading == l {
			l.commit()
		}
	}
	// Java 3.8.0 may acknowledge the txns of a DIFF even before NEWLEADER. Those count for nothing.
	return nil
}

func (l *leader) loggedThrough(zxid jute.Zxid) {
	if zxid > l.logged {
		l.logged = zxid
		l.commit()
	}
}

// commit commits whatever a quorum has logged.
func (l *leader) commit() {
	through := l.raise(l.committed, l.logged)
	for _, from := range l.learners {
		through = l.raise(through, from.acknowledged)
	}
	l.confirmThrough(through)
	if l.phase == broadcasting && l.Next != nil && through >= l.Next.Version {
		l.commitChange()
		return
	}
	l.commitThrough(through)
	l.releaseThrough(l.readable())
	if l.exhausted && len(l.window) == 0 {
		if ok := l.flush(); !ok {
			return
		}
		l.startElection(errors.New("the epoch has no zxids left"))
		return
	}
	l.checkStepDown()
}

func (l *leader) commitThrough(zxid jute.Zxid) {
	if zxid <= l.committed {
		return
	}
	l.counters.Commits += int64(zxid-nextZxid(l.committed, l.epoch)) + 1
	l.committed = zxid
	l.Replica.Commit(zxid)
	for _, to := range l.learners {
		if to.stage >= newLeaderSent {
			l.sendCommits(to)
		}
		if to.stage == newLeaderAcked {
			l.admit(to)
		}
	}
}

// raise returns candidate if it is higher than through and a quorum has logged it.
func (l *leader) raise(through, candidate jute.Zxid) jute.Zxid {
	hasLogged := func(id membership.ServerID) bool {
		if id == l.ID {
			return l.logged >= candidate
		}
		voter := l.voter(id)
		return voter != nil && voter.acknowledged >= candidate
	}
	if candidate > through && l.isQuorum(hasLogged) {
		return candidate
	}
	return through
}
