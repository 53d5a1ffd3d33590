package zab

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// longestLearnerWait is how long a learner may stay connected while this server's own election has not ended yet.
const longestLearnerWait = time.Second

// learner is the leader's record of a link accepted on the quorum port, or an observer master's record of one on
// observerMasterPort.
type learner struct {
	link replication.LinkID
	wire.LearnerInfo
	stage stage
	contact
	// hasTerms means that it has asked for terms, and that this server has some to give.
	hasTerms bool
	// observer is true if it sent OBSERVERINFO. Any other learner counts towards quorums if the membership makes it a
	// voter.
	observer bool

	// These are from its FOLLOWERINFO and ACKEPOCH.
	acceptedEpoch, currentEpoch jute.Epoch
	last                        jute.Zxid

	// held is the end of the history that it has, or is being sent, before NEWLEADER.
	held jute.Zxid
	// rounds counts the transfers that it has taken to catch up.
	rounds int
	// maxBytes bounds each transfer, if it is not zero.
	maxBytes int
	// acknowledged is the last txn that it has logged, and is zero until it has acknowledged NEWLEADER. commitSent is
	// the last COMMIT or INFORM sent to it.
	acknowledged, commitSent jute.Zxid
	// awaited is a txn whose ACK the leader has been waiting for since awaitedAt. It detects a follower that answers
	// PINGs but does not log.
	awaited   jute.Zxid
	awaitedAt Instant
	// syncs are the forwarded syncs that wait for an answer. There are at most two entries for each uncommitted batch,
	// and one for each REVALIDATE.
	// echoed is the last round of PINGs that it has answered.
	syncs  []pendingSyncs
	echoed round

	// keySupport and offered are from its ACKEPOCH. holders is its last HOLDERS packet, or nil.
	keySupport wire.KeySupport
	offered    replication.Keyring
	holders    []wire.Holder
}

// Accepted reports a new link on the quorum port. The host bounds their number.
func (n *Node) Accepted(link replication.LinkID) {
	if n.stopped || n.following != nil {
		n.Host.Close(link)
		return
	}
	n.learners = append(n.learners, &learner{link: link, contact: contact{heard: n.now}})
}

func (n *Node) learnerOn(link replication.LinkID) *learner {
	for _, l := range n.learners {
		if l.link == link {
			return l
		}
	}
	return nil
}

// waitingDeadline is when a Node that is still looking closes the links of the learners that have connected early.
func (n *Node) waitingDeadline() Instant {
	if len(n.learners) == 0 {
		return never
	}
	return n.learners[0].heard + longestLearnerWait
}

// disconnectLearners closes every learner's link. Those that are serving first receive the last COMMITs, so that their
// clients get answers.
func (n *Node) disconnectLearners() {
	for _, l := range n.learners {
		if l.stage == upToDate {
			n.Host.Finish(l.link)
		} else {
			n.Host.Close(l.link)
		}
	}
	n.learners, n.holdersChanged = nil, true
}

// drop closes a learner's link, and steps down if that ends the quorum.
func (n *Node) drop(l *learner, cause error) {
	n.removeLearner(l, cause)
	if n.leading != nil {
		n.leading.checkSupport()
	}
}

// removeLearner closes a learner's link. It builds a new slice, so a caller may be looping over the old one.
func (n *Node) removeLearner(l *learner, cause error) {
	n.Host.Close(l.link)
	n.learners = slices.DeleteFunc(slices.Clone(n.learners), func(other *learner) bool { return other == l })
	n.holdersChanged = true
	if l.stage == upToDate && n.leading != nil {
		n.leading.publishRoster()
	}
	log := n.Host.Complain
	if _, isMember := n.Members.Member(l.ID); isMember && l.stage > connected {
		log = n.Logger.Warn
	}
	log("dropped a learner", "peer", int64(l.ID), "reason", cause.Error())
}

func (n *Node) receiveFromLearner(l *learner, m *wire.Message) error {
	if m.Type == wire.Ack && l.stage == newLeaderSent {
		l.hasTerms = wire.AsksForTerms(m.Data) && n.activeBroadcaster().terms != nil
	}
	switch {
	case m.Type == wire.Heartbeat && l.stage == upToDate && l.hasTerms:
		return n.hearLearnersPulse(l, m.Data)
	case m.Type == wire.Rebalance && l.stage == upToDate && l.hasTerms:
		return n.receiveRebalance(l.link, m.Data)
	case m.Type == wire.Ping && l.stage >= newLeaderAcked:
		if n.leading != nil {
			n.leading.echoed(l, round(m.Zxid))
		}
		return nil
	case m.Type == wire.Holders && l.stage == upToDate && l.keySupport != wire.CannotKey:
		return n.readHolders(l, m.Data)
	case n.observerMaster != nil:
		return n.observerMaster.receive(l, m)
	case m.Type == wire.Ack && l.stage >= newLeaderSent:
		return n.leading.acknowledged(l, m.Zxid)
	case (m.Type == wire.FollowerInfo || m.Type == wire.ObserverInfo) && l.stage == connected:
		return n.greet(l, m)
	case m.Type == wire.AckEpoch && l.stage == leaderInfoSent:
		return n.leading.epochAccepted(l, m)
	default:
		return errUnexpected(m)
	}
}

// greet handles FOLLOWERINFO and OBSERVERINFO.
func (n *Node) greet(l *learner, m *wire.Message) (err error) {
	l.LearnerInfo, err = wire.ParseLearnerInfo(m.Data)
	if err != nil {
		return err
	}
	l.stage, l.acceptedEpoch, l.observer = infoSent, m.Zxid.Epoch(), m.Type == wire.ObserverInfo
	switch {
	case l.ID == n.ID:
		return errors.New("it has the same id as this server")
	case l.acceptedEpoch >= math.MaxInt32:
		return fmt.Errorf("no epoch can follow its accepted epoch %d", l.acceptedEpoch)
	}
	if err := n.checkVersion(l); err != nil {
		return err
	}
	for _, other := range n.learners {
		if other != l && other.stage > connected && other.ID == l.ID {
			n.removeLearner(other, errors.New("it has connected again"))
		}
	}
	if n.leading != nil {
		n.leading.advance()
	}
	return nil
}
