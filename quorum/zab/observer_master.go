package zab

import (
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// observerMaster is the part of a follower that serves observers. It passes on only what is committed.
type observerMaster struct {
	broadcaster
	relay *observerRelay
	// heldFrom is the last txn that came before this follower began to serve observers. The window lacks those txns, so
	// no observer is accepted until they can be read from the log.
	heldFrom jute.Zxid
}

func newObserverMaster(f *follower, relay *observerRelay) *observerMaster {
	r := &observerMaster{broadcaster: newBroadcaster(f.Node, f.appended), relay: relay, heldFrom: f.appended}
	r.phase, r.epoch, r.origin, r.sequencer = broadcasting, f.epoch, f.Replica.Origin(), relay
	r.terms, r.committed, r.logged = f.terms, f.committed, f.Replica.History().Last()
	return r
}

// chooseMaster returns the server to dial. An observer tries the followers in turn, and starts at one that depends on
// its id, which spreads the observers out.
func (f *follower) chooseMaster() membership.ServerID {
	if !f.ObserverMasters || !f.isObserver() {
		return f.leader
	}
	followers := slices.DeleteFunc(f.Members.Voters(), func(id membership.ServerID) bool { return id == f.leader })
	if len(followers) == 0 {
		return f.leader
	}
	f.mastersTried++
	return followers[(uint64(f.ID)+uint64(f.mastersTried))%uint64(len(followers))]
}

// checkMaster refuses to enter the epoch without all of the history with which its leader was elected. A Java 3.8.0
// observer master that is still applying its own DIFF leaves out the rest, and the zxids cannot show that, since an
// epoch may end at any counter.
func (f *follower) checkMaster() error {
	if elected := f.vote.Zxid; f.master != f.leader && f.appended < elected && elected.Counter() != 0 {
		return fmt.Errorf("its history ends at %v, but the leader was elected with %v", f.appended, elected)
	}
	return nil
}

// AcceptedObserver reports a new link on observerMasterPort. The host bounds their number.
func (n *Node) AcceptedObserver(link replication.LinkID) {
	if r := n.observerMaster; r == nil || r.readable() < r.heldFrom {
		n.Host.Close(link)
		return
	}
	n.learners = append(n.learners, &learner{link: link, contact: contact{heard: n.now}})
}

func (r *observerMaster) receive(from *learner, m *wire.Message) error {
	start := jute.NewZxid(r.epoch, 0)
	switch {
	case m.Type == wire.ObserverInfo && from.stage == connected:
		if err := r.greet(from, m); err != nil {
			return err
		}
		r.sendLeaderInfo(from)
	case m.Type == wire.AckEpoch && from.stage == leaderInfoSent:
		if m.Zxid > max(r.committed, start) {
			// The observer got further with another master. A TRUNC would take back what its clients have seen.
			return fmt.Errorf("its zxid %v is ahead of this follower's %v", m.Zxid, r.committed)
		}
		if err := r.readOffer(from, m.Data); err != nil {
			return err
		}
		from.last = m.Zxid
		r.beginSync(from)
	case m.Type == wire.Ack && from.stage >= newLeaderSent:
		if m.Zxid == start && from.stage == newLeaderSent {
			r.sendUpToDate(from)
		}
	default:
		return errUnexpected(m)
	}
	return nil
}

// hold keeps a proposed batch until it is committed and logged. It takes over one reference.
func (r *observerMaster) hold(batch *txn.Batch) {
	r.proposed, r.window = batch.Last, append(r.window, batch)
	for _, payload := range batch.All() {
		if session, ends := wire.EndedSession(payload); ends {
			r.relay.sessionEnded(session)
		}
	}
}

func (r *observerMaster) loggedThrough(zxid jute.Zxid) {
	r.logged = max(r.logged, zxid)
	r.releaseThrough(r.readable())
}

func (r *observerMaster) commitThrough(zxid jute.Zxid) {
	r.committed = max(r.committed, zxid)
	for _, to := range r.learners {
		if to.stage >= newLeaderSent {
			r.sendCommits(to)
		}
	}
	r.releaseThrough(r.readable())
}

func (r *observerMaster) commitChange(zxid jute.Zxid, successor membership.ServerID) {
	if zxid <= r.committed {
		r.disconnectLearners() // They got it as an ordinary txn, and will learn the new membership in the election.
		return
	}
	if zxid.Counter() > 1 {
		r.commitThrough(zxid - 1)
	}
	r.dropBelow(upToDate)
	r.committed = zxid
	r.sendActivation(zxid, successor)
}
