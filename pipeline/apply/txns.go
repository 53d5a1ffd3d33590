package apply

import (
	"fmt"

	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/message"
)

// Java keeps digests at the same zxids, so that any two members can be compared.
const (
	digestInterval = 128
	digestsKept    = 1024
)

func (s *Stage) pushBatch(batch *txn.Batch) {
	if s.batches.Empty() {
		s.packets = batch.Packets()
	}
	s.batches.Push(batch)
}

func (s *Stage) popBatch() {
	batch := s.batches.Pop()
	s.state.Watermarks.Unapplied.Add(-int64(batch.Weight()))
	batch.Release()
	s.packets = nil
	if !s.batches.Empty() {
		s.packets = s.batches.First().Packets()
	}
}

func (s *Stage) isTxnReady() bool {
	if len(s.packets) == 0 {
		return false
	}
	zxid, _, _ := txn.Split(s.packets)
	return zxid <= s.committed
}

func (s *Stage) applyTxn() {
	t, x := s.reader.Tree, &s.txn
	s.txnsAhead.Txns(t, s.packets)
	_, payload, rest := txn.Split(s.packets)
	if err := x.Decode(payload); err != nil {
		s.out.Failure = fmt.Errorf("cannot apply a committed txn: %w", err)
		s.dropAbove(-1)
		return
	}
	t.ApplyWith(s.txnsAhead.Hint(x.Type), x, &s.effects)
	s.contents.Logged.Txns++
	s.contents.Logged.Bytes += int64(len(payload))
	if x.HasDigest {
		s.checkDigest()
	}
	if x.Zxid%digestInterval == 0 {
		s.keepDigest()
	}

	s.result.AddChanges(x.Zxid, s.effects.Changes)
	switch isOwn := s.answerTxn(); {
	case x.Type == jute.OpCloseSession:
		s.endSession()
	case x.IsResume() && !isOwn:
		s.noteMove()
	}
	s.packets = rest
	if len(rest) == 0 {
		s.popBatch()
	}
}

// checkDigest excuses a digest that differs only because a leader's snapshot is ahead of the txn.
func (s *Stage) checkDigest() {
	switch ours := s.reader.Tree.Digest(); {
	case ours == s.txn.Digest:
		s.sync.MaybeAhead = false
	case s.sync.MaybeAhead:
		s.sync.Fuzzy = true
	default:
		s.state.ReportMismatch(s.reader.Now, s.txn.Zxid, s.txn.Digest, ours)
	}
}

func (s *Stage) keepDigest() {
	c := s.contents
	c.Digests = append(c.Digests[max(len(c.Digests)+1-digestsKept, 0):], figures.Digest{Zxid: c.Zxid(), Digest: c.Digest()})
}

func (s *Stage) endSession() {
	if conn := s.state.Connections.Find(s.txn.Session); conn != nil {
		s.result.Deliver(conn, message.SessionEnded)
	}
	if s.options.Audit {
		s.auditEphemerals()
	}
}

// noteMove closes the connection of a session that has resumed elsewhere. A connection whose own resume is still to come is newer.
func (s *Stage) noteMove() {
	if conn := s.state.Connections.Find(s.txn.Session); conn != nil && conn.HasSession {
		conn.Superseded.Store(true)
		s.result.Deliver(conn, message.SessionMoved)
	}
}

// dropAbove forgets the waiting txns above zxid.
func (s *Stage) dropAbove(zxid jute.Zxid) {
	kept := txn.NewBatch()
	for !s.batches.Empty() {
		for packets := s.packets; len(packets) > 0; {
			next, payload, rest := txn.Split(packets)
			if next <= zxid {
				kept.Add(next, payload)
			}
			packets = rest
		}
		s.popBatch()
	}
	if kept.Count == 0 {
		kept.Release()
		return
	}
	kept.Seal()
	s.state.Watermarks.Unapplied.Add(int64(kept.Weight()))
	s.pushBatch(kept)
}
