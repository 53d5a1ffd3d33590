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

// source syncs learners and keeps them fed. It is part of a leader, and of a follower's relay.
type source struct {
	*Node
	phase     phase
	epoch     jute.Epoch
	nextPing  Instant
	sequencer replication.Sequencer
	confirmation

	proposed, committed, logged jute.Zxid
	// window holds the batches that are not yet both committed and logged, which the
	// replica holds too, under its own bounds. Older txns are read from the log.
	window []*txn.Batch
}

func newSource(n *Node, last jute.Zxid) source {
	return source{
		Node: n, nextPing: n.now + n.Tick/2,
		proposed: last, committed: last, logged: last,
	}
}

// activeSource returns nil if the Node feeds no learners in its role.
func (n *Node) activeSource() *source {
	switch {
	case n.leading != nil:
		return &n.leading.source
	case n.observerMaster != nil:
		return &n.observerMaster.source
	default:
		return nil
	}
}

func (s *source) tellEpoch(to *learner) {
	to.stage = accepting
	s.Host.Send(to.link, wire.Message{Type: wire.LeaderInfo, Zxid: jute.NewZxid(s.epoch, 0), Data: wire.LeaderInfoData()})
}

func (s *source) letServe(to *learner) {
	to.stage, to.heard = joined, s.now
	s.holdersChanged = true
	s.Host.Admit(to.link, s.sequencer)
	s.sendKeyring(to)
	s.Host.Send(to.link, wire.Message{Type: wire.UpToDate, Zxid: -1})
}

func (s *source) ping() {
	s.nextPing = s.now + s.Tick/2
	for _, to := range s.learners {
		if err := s.checkAlive(to); err != nil {
			s.forget(to, err)
		} else if to.stage >= announced {
			s.ask(to)
		}
	}
}

func (s *source) checkAlive(v *learner) error {
	timeout := s.initTimeout()
	if v.stage == joined {
		timeout = s.syncTimeout()
	}
	switch {
	case s.now-v.heard >= timeout:
		return fmt.Errorf("nothing heard for %v", (s.now - v.heard).Round(time.Millisecond))
	case v.stage != joined || v.observer:
	case v.acknowledged >= v.awaited:
		v.awaited, v.awaitedAt = s.proposed, s.now
	case s.now-v.awaitedAt >= timeout:
		return fmt.Errorf("txn %v not acknowledged within syncLimit", v.awaited)
	}
	return nil
}

func (s *source) releaseThrough(zxid jute.Zxid) {
	done := 0
	for ; done < len(s.window) && s.window[done].Last <= zxid; done++ {
		s.window[done].Release()
	}
	s.window = slices.Delete(s.window, 0, done)
}

// tellCommitted keeps each SYNC in its exact place. A Java learner matches
// commits and syncs against its oldest open request only.
func (s *source) tellCommitted(to *learner) {
	for ; len(to.syncs) > 0 && to.syncs[0].after <= s.committed && s.confirms(to.syncs[0].syncPoint); to.syncs = to.syncs[1:] {
		s.tellThrough(to, to.syncs[0].after)
		for range to.syncs[0].count {
			s.Host.Send(to.link, wire.Message{Type: wire.Sync})
		}
	}
	s.tellThrough(to, s.committed)
}

func (s *source) tellThrough(to *learner, zxid jute.Zxid) {
	if zxid <= to.told {
		return
	}
	if to.observer {
		s.sendTxns(to, wire.Inform, to.told, zxid)
	} else {
		s.Host.Send(to.link, wire.Message{Type: wire.Commit, First: after(to.told, s.epoch), Zxid: zxid})
	}
	to.told = zxid
}

// sendTxns sends the txns of the window that are above one zxid and up to another.
func (s *source) sendTxns(to *learner, kind wire.Type, above, through jute.Zxid) {
	for _, batch := range s.window {
		if first, last := max(batch.First, above+1), min(batch.Last, through); first <= last {
			s.Host.Send(to.link, wire.Message{Type: kind, First: first, Zxid: last, Batch: batch.Retain()})
		}
	}
}

// membersFor returns the membership that goes with a learner's history. It takes that as committed at UPTODATE.
func (s *source) membersFor(to *learner) []byte {
	if s.Next != nil && (s.phase < broadcasting || to.held >= s.Next.Version) {
		return s.Next.Text()
	}
	return s.configText
}

// tellActivation commits a reconfig txn, which must directly follow what the learners have been told.
func (s *source) tellActivation(zxid jute.Zxid, successor membership.ServerID) {
	payload := s.payloadOf(zxid)
	for _, to := range s.learners {
		s.Host.Send(to.link, wire.Activation(zxid, successor, to.observer, payload))
		to.told = zxid
		s.tellCommitted(to)
	}
}

func (s *source) payloadOf(zxid jute.Zxid) []byte {
	for _, batch := range slices.Backward(s.window) {
		for held, payload := range batch.All() {
			if held == zxid {
				return payload
			}
		}
	}
	return nil
}
