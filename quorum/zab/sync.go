package zab

import (
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

const (
	// maxRounds bounds the transfers to a learner that reads no faster than the log grows. It then joins the broadcast
	// however far behind it is, and is dropped if its queue passes its bound.
	maxRounds = 32

	// Java holds a whole DIFF in its heap, so it gets a snapshot sooner.
	javaDiffDivisor = 10
	javaDiffBytes   = 128 << 20
)

// beginSync sends DIFF, TRUNC or SNAP.
func (s *broadcaster) beginSync(to *learner) {
	history := s.Replica.History()
	shared := lastShared(history, to.last)
	if to.last > max(history.Last(), jute.NewZxid(s.epoch, 0)) {
		// The learner holds proposals of this epoch that are not even in the leader's own log yet. They must stay,
		// since it may have acknowledged them.
		shared = to.last
	}
	opening := wire.Message{Type: s.chooseSync(to, history, shared), Zxid: shared}
	delete(s.diffFailed, to.ID)
	to.stage, to.heard, to.held = syncing, s.now, shared

	var snapshot replication.Snapshot
	if opening.Type == wire.Snap {
		snapshot = s.Replica.Snapshot()
		if snapshot.Zxid() < shared {
			// Installing it would drop txns that the learner may have acknowledged.
			snapshot.Close()
			snapshot, opening.Type = nil, wire.Diff
		}
	}
	switch opening.Type {
	case wire.Diff:
		opening.Zxid = max(shared, s.readable())
	case wire.Snap:
		to.held, opening.Zxid = snapshot.Zxid(), snapshot.Zxid()
		if to.ExactTruncate && s.Store != nil {
			// The snapshot may hold a reconfiguration, which must not reach the learner's disk unannounced.
			opening.Data = s.membersFor(to)
		}
		if !to.ExactTruncate && s.phase == broadcasting {
			// Java keeps its old log, and at a restart replays whatever is above the snapshot's zxid.
			opening.Zxid = max(opening.Zxid, jute.NewZxid(s.epoch, 0))
		}
	}
	s.Logger.Info("syncing a learner", "sync", opening.Type.String(), "peer", int64(to.ID), "last", to.last.String(), "zxid", opening.Zxid.String())
	s.Host.Send(to.link, opening)
	if snapshot != nil {
		s.counters.Snaps++
		s.Host.Transfer(to.link, Transfer{Snapshot: snapshot})
		return
	}
	s.counters.Diffs++
	if !to.ExactTruncate {
		to.maxBytes = javaDiffBytes
	}
	s.catchUp(to, history)
}

func (s *broadcaster) chooseSync(to *learner, history replication.History, shared jute.Zxid) wire.Type {
	longest := s.LongestDiff
	if !to.ExactTruncate {
		longest /= javaDiffDivisor
	}
	switch {
	case shared < 0, s.diffFailed[to.ID], countAbove(history, shared) > longest, mayHaveBegunAnew(s.origin, to.Origin, to.Last):
		return wire.Snap
	case shared == to.last, to.last.Counter() == 0:
		// A zxid with counter 0 stands for the history with which an established epoch began. The leader's history
		// starts with that too.
		return wire.Diff
	case to.ExactTruncate:
		return wire.Trunc
	case to.last > s.committed && shared.Counter() != 0:
		// A Java learner keeps one txn too many if the point of the cut is in its snapshot and not in its log, and the
		// leader cannot tell which it is. So it gets TRUNC only when a Java leader would send one.
		return wire.Trunc
	default:
		return wire.Snap
	}
}

// lastShared returns the newest zxid in history that is not above a learner's last zxid, or NoHistory if last is before
// Base. The learner has everything up to the result, because a server that holds a txn of some epoch also holds the
// history with which that epoch began.
func lastShared(history replication.History, last jute.Zxid) jute.Zxid {
	if last < history.Base {
		return replication.NoHistory
	}
	shared := history.Base
	for _, span := range history.Spans {
		if span.First <= last {
			shared = min(span.Last, last)
		}
	}
	return shared
}

func countAbove(history replication.History, zxid jute.Zxid) (count int64) {
	for _, span := range history.Spans {
		if span.Last > zxid {
			count += int64(span.Last - max(span.First-1, zxid))
		}
	}
	return count
}

// readable returns the last txn that is committed and in the log. The window holds all after it.
func (s *broadcaster) readable() jute.Zxid { return min(s.committed, s.logged) }

// Transferred reports that a Transfer has been written to its link.
func (n *Node) Transferred(link replication.LinkID) {
	if to := n.learnerOn(link); to != nil && to.stage == syncing {
		to.heard = n.now
		n.activeBroadcaster().catchUp(to, n.Replica.History())
	}
}

// catchUp sends a learner txns from the log, in rounds, until it is nearly up to date, and then sends NEWLEADER. No
// proposal is queued for the learner meanwhile, so a long sync under load costs the leader no memory.
func (s *broadcaster) catchUp(to *learner, history replication.History) {
	if through := s.readable(); through > to.held {
		behind := countAbove(history, to.held) - countAbove(history, through)
		s.Host.Transfer(to.link, Transfer{After: to.held, Through: through, MaxBytes: to.maxBytes})
		to.held = through
		to.rounds++
		if behind > s.NearlyCaughtUp && to.rounds < maxRounds {
			return
		}
	}
	// Java 3.8.0 fails on a COMMIT after NEWLEADER whose PROPOSAL came before it. So the uncommitted proposals are sent
	// after NEWLEADER.
	to.stage, to.commitSent = newLeaderSent, to.held
	s.Host.Send(to.link, wire.Message{Type: wire.NewLeader, Zxid: jute.NewZxid(s.epoch, 0), Data: s.membersFor(to)})
	if !to.observer {
		s.sendTxns(to, wire.Proposal, to.held, s.proposed)
	}
	s.sendCommits(to)
}
