package rebuild

import (
	"bufio"
	"slices"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/overlap"
	"rookery/jute"
)

// batchBytes keeps a batch in a core's cache. A larger txn is replayed by itself.
const batchBytes = 256 << 10

// Batched is a Tree for a caller that looks at no txn's outcome but its error. It applies txns in batches, so that their
// cache misses overlap, and on a second core while the first reads and decodes. It returns the same errors at the same txns.
type Batched struct {
	exact *Tree
	line  overlap.Line[batch]
	// next is the zxid with which a txn may join a batch, or zero if none may.
	next  jute.Zxid
	ahead tree.Lookahead
	stock tree.Stock
}

type batch struct {
	// payloads is what txns point into. When it grows, the earlier ones keep the old array.
	payloads []byte
	txns     []decodedTxn
}

type decodedTxn struct {
	txn.Txn
	payload     []byte
	checkDigest bool
}

// NewBatched is like New. onMismatch may be called late and on another goroutine, but in order, and never after Finish.
func NewBatched(options tree.Options, onMismatch func(Mismatch)) *Batched {
	b := &Batched{exact: New(options, onMismatch), stock: tree.NewStock()}
	b.line.Process, b.line.Meanwhile = b.apply, b.stock.Refill
	return b
}

// Finish applies the txns that wait, and returns the Tree that has them all.
func (b *Batched) Finish() *Tree {
	b.line.Finish()
	b.next = 0
	return b.exact
}

// Reset implements storage.State.
func (b *Batched) Reset() { b.Finish().Reset() }

// Load implements storage.State.
func (b *Batched) Load(zxid jute.Zxid, sections *bufio.Reader) error {
	return b.Finish().Load(zxid, sections)
}

// CheckDigest implements storage.State.
func (b *Batched) CheckDigest(zxid jute.Zxid, recorded txn.Digest) {
	b.Finish().CheckDigest(zxid, recorded)
}

// Save implements storage.State.
func (b *Batched) Save(write func(storage.Snapshot) error) error { return b.Finish().Save(write) }

// Replay implements storage.State.
func (b *Batched) Replay(payload []byte, checkDigest bool) error {
	if b.next == 0 || len(payload) > batchBytes {
		return b.replayAlone(payload, checkDigest)
	}
	filling := b.line.Filling()
	x := filling.add(payload)
	if err := x.Decode(x.payload); err != nil || mayFollowALoss(b.next-1, &x.Txn, payload) {
		filling.txns = filling.txns[:len(filling.txns)-1]
		return b.replayAlone(payload, checkDigest)
	}
	x.checkDigest = checkDigest
	b.next++
	if len(filling.payloads) >= batchBytes {
		b.line.Send()
	}
	return nil
}

// replayAlone is for every txn that may have an error to report.
func (b *Batched) replayAlone(payload []byte, checkDigest bool) error {
	exact := b.Finish()
	err := exact.Replay(payload, checkDigest)
	if err == nil && !exact.losses.awaitsProof() {
		b.next = exact.tree.Zxid() + 1
	}
	return err
}

// add reuses the memory of an earlier txn's ops.
func (b *batch) add(payload []byte) *decodedTxn {
	b.payloads = append(b.payloads, payload...)
	b.txns = slices.Grow(b.txns, 1)[:len(b.txns)+1]
	x := &b.txns[len(b.txns)-1]
	x.payload = b.payloads[len(b.payloads)-len(payload):]
	return x
}

func (b *Batched) apply(full *batch) {
	const keptOps = 16
	t := b.exact.tree
	t.UseStock(b.stock)
	defer t.UseStock(tree.Stock{})
	for group := range slices.Chunk(full.txns, tree.LookaheadPaths) {
		for i := range group {
			if ops := group[i].Ops; len(ops) > 0 {
				b.ahead.Add(t, ops[0].Path)
			}
		}
		b.ahead.Load(t)
		for i := range group {
			x := &group[i]
			if err := b.exact.apply(&x.Txn, x.payload, x.checkDigest); err != nil {
				panic("rebuild: a txn that proves a loss was put in a batch: " + err.Error())
			}
			if cap(x.Ops) > keptOps {
				x.Ops = nil
			}
		}
	}
	full.payloads, full.txns = full.payloads[:0], full.txns[:0]
}
