package zab

import (
	"fmt"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// broadcaster brings learners up to date and then sends them each new txn. A leader has one, and so has an observer
// master.
type broadcaster struct {
	*Node
	phase     phase
	epoch     jute.Epoch
	origin    replication.Origin
	nextPing  Instant
	sequencer replication.Sequencer
	// terms is nil on an observer master whose leader has given it none.
	terms *wire.Terms
	confirmation

	proposed, committed, logged jute.Zxid
	// window holds the batches that are not yet both committed and logged. The replica holds the same batches, so its
	// limits bound the window. Older txns are read from the log.
	window []*txn.Batch
}

func newBroadcaster(n *Node, last jute.Zxid) broadcaster {
	return broadcaster{
		Node: n, nextPing: n.now + n.Tick/2,
		proposed: last, committed: last, logged: last,
	}
}

// activeBroadcaster returns nil unless the Node is a leader or an observer master.
func (n *Node) activeBroadcaster() *broadcaster {
	switch {
	case n.leading != nil:
		return &n.leading.broadcaster
	case n.observerMaster != nil:
		return &n.observerMaster.broadcaster
	default:
		return nil
	}
}

func (s *broadcaster) sendLeaderInfo(to *learner) {
	to.stage = leaderInfoSent
	offer := wire.OriginOffer{Origin: s.origin, Serving: s.phase == broadcasting}
	s.Host.Send(to.link, wire.Message{Type: wire.LeaderInfo, Zxid: jute.NewZxid(s.epoch, 0), Data: wire.LeaderInfoData(offer)})
}

func (s *broadcaster) sendUpToDate(to *learner) {
	to.stage, to.heard = upToDate, s.now
	s.holdersChanged = true
	s.Host.Admit(to.link, s.sequencer)
	s.sendKeyring(to)
	m := wire.Message{Type: wire.UpToDate, Zxid: -1}
	if to.hasTerms {
		m.Data = s.terms.Encode()
	}
	s.Host.Send(to.link, m)
}

func (s *broadcaster) ping() {
	s.nextPing = s.now + s.Tick/2
	for _, to := range s.learners {
		if err := s.checkAlive(to); err != nil {
			s.removeLearner(to, err)
		} else if to.stage >= newLeaderSent {
			s.sendPing(to)
		}
	}
}

func (s *broadcaster) checkAlive(v *learner) error {
	timeout := s.initTimeout()
	if v.stage == upToDate {
		timeout = s.syncTimeout()
	}
	switch {
	case s.now-v.heard >= timeout:
		return fmt.Errorf("nothing heard for %v", (s.now - v.heard).Round(time.Millisecond))
	case v.stage != upToDate || v.observer:
	case v.acknowledged >= v.awaited:
		v.awaited, v.awaitedAt = s.proposed, s.now
	case s.now-v.awaitedAt >= timeout:
		return fmt.Errorf("txn %v not acknowledged within syncLimit", v.awaited)
	}
	return nil
}

func (s *broadcaster) releaseThrough(zxid jute.Zxid) {
	done := 0
	for ; done < len(s.window) && s.window[done].Last <= zxid; done++ {
		s.window[done].Release()
	}
	s.window = slices.Delete(s.window, 0, done)
}

// sendCommits sends a learner the COMMITs and the answers that it is owed. Each SYNC keeps its exact place among the COMMITs,
// because a Java learner matches both only against its oldest unanswered request.
func (s *broadcaster) sendCommits(to *learner) {
	for ; len(to.syncs) > 0 && to.syncs[0].after <= s.committed && s.confirms(to.syncs[0].syncPoint); to.syncs = to.syncs[1:] {
		s.sendCommitsThrough(to, to.syncs[0].after)
		for range to.syncs[0].count {
			s.Host.Send(to.link, wire.Message{Type: wire.Sync})
		}
		if verdict := to.syncs[0].verdict; verdict != nil {
			s.Host.Send(to.link, wire.Message{Type: wire.Revalidate, Zxid: -1, Data: verdict})
		}
	}
	s.sendCommitsThrough(to, s.committed)
}

func (s *broadcaster) sendCommitsThrough(to *learner, zxid jute.Zxid) {
	if zxid <= to.commitSent {
		return
	}
	if to.observer {
		s.sendTxns(to, wire.Inform, to.commitSent, zxid)
	} else {
		s.Host.Send(to.link, wire.Message{Type: wire.Commit, First: nextZxid(to.commitSent, s.epoch), Zxid: zxid})
	}
	to.commitSent = zxid
}

// sendTxns sends the txns of the window that are above one zxid and up to another.
func (s *broadcaster) sendTxns(to *learner, kind wire.Type, above, through jute.Zxid) {
	for _, batch := range s.window {
		if first, last := max(batch.First, above+1), min(batch.Last, through); first <= last {
			s.Host.Send(to.link, wire.Message{Type: kind, First: first, Zxid: last, Batch: batch.Retain()})
		}
	}
}

// membersFor returns the membership that goes with the history sent to a learner. The learner treats it as committed
// once it gets UPTODATE.
func (s *broadcaster) membersFor(to *learner) []byte {
	if s.Next != nil && (s.phase < broadcasting || to.held >= s.Next.Version) {
		return s.Next.Text()
	}
	return s.configText
}

// sendActivation commits a reconfig txn on every learner. That txn must directly follow the last one committed there.
func (s *broadcaster) sendActivation(zxid jute.Zxid, successor membership.ServerID) {
	payload := s.payloadOf(zxid)
	for _, to := range s.learners {
		s.Host.Send(to.link, wire.Activation(zxid, successor, to.observer, payload))
		to.commitSent = zxid
		s.sendCommits(to)
	}
}

func (s *broadcaster) payloadOf(zxid jute.Zxid) []byte {
	for _, batch := range slices.Backward(s.window) {
		for held, payload := range batch.All() {
			if held == zxid {
				return payload
			}
		}
	}
	return nil
}
