package sequence

import (
	"cmp"
	"math"

	"rookery/internal/fifo"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// proposals gives out zxids, and keeps count of the txns that have one and are not yet applied.
type proposals struct {
	next, last jute.Zxid
	// lastCounter is the highest that an epoch may use. Once it has been, the epoch is exhausted and the leader steps down.
	lastCounter uint32
	exhausted   bool

	// batch is nil until it has a txn.
	batch *txn.Batch
	// unapplied are the batches that have been proposed, oldest first, and weight is their sum.
	unapplied fifo.Queue[proposal]
	weight    int
}

type proposal struct {
	last   jute.Zxid
	weight int
}

func (s *Stage) startProposals(applied jute.Zxid) {
	s.proposals = proposals{next: s.service.First, last: applied, lastCounter: cmp.Or(s.options.EpochLength, math.MaxUint32-1)}
}

// takesWrites is false when the Service is about to end. What is asked from then on is left for the next.
func (s *Stage) takesWrites() bool { return !s.exhausted && !s.draining }

// beginTxn returns the buffer to append the txn to, which endTxn takes back. It leaves the txn's header with the validator.
func (s *Stage) beginTxn(session jute.SessionID, header jute.RequestHeader) []byte {
	s.validator.header = txn.Header{Session: session, Cxid: header.Xid, Zxid: s.next, Time: s.dateMillis, Type: header.Op}
	if s.batch == nil {
		s.batch = txn.NewBatch()
	}
	return s.batch.Begin(s.next)
}

func (s *Stage) endTxn(extended []byte) {
	s.batch.End(extended)
	s.last = s.next
	switch {
	case s.last.Counter() < s.lastCounter:
		s.next++
	case s.service.Alone:
		s.next = jute.NewZxid(s.last.Epoch()+1, 1)
	default:
		s.exhausted = true
	}
}

func (s *Stage) addErrorTxn(session jute.SessionID, xid jute.Xid, code jute.Code) {
	out := s.beginTxn(session, jute.RequestHeader{Xid: xid, Op: jute.OpError})
	s.endTxn(jute.AppendInt32(s.validator.header.Append(out), code))
}

func (s *Stage) propose() {
	batch := s.batch
	if batch == nil {
		return
	}
	batch.Seal()
	// Only multis can have so many ops in flight that their entries in the pending tree count.
	const pendingEntryBytes = 320
	weight := batch.Weight() + s.validator.multiEntries*pendingEntryBytes
	s.batch, s.validator.multiEntries = nil, 0
	s.unapplied.Push(proposal{last: batch.Last, weight: weight})
	s.weight += weight
	s.figures.Update(func(f *Figures) { f.BatchSizes.Add(int64(batch.Count), 1) })

	s.tellQuorum(ForQuorum{Call: Propose, Batch: batch})
	if s.exhausted {
		s.tellQuorum(ForQuorum{Call: Exhausted})
	}
}

// unappliedBytes forgets the batches that have been applied, and returns the weight of the rest.
func (s *Stage) unappliedBytes() int {
	for !s.unapplied.Empty() && s.unapplied.First().last <= s.state.Watermarks.Applied.Get() {
		s.weight -= s.unapplied.Pop().weight
	}
	return s.weight
}
