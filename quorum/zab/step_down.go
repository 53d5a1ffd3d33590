package zab

import (
	"errors"
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
)

// A leader steps down by holding back new proposals until a follower has logged all the others, and then naming that
// follower, as a reconfiguration does. The successor establishes its epoch in the usual way, so a wrong or lost
// HANDOVER costs only an election. The learners forward again what was held back.

// AnyFollower asks StepDown to choose the successor.
const AnyFollower = nobody

// Reasons why a leader does not step down.
var (
	ErrNotLeader   = errors.New("this server is not the leader")
	ErrNoSuccessor = errors.New("no follower can take over")
	errBusy        = errors.New("a reconfiguration or another step-down is under way")
)

// stepDown is a request that waits for its successor to catch up.
type stepDown struct {
	to       membership.ServerID
	giveUpAt Instant
	done     func(successor membership.ServerID, err error)
}

// StepDown makes a leader hand over to a follower. It calls done, which must not block, once it has done so or has given up.
func (n *Node) StepDown(to membership.ServerID, done func(successor membership.ServerID, err error)) {
	l := n.leading
	switch {
	case !n.inService():
		done(to, fmt.Errorf("%w: it has no quorum", ErrNotLeader))
	case l == nil:
		done(to, fmt.Errorf("%w: server %d is", ErrNotLeader, n.vote.Leader))
	case to == n.ID:
		done(to, fmt.Errorf("server %d is the leader already", to))
	case l.Next != nil, l.stepDown != nil:
		done(to, errBusy)
	case len(l.successors(to)) == 0:
		done(to, fmt.Errorf("%w: that takes a voter that is serving, has a weight, and runs Rookery 0.3 or later", ErrNoSuccessor))
	default:
		l.stepDown = &stepDown{to: to, giveUpAt: n.now + n.Lease/2, done: done}
		l.checkStepDown()
	}
}

// successors returns the followers that may take over. Unless it is named, one that is draining is the last choice.
func (l *leader) successors(to membership.ServerID) []*learner {
	able := slices.DeleteFunc(slices.Clone(l.learners), func(v *learner) bool {
		isSilent := v.lastPulse == nil || l.now-v.heard > 3*l.beatInterval()
		return isSilent || v.observer || !l.Members.CanLead(v.ID) || to != AnyFollower && v.ID != to
	})
	staying := slices.DeleteFunc(slices.Clone(able), func(v *learner) bool { return v.lastPulse.Draining })
	if len(staying) > 0 {
		return staying
	}
	return able
}

// checkStepDown hands over to a successor that has logged the whole history, or gives up if none has in time.
func (l *leader) checkStepDown() {
	request := l.stepDown
	if request == nil {
		return
	}
	// Of those that are ready, the one that was heard last is least likely to have just failed.
	var best *learner
	for _, v := range l.successors(request.to) {
		if v.acknowledged >= l.proposed && (best == nil || v.heard > best.heard) {
			best = v
		}
	}
	isTimeUp := l.now >= request.giveUpAt
	switch {
	case best != nil && l.committed >= l.proposed && l.Next == nil && (isTimeUp || !l.isJavasLogBehind()):
		l.stepDown = nil
		l.Logger.Info("stepping down", "successor", int64(best.ID))
		for _, to := range l.learners {
			if to.stage == upToDate && to.hasTerms {
				l.Host.Send(to.link, wire.HandOverTo(best.ID, l.proposed))
			}
		}
		request.done(best.ID, nil)
		l.followSuccessor(wire.Vote{Leader: best.ID, Zxid: l.proposed})
	case isTimeUp:
		l.stepDown = nil
		request.done(request.to, fmt.Errorf("%w: none caught up within %v", ErrNoSuccessor, l.Lease/2))
		l.resume()
	}
}

// isJavasLogBehind reports whether a follower that may be Java has yet to log a txn. When its link closes, Java 3.8.0 drops
// what it has applied but not logged, and does not ask for it again. Its next restart then loses those txns.
func (l *leader) isJavasLogBehind() bool {
	return slices.ContainsFunc(l.learners, func(v *learner) bool {
		return v.stage == upToDate && !v.observer && !v.hasTerms && v.acknowledged < l.proposed
	})
}

func (l *leader) abandonStepDown() {
	if request := l.stepDown; request != nil {
		l.stepDown = nil
		request.done(request.to, fmt.Errorf("%w: it lost its role meanwhile", ErrNotLeader))
	}
}

// receiveHandOver handles HANDOVER.
func (f *follower) receiveHandOver(m *wire.Message) error {
	successor, err := wire.ParseSuccessor(m.Data)
	if err != nil {
		return err
	}
	if !f.Members.IsVoter(successor) {
		return fmt.Errorf("it hands over to server %d, which is not a voter here", successor)
	}
	f.followSuccessor(wire.Vote{Leader: successor, Zxid: m.Zxid})
	return nil
}

// followSuccessor gives the successor one lease to answer, and to find its quorum. All were serving a moment ago.
func (n *Node) followSuccessor(named wire.Vote) {
	patience := n.lease()
	n.leaveRole() // Before the log is flushed, so that its clients are held even if the disk has stalled.
	n.handOver(named.Leader, named.Zxid)
	n.handOverUntil = n.now + patience/4
	if f := n.following; f != nil {
		f.answerDue = n.now + patience
	} else if n.leading != nil {
		n.leading.giveUpAt = n.now + patience
	}
}
