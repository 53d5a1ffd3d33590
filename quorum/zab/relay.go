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

// Switchboard merges the requests of a follower and of its observers on the link to
// the leader. Answers name no asker but keep their order, so it remembers who asked.
type Switchboard interface {
	replication.Uplink
	replication.Sequencer
	// NextSync and NextVerdict return the link that the next such answer is for, or zero for the follower itself.
	NextSync() replication.LinkID
	NextVerdict() replication.LinkID
	// Touches returns the sessions that the observers have heard from since the last call.
	Touches() []replication.Touch
	// SessionEnded frees what is kept for a session.
	SessionEnded(jute.SessionID)
}

// relay is a follower as an observer master. It passes on only what is committed.
type relay struct {
	source
	board Switchboard
	// The window lacks the txns through heldFrom, which came before the relay began.
	heldFrom jute.Zxid
}

func newRelay(f *follower, board Switchboard) *relay {
	r := &relay{source: newSource(f.Node, f.appended), board: board, heldFrom: f.appended}
	r.phase, r.epoch, r.sequencer = broadcasting, f.epoch, board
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
	if r := n.relaying; r == nil || r.readable() < r.heldFrom {
		n.Host.Close(link)
		return
	}
	n.learners = append(n.learners, &learner{link: link, heard: n.now})
}

func (r *relay) receive(from *learner, m *wire.Message) error {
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
func (r *relay) hold(batch *txn.Batch) {
	r.proposed, r.window = batch.Last, append(r.window, batch)
	for _, payload := range batch.All() {
		if session, ends := wire.EndedSession(payload); ends {
			r.board.SessionEnded(session)
		}
	}
}

func (r *relay) loggedThrough(zxid jute.Zxid) {
	r.logged = max(r.logged, zxid)
	r.releaseThrough(r.readable())
}

func (r *relay) commitThrough(zxid jute.Zxid) {
	r.committed = max(r.committed, zxid)
	for _, to := range r.learners {
		if to.stage >= announced {
			r.tellCommitted(to)
		}
	}
	r.releaseThrough(r.readable())
}

func (r *relay) commitChange(zxid jute.Zxid, successor membership.ServerID) {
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
func (r *relay) passSync() bool { return r.pass(r.board.NextSync(), wire.Message{Type: wire.Sync}) }

func (r *relay) passVerdict(m *wire.Message) bool { return r.pass(r.board.NextVerdict(), *m) }

func (r *relay) pass(to replication.LinkID, answer wire.Message) bool {
	if to != 0 {
		r.Host.Send(to, answer)
	}
	return to != 0
}
