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
	source
	relay *observerRelay
	// The window lacks the txns through heldFrom, which came before the relay began.
	heldFrom jute.Zxid
}

func newObserverMaster(f *follower, relay *observerRelay) *observerMaster {
	r := &observerMaster{source: newSource(f.Node, f.appended), relay: relay, heldFrom: f.appended}
	r.phase, r.epoch, r.sequencer = broadcasting, f.epoch, relay
	r.committed, r.logged = f.committed, f.Replica.History().Last()
	return r
}

// chooseMaster goes round the followers. Each observer starts at a place of its own.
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

// checkMaster refuses to enter the epoch without the history that its leader was elected with. A Java
// 3.8.0 master that is still applying its own DIFF leaves out the rest, and no zxid shows a gap between epochs.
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
	n.learners = append(n.learners, &learner{link: link, heard: n.now})
}

func (r *observerMaster) receive(from *learner, m *wire.Message) error {
	start := jute.NewZxid(r.epoch, 0)
	switch {
	case m.Type == wire.ObserverInfo && from.stage == connected:
		if err := r.greet(from, m); err != nil {
			return err
		}
		r.tellEpoch(from)
	case m.Type == wire.AckEpoch && from.stage == accepting:
		if m.Zxid > max(r.committed, start) {
			// Another master was quicker. A TRUNC would take back what its clients have seen.
			return fmt.Errorf("its zxid %v is ahead of this follower's %v", m.Zxid, r.committed)
		}
		if err := r.readOffer(from, m.Data); err != nil {
			return err
		}
		from.last = m.Zxid
		r.beginSync(from)
	case m.Type == wire.Ack && from.stage >= announced:
		if m.Zxid == start && from.stage == announced {
			r.letServe(from)
		}
	default:
		return errUnexpected(m)
	}
	return nil
}

// hold takes over a reference.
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
		if to.stage >= announced {
			r.tellCommitted(to)
		}
	}
	r.releaseThrough(r.readable())
}

func (r *observerMaster) commitChange(zxid jute.Zxid, successor membership.ServerID) {
	if zxid <= r.committed {
		r.dismissLearners() // They took it for an ordinary txn, and learn better in the election.
		return
	}
	if zxid.Counter() > 1 {
		r.commitThrough(zxid - 1)
	}
	r.dropBelow(joined)
	r.committed = zxid
	r.tellActivation(zxid, successor)
}

// passSync and passVerdict report whether the answer was an observer's.
func (r *observerMaster) passSync() bool {
	return r.pass(r.relay.nextSync(), wire.Message{Type: wire.Sync})
}

func (r *observerMaster) passVerdict(m *wire.Message) bool { return r.pass(r.relay.nextVerdict(), *m) }

func (r *observerMaster) pass(to replication.LinkID, answer wire.Message) bool {
	if to != ownClients {
		r.Host.Send(to, answer)
	}
	return to != ownClients
}
