package zab

import (
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

const (
	// maxRounds ends the chase of a learner that reads no faster than the log grows.
	// It joins the broadcast where it is, and the bound on its queue decides.
	maxRounds = 32

	// Java holds a whole DIFF in its heap, so it gets a snapshot sooner.
	javaDiffDivisor = 10
	javaDiffBytes   = 128 << 20
)

// beginSync sends DIFF, TRUNC or SNAP.
func (s *source) beginSync(to *learner) {
	history := s.Replica.History()
	shared := lastShared(history, to.last)
	if to.last > max(history.Last(), jute.NewZxid(s.epoch, 0)) {
		// It may hold proposals that are not even in our own log yet. They stay: it may
		// have acknowledged them.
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

func (s *source) chooseSync(to *learner, history replication.History, shared jute.Zxid) wire.Type {
	longest := s.LongestDiff
	if !to.ExactTruncate {
		longest /= javaDiffDivisor
	}
	switch {
	case shared < 0, s.diffFailed[to.ID], countAbove(history, shared) > longest:
		return wire.Snap
	case shared == to.last, to.last.Counter() == 0:
		// Counter 0 stands for the history that an established epoch began with, which ours starts with too.
		return wire.Diff
	case to.ExactTruncate:
		return wire.Trunc
	case to.last > s.committed && shared.Counter() != 0:
		// Java keeps one txn too many if the cut is in a snapshot and not in its log, and
		// nothing tells us which it is. So it gets TRUNC only when a Java leader would send one.
		return wire.Trunc
	default:
		return wire.Snap
	}
}

// lastShared returns the newest point of history at or below a learner's last
// zxid, or NoHistory if that is before Base. The learner has everything up to it:
// whoever holds a txn of some epoch holds the history that the epoch began with.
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
func (s *source) readable() jute.Zxid { return min(s.committed, s.logged) }

// Transferred reports that a Transfer has been written to its link.
func (n *Node) Transferred(link replication.LinkID) {
	if to := n.learnerOn(link); to != nil && to.stage == syncing {
		to.heard = n.now
		n.activeSource().catchUp(to, n.Replica.History())
	}
}

// catchUp feeds a learner from the log, in rounds, until it is close. Meanwhile no
// proposal is queued for it, so a long sync under load costs the leader no memory.
func (s *source) catchUp(to *learner, history replication.History) {
	if through := s.readable(); through > to.held {
		behind := countAbove(history, to.held) - countAbove(history, through)
		s.Host.Transfer(to.link, Transfer{After: to.held, Through: through, MaxBytes: to.maxBytes})
		to.held = through
		to.rounds++
		if behind > s.NearlyCaughtUp && to.rounds < maxRounds {
			return
		}
	}
	// Java 3.8.0 fails on a COMMIT after NEWLEADER whose PROPOSAL came before, so open proposals follow it.
	to.stage, to.told = announced, to.held
	s.Host.Send(to.link, wire.Message{Type: wire.NewLeader, Zxid: jute.NewZxid(s.epoch, 0), Data: s.membersFor(to)})
	if !to.observer {
		s.sendTxns(to, wire.Proposal, to.held, s.proposed)
	}
	s.tellCommitted(to)
}
