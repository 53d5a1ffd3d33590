package tree

import "hash/maphash"

// LookaheadPaths is how many paths a Lookahead takes at a time.
const LookaheadPaths = 32

// Lookahead brings the nodes that are about to be used into the processor's
// cache. One lookup is three dependent misses: slot, node, bytes. Taking each
// step for many paths in a row lets their misses overlap.
//
// It only reads, and nothing depends on what it finds. The zero value is ready.
type Lookahead struct {
	hashes [LookaheadPaths]uint64
	count  int
	// sink keeps the compiler from dropping the loads.
	sink uint64
}

// Add notes a path, unless LookaheadPaths are noted already.
func (l *Lookahead) Add(t *Tree, path []byte) {
	if l.count < LookaheadPaths {
		l.hashes[l.count] = maphash.Bytes(t.seed, path)
		l.count++
	}
}

// Load touches the nodes noted since the last call.
func (l *Lookahead) Load(t *Tree) {
	hashes := l.hashes[:l.count]
	l.count = 0
	if len(hashes) < 2 {
		return
	}
	var sum uint64
	for _, hash := range hashes {
		if slots := t.shard(hash).slots; len(slots) > 0 {
			sum += slots[hash&uint64(len(slots)-1)]
		}
	}
	var found [LookaheadPaths]*node
	nodes := found[:0]
	for _, hash := range hashes {
		if id := t.shard(hash).find(uint32(hash), func(uint32) bool { return true }); id != 0 {
			nodes = append(nodes, t.nodes.at(NodeID(id)))
		}
	}
	for _, n := range nodes {
		sum += uint64(n.Czxid) + uint64(n.Version) + uint64(n.acl)
	}
	// Longer values are copied in order, which the processor foresees by itself.
	const cacheLine, touchedBytes = 64, 192
	for _, n := range nodes {
		blob := t.blobs.slabs[n.slab][n.blob().offset:]
		last := max(min(n.pathLen()+n.DataSize(), touchedBytes)-1, 0)
		sum += uint64(blob[0]) + uint64(blob[min(cacheLine, last)]) + uint64(blob[min(2*cacheLine, last)]) + uint64(blob[last])
	}
	l.sink += sum
}
