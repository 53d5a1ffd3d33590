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

// longestWait is how long a learner whose election ended first may wait for ours to end.
const longestWait = time.Second

// learner is a link accepted on the quorum port, or on observerMasterPort.
type learner struct {
	link replication.LinkID
	wire.LearnerInfo
	stage stage
	heard Instant
	// observer is what it calls itself. Any other counts in the quorums of a membership that makes it a voter.
	observer bool

	// What it said in FOLLOWERINFO and ACKEPOCH.
	acceptedEpoch, currentEpoch jute.Epoch
	last                        jute.Zxid

	// held is the end of the history that it has, or is being sent, before NEWLEADER.
	held jute.Zxid
	// rounds counts the transfers that it has taken to catch up.
	rounds int
	// maxBytes bounds each of them, if not zero.
	maxBytes int
	// acknowledged is zero before NEWLEADER's ACK. told is the last COMMIT or INFORM sent.
	acknowledged, told jute.Zxid
	// It has owed the ACK of awaited since awaitedAt.
	awaited   jute.Zxid
	awaitedAt Instant
	// syncs has at most two entries for each uncommitted batch.
	syncs  []pendingSyncs
	echoed round

	// stance and offered are from its ACKEPOCH. holders is its last report, or nil.
	stance  wire.Stance
	offered replication.Keyring
	holders []wire.Holder
}

// Accepted reports a new link on the quorum port. The host bounds their number.
func (n *Node) Accepted(link replication.LinkID) {
	if n.stopped || n.following != nil {
		n.Host.Close(link)
		return
	}
	n.learners = append(n.learners, &learner{link: link, heard: n.now})
}

func (n *Node) learnerOn(link replication.LinkID) *learner {
	for _, l := range n.learners {
		if l.link == link {
			return l
		}
	}
	return nil
}

// waitingDeadline is when a Node that is looking turns its learners away.
func (n *Node) waitingDeadline() Instant {
	if len(n.learners) == 0 {
		return never
	}
	return n.learners[0].heard + longestWait
}

// dismissLearners lets those in service hear the last COMMITs, so that their clients get answers.
func (n *Node) dismissLearners() {
	for _, l := range n.learners {
		if l.stage == joined {
			n.Host.Finish(l.link)
		} else {
			n.Host.Close(l.link)
		}
	}
	n.learners, n.holdersChanged = nil, true
}

// drop closes a learner's link, and steps down if that ends the quorum.
func (n *Node) drop(l *learner, cause error) {
	n.forget(l, cause)
	if n.leading != nil {
		n.leading.checkSupport()
	}
}

// forget builds a new slice, so a loop over the old one is not disturbed.
func (n *Node) forget(l *learner, cause error) {
	n.Host.Close(l.link)
	n.learners = slices.DeleteFunc(slices.Clone(n.learners), func(other *learner) bool { return other == l })
	n.holdersChanged = true
	if l.stage == joined && n.leading != nil {
		n.leading.report()
	}
	log := n.Host.Complain
	if _, isMember := n.Members.Member(l.ID); isMember && l.stage > connected {
		log = n.Logger.Warn
	}
	log("dropped a learner", "peer", int64(l.ID), "reason", cause.Error())
}

func (n *Node) receiveFromLearner(l *learner, m *wire.Message) error {
	switch {
	case m.Type == wire.Ping && l.stage >= synced:
		if n.leading != nil {
			n.leading.echoed(l, round(m.Zxid))
		}
		return nil
	case m.Type == wire.Holders && l.stage == joined && l.stance != wire.CannotKey:
		return n.readHolders(l, m.Data)
	case n.observerMaster != nil:
		return n.observerMaster.receive(l, m)
	case m.Type == wire.Ack && l.stage >= announced:
		return n.leading.acknowledged(l, m.Zxid)
	case (m.Type == wire.FollowerInfo || m.Type == wire.ObserverInfo) && l.stage == connected:
		return n.greet(l, m)
	case m.Type == wire.AckEpoch && l.stage == accepting:
		return n.leading.epochAccepted(l, m)
	default:
		return errUnexpected(m)
	}
}

func (n *Node) greet(l *learner, m *wire.Message) (err error) {
	l.LearnerInfo, err = wire.ParseLearnerInfo(m.Data)
	if err != nil {
		return err
	}
	l.stage, l.acceptedEpoch, l.observer = greeting, m.Zxid.Epoch(), m.Type == wire.ObserverInfo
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
			n.forget(other, errors.New("it has connected again"))
		}
	}
	if n.leading != nil {
		n.leading.advance()
	}
	return nil
}
