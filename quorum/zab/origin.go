package zab

import (
	"errors"
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// ZAB takes two txns with one zxid to be the same txn. That is false if a majority has lost its data and begun anew, so
// each member also stores the origin of its history:
//   - A leader extends its origin to the new epoch if the origin reaches the leader's own current epoch. Otherwise
//     Java, a restore or a crash has come between, and it makes a new origin that says nothing about earlier epochs.
//   - A learner stores its leader's origin, or none, before it takes anything from that leader.
//
// An epoch that has a txn was established, so every later leader descends from its leader. Within one ensemble, two
// origins therefore never cover the same txn. Only that contradiction keeps a learner out. An origin never makes a
// server accept what ZAB would refuse.

const waysOn = "to keep this server's data, stop the others, empty them, and start this one first; to give it up, empty this one"

var (
	// A standalone server acknowledged all of its txns to its clients, so no leader may take one back.
	errStandaloneHistory = errors.New("the ensemble began without the data that this server held when it was standalone; " + waysOn)
	errOtherOrigin       = errors.New("the history of this server and that of the others began separately, " +
		"as happens when a majority is emptied; " + waysOn)
	errLaterHistory = errors.New("this server's history is from a later epoch than the ensemble's, " +
		"so the others have lost their data or missed a restore; " + waysOn)
)

// outsider is the state of a Node that its ensemble's history may not fit.
type outsider struct {
	// staysOut makes the Node abstain, so that it cannot win an election with a history that the majority does not share.
	staysOut bool
	// reported is the last reason for not following that was logged as an error.
	reported error
	// earlierEpoch is the epoch below the Node's own that a leader last offered. It was offered earlierOffers times, the
	// first at earlierSince.
	earlierEpoch  jute.Epoch
	earlierOffers int
	earlierSince  Instant
}

// checkOrigins returns an error if it is certain that a learner's history, which ends at last, is no part of a leader's.
func checkOrigins(leader, learner replication.Origin, last jute.Zxid) error {
	switch {
	case leader.Through == 0 || leader.ID == learner.ID:
		return nil
	case last > leader.Start && last.Epoch() == 0:
		return errStandaloneHistory
	case learner.Covers(last) && leader.Covers(last):
		return errOtherOrigin
	default:
		return nil
	}
}

// mayHaveBegunAnew is true for a learner whose history began empty, in epochs that the leader's origin says nothing
// about. Either it missed the making of that origin, or it is from an ensemble that began anew. A SNAP is right in both
// cases, if the learner keeps its old files.
func mayHaveBegunAnew(leader, learner replication.Origin, last jute.Zxid) bool {
	return leader.ID != 0 && leader.ID != learner.ID && learner.Start == 0 && learner.Covers(last)
}

// storeOrigin reports whether the Node still runs.
func (n *Node) storeOrigin(origin replication.Origin) bool {
	return origin == n.Replica.Origin() || n.diskSucceeded("storing the history's origin", n.Replica.SetOrigin(origin))
}

// dropLeftoverOrigin forgets an origin that has outlived the epoch files, and so the data, that it was stored with. It
// reports whether the Node still runs.
func (n *Node) dropLeftoverOrigin() bool {
	return n.Replica.Origin().Through <= n.accepted || n.storeOrigin(replication.Origin{})
}

// chooseOrigin returns the origin for the leader's epoch. It does not reach that epoch yet, because until a quorum has
// accepted the epoch, there may be established ones that the leader has missed.
func (l *leader) chooseOrigin() replication.Origin {
	stored, reached := l.Replica.Origin(), max(l.current, l.proposed.Epoch())
	if stored.ID != 0 && stored.Through >= reached {
		return stored
	}
	made := replication.Origin{ID: l.Replica.NewOriginID(), Since: l.epoch, Start: l.proposed}
	if reached == 0 {
		made.Since = 1 // The ensemble has had no epoch before this one.
	}
	return made
}

// noteStranger records a learner that will refuse this leader for its origin. If the other voters cannot make a quorum,
// the leader makes way for the majority. It reports whether the Node still leads.
func (l *leader) noteStranger(id membership.ServerID, cause error) bool {
	if l.phase == broadcasting || !l.isOrWillBeVoter(id) || slices.Contains(l.strangers, id) {
		return true
	}
	l.strangers = append(l.strangers, id)
	if l.isQuorum(func(voter membership.ServerID) bool { return !slices.Contains(l.strangers, voter) }) {
		return true
	}
	l.staysOut = true
	l.reportOnce("cannot lead", id, errOtherOrigin)
	l.startElection(cause)
	return false
}

// checkOffer refuses a leader whose history is certainly another than this server's.
func (f *follower) checkOffer() error {
	err := checkOrigins(f.offer.Origin, f.Replica.Origin(), f.appended)
	if err != nil && f.offer.Serving {
		f.staysOut = true
	}
	return err
}

// noteEarlierEpoch is told of a leader whose epoch is below that of this server's history. A deposed leader is like
// that until it notices, within syncLimit. One that lasts has a quorum that has forgotten the later epoch.
func (f *follower) noteEarlierEpoch(epoch jute.Epoch) {
	// One late offer proves nothing, since the leader may have been frozen in between.
	const enoughOffers = 5
	if epoch != f.earlierEpoch {
		f.earlierEpoch, f.earlierOffers, f.earlierSince = epoch, 0, f.now
	}
	f.earlierOffers++
	if f.earlierOffers < enoughOffers || f.now-f.earlierSince < 2*f.syncTimeout() {
		return
	}
	f.reportOnce("cannot follow the leader", f.leader, errLaterHistory)
	if own := f.Replica.Origin(); f.offer.Serving && f.offer.ID != 0 && f.offer.ID != own.ID && own.Through >= f.current {
		f.staysOut = true
	}
}

// noteEmptyVoter lets a Node that stays out vote again once the operator has begun to empty the others.
func (n *Node) noteEmptyVoter(p *peer) {
	if n.Members.IsVoter(p.id) && p.latest.State == wire.Looking && p.latest.Zxid <= 0 && p.latest.Epoch == 0 {
		n.staysOut = false
	}
}

// reportOnce logs a cause that only the operator can remove, unless it was the last one logged since the Node served.
func (n *Node) reportOnce(message string, peer membership.ServerID, cause error) {
	if !errors.Is(cause, n.reported) {
		n.reported = cause
		n.Logger.Error(message, "peer", int64(peer), "reason", cause.Error())
	}
}
