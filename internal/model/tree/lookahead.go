package tree

// LookaheadPaths is how many paths a Lookahead takes at a time.
const LookaheadPaths = 32

// Lookahead brings the nodes that are about to be used into the processor's
// cache. One lookup is a chain of dependent misses: the slot, the node, its blob,
// and its parent's. Taking each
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
		l.hashes[l.count] = t.hash(path)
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
		sum += t.shard(hash).touch(uint32(hash))
	}
	var found [LookaheadPaths]*node
	count := 0
	for _, hash := range hashes {
		if shard := t.shard(hash); shard.used > 0 {
			if id, _ := shard.probe(uint32(hash), shard.home(uint32(hash))); id != 0 {
				found[count] = t.nodes.at(NodeID(id))
				sum += uint64(found[count].czxid) + uint64(found[count].prev)
				count++
			}
		}
	}
	// Longer values are copied in order, which the processor foresees by itself.
	const cacheLine, touchedBytes = 64, 128
	slabs := t.blobs.slabs
	for _, n := range found[:count] {
		slab, first := slabs[n.slab], n.offset()
		last := min(n.nameStart()+min(n.narrowNameLen()+n.narrowDataLen(), touchedBytes), len(slab)-1)
		sum += uint64(slab[first]) + uint64(slab[min(first+cacheLine, last)]) + uint64(slab[max(first, last)])
	}
	if t.Len() > parentsStayCached {
		sum += t.touchParents(found[:count])
	}
	l.sink += sum
}

// parentsStayCached is the size of a tree up to which the parents are few enough to need no look ahead.
const parentsStayCached = 1 << 17

// touchParents overwrites nodes.
func (t *Tree) touchParents(nodes []*node) (sum uint64) {
	for i, n := range nodes {
		if !n.has(wholePath) {
			nodes[i] = t.nodes.at(n.parent)
			sum += nodes[i].created + uint64(nodes[i].slab)
		}
	}
	for _, n := range nodes {
		slab := t.blobs.slabs[n.slab]
		sum += uint64(slab[min(n.nameStart(), len(slab)-1)])
	}
	return sum
}
