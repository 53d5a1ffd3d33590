package pipeline

import (
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// lookahead warms the cache for a stream of requests or txns. Call a method
// before each item, under the tree's lock; every so often it looks at those to come.
type lookahead struct {
	tree.Lookahead
	// warm counts the items that have been looked at and not yet reached.
	warm int
}

// opSet has a bit for each of the opcodes below 64.
type opSet uint64

const (
	nodeReads  opSet = 1<<jute.OpGetData | 1<<jute.OpExists | 1<<jute.OpGetChildren | 1<<jute.OpGetChildren2
	nodeWrites opSet = 1<<jute.OpSetData | 1<<jute.OpDelete | 1<<jute.OpCreate | 1<<jute.OpCreate2
)

func (s opSet) has(op jute.Op) bool { return s>>uint32(op)&1 != 0 }

// isMixedBurst reports whether frames starts with many reads and writes. Their
// sender is after throughput, and answering the first reads at once would cost it
// a further send now, and its next burst would come in two pieces.
func isMixedBurst(frames []byte) bool {
	const least, most = 16, 64
	hasWrite := false
	for seen := 1; seen <= most; seen++ {
		op, end := peekRequest(frames)
		if end == 0 || !(nodeReads | nodeWrites).has(op) {
			break
		}
		hasWrite = hasWrite || nodeWrites.has(op)
		if hasWrite && seen >= least {
			return true
		}
		frames = frames[end:]
	}
	return false
}

// requests takes length-prefixed frames, which may be malformed. It ends at an opcode in stop.
func (l *lookahead) requests(t *tree.Tree, frames []byte, wanted, stop opSet) {
	l.warm--
	if l.warm > 0 {
		return
	}
	for l.warm = 0; l.warm < tree.LookaheadPaths; l.warm++ {
		op, end := peekRequest(frames)
		if end == 0 || stop.has(op) {
			break
		}
		if wanted.has(op) {
			body := jute.NewDecoder(frames[lengthAndHeader:end])
			l.Add(t, body.Buffer())
		}
		frames = frames[end:]
	}
	l.Load(t)
}

// txns takes the packets of a batch.
func (l *lookahead) txns(t *tree.Tree, packets []byte) {
	l.warm--
	if l.warm > 0 {
		return
	}
	for l.warm = 0; l.warm < tree.LookaheadPaths && len(packets) > 0; l.warm++ {
		var payload []byte
		_, payload, packets = txn.Split(packets)
		if len(payload) < txn.HeaderSize {
			break
		}
		d := jute.NewDecoder(payload[txn.HeaderSize-4:])
		if nodeWrites.has(jute.Op(d.Int32())) {
			l.Add(t, d.Buffer())
		}
	}
	l.Load(t)
}
