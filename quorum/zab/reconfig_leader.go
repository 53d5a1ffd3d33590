package zab

import (
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

// deferred is a call from the sequencer that waits while the leader is paused. One field is set.
type deferred struct {
	batch *txn.Batch
	call  func()
}

// Reconfigure implements replication.Reconfigurer for the leader of epoch.
func (n *Node) Reconfigure(epoch jute.Epoch, next *membership.Config) {
	if l := n.leaderOf(epoch); l != nil {
		l.storeProposed(next)
	}
}

// paused is true from a reconfiguration's proposal to its commit. Later txns wait for that one round trip. Java goes on
// proposing instead, and those txns can then need the ACKs of voters that have left.
// It is also true during a step-down.
func (l *leader) paused() bool {
	return l.stepDown != nil || l.Next != nil && l.proposed >= l.Next.Version
}

// deferAboveChange returns the part of batch that may be proposed now, or nil.
func (l *leader) deferAboveChange(batch *txn.Batch) *txn.Batch {
	switch {
	case l.paused():
		l.deferred = append(l.deferred, deferred{batch: batch})
		return nil
	case l.Next == nil || batch.Last <= l.Next.Version:
		return batch
	}
	defer batch.Release()
	l.deferred = append(l.deferred, deferred{batch: txnsBetween(batch, l.Next.Version, batch.Last)})
	return txnsBetween(batch, 0, l.Next.Version)
}

// resume makes the calls that were deferred while the leader was paused.
func (l *leader) resume() {
	waiting := l.deferred
	l.deferred = nil
	for _, d := range waiting {
		if d.batch != nil {
			l.Propose(l.epoch, d.batch)
		} else {
			d.call()
		}
	}
}

func (l *leader) dropDeferred() {
	for _, call := range l.deferred {
		if call.batch != nil {
			call.batch.Release()
		}
	}
	l.deferred = nil
}

// commitChange commits the reconfiguration, which is the last txn proposed.
func (l *leader) commitChange() {
	zxid, stays := l.Next.Version, keepsLeader(l.ID, l.Members, l.Next)
	if zxid.Counter() > 1 {
		l.commitThrough(zxid - 1)
	}
	if ok := l.activate(l.Next); !ok {
		return
	}
	successor := l.ID
	if !stays {
		successor = l.chooseSuccessor(zxid)
	}
	l.dropBelow(upToDate)
	l.publishRoster()
	l.committed = zxid
	l.counters.Commits++
	l.Replica.Commit(zxid)
	l.sendActivation(zxid, successor)
	switch {
	case successor != l.ID:
		l.handOver(successor, zxid)
	case stays:
		l.releaseThrough(l.readable())
		if leads := l.checkSupport(); leads {
			l.advanceRounds() // The new voters alone may be enough.
			l.resume()
		}
	default:
		if ok := l.flush(); !ok {
			return
		}
		l.startElection(errNewMembers)
	}
}

// chooseSuccessor returns this server if no other can lead.
func (l *leader) chooseSuccessor(zxid jute.Zxid) membership.ServerID {
	for _, id := range slices.Backward(l.Members.Voters()) {
		if v := l.voter(id); v != nil && v.stage == upToDate && v.acknowledged >= zxid && l.Members.CanLead(id) {
			return id
		}
	}
	return l.ID
}

// dropBelow drops the learners that have not reached a stage, and so would miss the commit of a reconfiguration. They
// learn of it in the election.
func (n *Node) dropBelow(least stage) {
	for _, v := range n.learners {
		if v.stage < least {
			n.removeLearner(v, errNewMembers)
		}
	}
}

// stampVersion gives a membership that came from a config file its first version. It then outranks the config file of
// any server that joins later.
func (l *leader) stampVersion() bool {
	if l.Store == nil || l.Members.Version != 0 || l.Next != nil {
		return true
	}
	return l.storeProposed(l.Members.WithVersion(jute.NewZxid(l.epoch, 0)))
}

// finishChange commits the membership that was proposed when the epoch began, once a
// quorum of both has acknowledged NEWLEADER. It reports whether the Node still leads.
func (l *leader) finishChange() bool {
	if l.Next == nil {
		return true
	}
	stays := keepsLeader(l.ID, l.Members, l.Next)
	if ok := l.activate(l.Next); !ok {
		return false
	}
	if !stays {
		l.startElection(errNewMembers)
		return false
	}
	if l.isReconfigured() {
		l.dropBelow(newLeaderAcked)
	}
	l.publishConfig()
	return true
}

// isReconfigured is false for a membership that only has its first version.
func (n *Node) isReconfigured() bool { return n.Store != nil && n.Members.Version.Counter() != 0 }

func (n *Node) checkVersion(v *learner) error {
	switch {
	case v.ConfigVersion > n.Members.Version:
		return fmt.Errorf("its config version %v is newer than this server's %v", v.ConfigVersion, n.Members.Version)
	case v.ConfigVersion < n.Members.Version && n.isReconfigured():
		return fmt.Errorf("its config version %v is older than this server's %v; with reconfigEnabled it will catch up and come back", v.ConfigVersion, n.Members.Version)
	}
	return nil
}

// publishRoster tells the sequence stage which servers are in sync.
func (l *leader) publishRoster() {
	roster := replication.Roster{Members: l.Members, InSync: []membership.ServerID{l.ID}}
	for _, v := range l.learners {
		// A follower that has just been made an observer is about to reconnect as one, so it must not count towards a
		// new quorum.
		if member, _ := l.Members.Member(v.ID); v.stage == upToDate && !v.observer && !member.Observer {
			roster.InSync = append(roster.InSync, v.ID)
		}
	}
	l.roster.Store(&roster)
}
