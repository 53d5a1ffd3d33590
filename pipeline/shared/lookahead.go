package shared

import (
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/request"
)

// Lookahead brings the znodes of the next few requests or txns into the processor's cache, so
// that their cache misses overlap. Each stage has its own. Call a method before
// each item, under the tree's lock; every so often it looks at those to come.
type Lookahead struct {
	paths tree.Lookahead
	// loaded counts the items that have been looked at and not yet reached.
	loaded int
}

// furthest is how many requests it goes through to find enough of the wanted kind.
const furthest = 4 * tree.LookaheadPaths

// Hint is for the item at hand, which is a write of that type.
func (l *Lookahead) Hint(op jute.Op) tree.Hint {
	if !request.PathWrites.Has(op) {
		return 0
	}
	return l.paths.NextHint()
}

// Reset comes before an item that does not follow the last one.
func (l *Lookahead) Reset() { l.loaded = 0 }

// Skip stands for a call before an item that needs no look.
func (l *Lookahead) Skip() { l.loaded-- }

// Requests takes length-prefixed frames, which may be malformed. It looks no further than an opcode in stop.
func (l *Lookahead) Requests(t *tree.Tree, frames []byte, wanted, stop request.OpSet) {
	l.loaded--
	if l.loaded > 0 {
		return
	}
	for l.loaded = 0; l.loaded < furthest && !l.paths.IsFull(); l.loaded++ {
		op, end := request.Peek(frames)
		if end == 0 || stop.Has(op) {
			break
		}
		if wanted.Has(op) {
			body := jute.NewDecoder(frames[request.LengthAndHeader:end])
			l.paths.Add(t, body.Buffer())
		}
		frames = frames[end:]
	}
	l.paths.Load(t)
}

// Forwarded takes a learner's packets, which are well formed.
func (l *Lookahead) Forwarded(t *tree.Tree, packets []byte) {
	l.loaded--
	if l.loaded > 0 {
		return
	}
	d := jute.NewDecoder(packets)
	for l.loaded = 0; l.loaded < tree.LookaheadPaths && len(d.Rest()) > 0; l.loaded++ {
		var packet request.Forwarded
		packet.Decode(&d)
		if request.PathWrites.Has(packet.Op) {
			body := jute.NewDecoder(packet.Body)
			l.paths.Add(t, body.Buffer())
		}
	}
	l.paths.Load(t)
}

// Txns takes the packets of a batch.
func (l *Lookahead) Txns(t *tree.Tree, packets []byte) {
	l.loaded--
	if l.loaded > 0 {
		return
	}
	for l.loaded = 0; l.loaded < tree.LookaheadPaths && len(packets) > 0; l.loaded++ {
		var payload []byte
		_, payload, packets = txn.Split(packets)
		if len(payload) < txn.HeaderSize {
			break
		}
		d := jute.NewDecoder(payload[txn.HeaderSize-4:])
		if request.PathWrites.Has(jute.Op(d.Int32())) {
			l.paths.Add(t, d.Buffer())
		}
	}
	l.paths.Load(t)
}
