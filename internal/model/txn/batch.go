package txn

import (
	"bytes"
	"encoding/binary"
	"iter"
	"sync/atomic"

	"github.com/valyala/bytebufferpool"

	"rookery/jute"
)

// A txn's framing in a Batch is that of a quorum PROPOSAL packet: type, zxid
// and length before it, a null list of identities after it.
const (
	proposalType   int32 = 2
	proposalPrefix       = 4 + 8 + 4
	proposalSuffix       = 4
)

// maxPooledBatch keeps a burst of large values from staying in the pool.
const maxPooledBatch = 2 << 20

const (
	// batchOverhead is about what a batch and its places in queues take, beside its bytes.
	batchOverhead = 256
	maxSpareBytes = 16 << 20
)

var (
	batchBuffers bytebufferpool.Pool
	// spareBytes is the unused room in the buffers of all sealed batches.
	spareBytes atomic.Int64
)

// Batch is a run of consecutive txns, encoded once and shared by the log, the
// apply stage and every follower's link.
//
// Its maker fills it, seals it and holds the first reference. It is then
// read-only. Each holder calls Release exactly once.
type Batch struct {
	// First and Last are the zxids at its ends, if Count is not zero.
	First, Last jute.Zxid
	Count       int

	buffer *bytebufferpool.ByteBuffer
	open   int // Where the length of the txn being written starts.
	spare  int64
	refs   atomic.Int32
}

// NewBatch returns an empty batch with one reference.
func NewBatch() *Batch {
	b := &Batch{buffer: batchBuffers.Get()}
	b.refs.Store(1)
	return b
}

// Begin starts a txn. Append its payload to the result and pass that to End.
// A txn that is begun and never ended leaves no trace.
func (b *Batch) Begin(zxid jute.Zxid) []byte {
	out := jute.AppendInt64(jute.AppendInt32(b.buffer.B, proposalType), zxid)
	out, b.open = jute.BeginFrame(out)
	return out
}

// End finishes the txn started by Begin.
func (b *Batch) End(out []byte) {
	b.Last = jute.Zxid(binary.BigEndian.Uint64(out[b.open-8:]))
	if b.Count == 0 {
		b.First = b.Last
	}
	b.Count++
	b.buffer.B = jute.AppendInt32(jute.EndFrame(out, b.open), int32(-1))
}

// Add copies in a txn that is already encoded.
func (b *Batch) Add(zxid jute.Zxid, payload []byte) { b.End(append(b.Begin(zxid), payload...)) }

// Packets returns the batch as PROPOSAL packets, ready for one write.
func (b *Batch) Packets() []byte { return b.buffer.B }

// Size returns the length of Packets.
func (b *Batch) Size() int { return len(b.buffer.B) }

// Weight is what a bound should count for a sealed batch. It does not depend on
// which buffer the pool gave out, so that a simulated run can be repeated.
func (b *Batch) Weight() int { return b.Size() + batchOverhead }

// Seal ends the filling of a batch. A pooled buffer can be far larger than its batch. Once all sealed batches together
// waste more than maxSpareBytes, Seal moves the txns to a buffer of their own size.
func (b *Batch) Seal() {
	spare := int64(cap(b.buffer.B) - b.Size())
	if spareBytes.Add(spare) <= maxSpareBytes || spare <= int64(b.Size()/4) {
		b.spare = spare
		return
	}
	spareBytes.Add(-spare)
	roomy := b.buffer
	b.buffer = &bytebufferpool.ByteBuffer{B: bytes.Clone(roomy.B)}
	recycle(roomy)
}

func recycle(buffer *bytebufferpool.ByteBuffer) {
	if cap(buffer.B) <= maxPooledBatch {
		batchBuffers.Put(buffer)
	}
}

// Split takes the first txn off a non-empty tail of Packets.
func Split(packets []byte) (zxid jute.Zxid, payload, rest []byte) {
	end := proposalPrefix + int(binary.BigEndian.Uint32(packets[12:]))
	return jute.Zxid(binary.BigEndian.Uint64(packets[4:])), packets[proposalPrefix:end:end], packets[end+proposalSuffix:]
}

// All yields each txn's zxid and payload.
func (b *Batch) All() iter.Seq2[jute.Zxid, []byte] {
	return func(yield func(jute.Zxid, []byte) bool) {
		for packets := b.buffer.B; len(packets) > 0; {
			zxid, payload, rest := Split(packets)
			if !yield(zxid, payload) {
				return
			}
			packets = rest
		}
	}
}

// Retain adds a reference and returns b.
func (b *Batch) Retain() *Batch {
	b.refs.Add(1)
	return b
}

// Release drops a reference. The last one returns the bytes to the pool.
func (b *Batch) Release() {
	switch refs := b.refs.Add(-1); {
	case refs < 0:
		panic("txn: batch released twice")
	case refs == 0:
		spareBytes.Add(-b.spare)
		recycle(b.buffer)
		b.buffer = nil
	}
}
