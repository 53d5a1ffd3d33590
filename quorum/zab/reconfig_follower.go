package zab

import (
	"fmt"
	"slices"

	"rookery/jute"
	"rookery/quorum/wire"
)

// noteChange stores the membership of a reconfig txn or a snapshot, before that reaches the disk.
func (f *follower) noteChange(text []byte) error {
	if f.Store == nil || text == nil {
		return nil
	}
	next, err := parseMembers(text)
	if err != nil || next.Version <= f.Members.Version {
		return err
	}
	if f.stage >= newLeaderAcked && f.Next != nil && f.Next.Version < next.Version {
		// A leader proposes one change at a time, so the earlier one is committed. This server's observers would get no
		// packet that says so, and are disconnected to learn it in the election.
		f.disconnectLearners()
		if ok := f.activateProposed(); !ok {
			return errNewMembers
		}
	}
	if ok := f.storeProposed(next); !ok {
		return errNewMembers
	}
	return nil
}

// takeMembers reads the membership in NEWLEADER, which replaces whatever earlier leaders proposed.
func (f *follower) takeMembers(text []byte) error {
	if f.Store == nil {
		return f.checkSameQuorums(text)
	}
	theirs, err := parseMembers(text)
	if err != nil {
		return err
	}
	// A proposal of this epoch that is already in the log is kept. A version with counter 0 is not one: it is the first
	// version given by a server that also chose this epoch, and never led it.
	if n := f.Next; n != nil && n.Version > max(theirs.Version, jute.NewZxid(f.epoch, 0)) && n.Version <= f.appended {
		return nil // Java can send a proposal ahead of a NEWLEADER that it made earlier.
	}
	if ok := f.storeProposed(theirs); !ok {
		return errNewMembers
	}
	return nil
}

// checkSameQuorums refuses a leader that counts quorums by a newer rule. Configs of
// one version may differ, as they do during a rolling restart.
func (f *follower) checkSameQuorums(text []byte) error {
	if slices.Equal(text, f.configText) {
		return nil
	}
	config, err := parseMembers(text)
	if err != nil {
		f.Logger.Warn("ignored the leader's membership", "peer", int64(f.leader), "reason", err.Error())
	} else if config.Version > f.Members.Version && !config.SameQuorums(f.Members) {
		return fmt.Errorf("config version %v: %w", config.Version, errReconfigDisabled)
	}
	return nil
}

// activateProposed puts the proposed membership in force. It returns false if the link cannot go on, because the leader
// or this server's role has changed.
func (f *follower) activateProposed() bool {
	observed, stays := f.isObserver(), keepsLeader(f.leader, f.Members, f.Next)
	return f.activate(f.Next) && stays && observed == f.isObserver()
}

// finishChange runs at UPTODATE, and puts the membership from NEWLEADER in force if it is committed. It may not be: a
// Java leader also sends an uncommitted change of the running epoch.
func (f *follower) finishChange() error {
	if f.Next != nil && (f.Next.Version <= f.committed || f.Next.Version.Epoch() < f.epoch || f.Next.Version.Counter() == 0) {
		if ok := f.activateProposed(); !ok {
			return errNewMembers
		}
	}
	if f.Store != nil {
		f.publishConfig()
	}
	return nil
}

// commitChange handles COMMITANDACTIVATE.
func (f *follower) commitChange(m *wire.Message) error {
	if f.Store == nil {
		return fmt.Errorf("%v at %v: %w", m.Type, m.Zxid, errReconfigDisabled)
	}
	successor, err := wire.ParseSuccessor(m.Data)
	if err != nil {
		return err
	}
	suits := true
	if f.Next != nil && f.Next.Version == m.Zxid {
		suits = f.activateProposed()
	}
	if f.stopped || f.Members.Version < m.Zxid {
		return errUnexpected(m)
	}
	if f.observerMaster != nil && m.Zxid <= f.appended {
		f.observerMaster.commitChange(m.Zxid, successor)
	}
	if err := f.commit(m.Zxid); err != nil {
		return err
	}
	switch {
	case successor != f.leader && f.Members.Version == m.Zxid && f.Members.IsVoter(successor):
		f.handOver(successor, m.Zxid)
	case !suits:
		if ok := f.flush(); !ok {
			return nil
		}
		f.startElection(errNewMembers)
	}
	return nil
}
