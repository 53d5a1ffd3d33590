package zab

import (
	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// A leader may have been deposed without knowing it, so it answers a sync only once a quorum has
// shown, since the sync arrived, that it still follows. Either of two things shows that:
//   - A quorum echoes a PING that was sent later. One round is under way at a time, and all the syncs
//     that arrive meanwhile share the next.
//   - A quorum logs a txn that was proposed later. So no COMMIT ever waits for a sync.

// round numbers the PINGs that confirm a leader. It travels in a PING's zxid field, which every learner, Java's
// included, sends back unchanged.
type round int64

// syncPoint is the place of a sync in the history, and the round that would confirm it.
type syncPoint struct {
	after jute.Zxid
	round round
}

// pendingSyncs are SYNC packets that must directly follow the COMMIT of one zxid, or else the data of a REVALIDATE that must.
type pendingSyncs struct {
	syncPoint
	count   int
	verdict []byte
}

type ownSync struct {
	syncPoint
	confirmed func()
}

// confirmation is what a leader knows of whether a quorum still follows it.
type confirmation struct {
	// asked is the last round of PINGs sent, and confirmed is the last that a quorum has answered.
	asked, confirmed round
	// quorumLogged is the last txn that a quorum has logged. It is ahead of the committed zxid only during a commit.
	quorumLogged jute.Zxid
}

func (c *confirmation) confirms(p syncPoint) bool {
	return p.round <= c.confirmed || p.after < c.quorumLogged
}

// AnswerSync implements replication.Leader for the leader of epoch.
func (n *Node) AnswerSync(epoch jute.Epoch, link replication.LinkID) {
	l, to := n.leaderOf(epoch), n.learnerOn(link)
	if l == nil || to == nil {
		return
	}
	if l.paused() {
		l.deferred = append(l.deferred, deferred{call: func() { n.AnswerSync(epoch, link) }})
		return
	}
	point := l.awaitRound(l.proposed)
	if len(to.syncs) == 0 || to.syncs[len(to.syncs)-1].syncPoint != point {
		to.syncs = append(to.syncs, pendingSyncs{syncPoint: point})
	}
	to.syncs[len(to.syncs)-1].count++
	l.advanceRounds()
}

// AnswerRevalidate implements replication.Leader for the leader of epoch. The resume is among the txns proposed so far,
// and its client must not be served before every later leader will know of it.
func (n *Node) AnswerRevalidate(epoch jute.Epoch, link replication.LinkID, session jute.SessionID, valid bool) {
	l, to := n.leaderOf(epoch), n.learnerOn(link)
	if l == nil || to == nil {
		return
	}
	if l.paused() {
		l.deferred = append(l.deferred, deferred{call: func() { n.AnswerRevalidate(epoch, link, session, valid) }})
		return
	}
	to.syncs = append(to.syncs, pendingSyncs{syncPoint: syncPoint{after: l.proposed}, verdict: wire.RevalidationData(session, valid)})
	l.sendCommits(to)
}

// Confirm implements replication.Leader for the leader of epoch.
func (n *Node) Confirm(epoch jute.Epoch, last jute.Zxid, confirmed func()) {
	if l := n.leaderOf(epoch); l != nil {
		l.ownSyncs = append(l.ownSyncs, ownSync{l.awaitRound(last), confirmed})
		l.advanceRounds()
	}
}

func (l *leader) awaitRound(after jute.Zxid) syncPoint {
	l.wanted = l.asked + 1
	return syncPoint{after: after, round: l.wanted}
}

func (s *broadcaster) sendPing(to *learner) {
	s.Host.Send(to.link, wire.Message{Type: wire.Ping, Zxid: jute.Zxid(s.asked)})
}

func (l *leader) echoed(from *learner, echo round) {
	if from.echoed < echo && echo <= l.asked {
		from.echoed = echo
		l.advanceRounds()
	}
}

// advanceRounds ends the round under way if it can, and starts the next if a sync waits for it.
func (l *leader) advanceRounds() {
	hasEchoed := func(id membership.ServerID) bool {
		voter := l.voter(id)
		return id == l.ID || (voter != nil && voter.echoed == l.asked)
	}
	for l.confirmed < l.wanted {
		if l.confirmed == l.asked {
			l.asked++
			for _, to := range l.learners {
				if to.stage == upToDate && !to.observer {
					l.sendPing(to)
				}
			}
		}
		if !l.isQuorum(hasEchoed) {
			return
		}
		l.confirmed = l.asked
		l.answerConfirmed()
	}
}

// confirmThrough answers the syncs that came before txn zxid, which a quorum has now logged. It must be called before
// that txn is committed, because the txn may be a later write of the client that sent the sync.
func (l *leader) confirmThrough(zxid jute.Zxid) {
	if zxid > l.quorumLogged {
		l.quorumLogged = zxid
		l.answerConfirmed()
	}
}

func (l *leader) answerConfirmed() {
	for ; len(l.ownSyncs) > 0 && l.confirms(l.ownSyncs[0].syncPoint); l.ownSyncs = l.ownSyncs[1:] {
		l.ownSyncs[0].confirmed()
	}
	for _, to := range l.learners {
		if len(to.syncs) > 0 {
			l.sendCommits(to)
		}
	}
}
