package tree

import "rookery/internal/prefetch"

// LookaheadPaths is how many paths a Lookahead takes at a time.
const LookaheadPaths = 32

// Lookahead brings the nodes that are about to be used into the processor's
// cache. One lookup is a chain of dependent misses: the slot, the node, its blob,
// and its parent's. Taking each step for many paths in a row lets their misses overlap.
//
// It only reads, and no result depends on what it finds. The zero value is ready.
type Lookahead struct {
	hashes [LookaheadPaths]uint64
	count  int
	// likely has, for each path of the last Load, the first node with its hash. NextHint has given those before nextLikely.
	likely     [LookaheadPaths]NodeID
	nextLikely int
}

// Add notes a path, unless LookaheadPaths are noted already.
func (l *Lookahead) Add(t *Tree, path []byte) {
	if l.count < LookaheadPaths {
		l.hashes[l.count] = t.hash(path)
		l.count++
	}
}

// Load fetches the nodes noted since the last call.
func (l *Lookahead) Load(t *Tree) {
	hashes := l.hashes[:l.count]
	l.count, l.nextLikely = 0, LookaheadPaths
	if len(hashes) < 2 {
		return
	}
	l.likely, l.nextLikely = [LookaheadPaths]NodeID{}, 0
	t.fetchSlots(hashes)
	var found [LookaheadPaths]*node
	count := 0
	for i, hash := range hashes {
		if shard := t.shard(hash); shard.used > 0 {
			if id, _ := shard.probe(uint32(hash), shard.home(uint32(hash))); id != 0 {
				l.likely[i], found[count] = NodeID(id), t.nodes.at(NodeID(id))
				count++
			}
		}
	}
	fetchNodes(found[:count])
	t.fetchBlobs(found[:count])
	if t.Len() > parentsStayCached {
		t.fetchParents(found[:count])
	}
}

// The fetch methods take at most LookaheadPaths items.

func (t *Tree) fetchSlots(hashes []uint64) {
	slots := make([]*uint64, 0, LookaheadPaths)
	for _, hash := range hashes {
		if shard := t.shard(hash); shard.used > 0 {
			slots = append(slots, &shard.slots[shard.home(uint32(hash))])
		}
	}
	prefetch.All(slots)
}

func fetchNodes(nodes []*node) {
	var ends [LookaheadPaths]*NodeID // Most nodes lie on two cache lines.
	for i, n := range nodes {
		ends[i] = &n.prev
	}
	prefetch.All(nodes)
	prefetch.All(ends[:len(nodes)])
}

func (t *Tree) fetchBlobs(nodes []*node) {
	// Longer values are copied in order, which the processor foresees by itself.
	const cacheLine, fetchedBytes = 64, 128
	lines := make([]*byte, 0, 3*LookaheadPaths)
	for _, n := range nodes {
		slab, first := t.blobs.slabs[n.slab], n.offset()
		last := min(n.nameStart()+min(n.narrowNameLen()+n.narrowDataLen()+1, fetchedBytes), len(slab)-1)
		lines = append(lines, &slab[first], &slab[min(first+cacheLine, last)], &slab[last])
	}
	prefetch.All(lines)
}

// IsFull reports whether Add would take no more.
func (l *Lookahead) IsFull() bool { return l.count == LookaheadPaths }

// Hint is a guess at the node of some path, which spares the search if it is right. Any value is safe, and zero is no guess.
type Hint NodeID

// NextHint returns a guess for each path in turn, in the order in which they were added.
func (l *Lookahead) NextHint() Hint {
	if l.nextLikely == LookaheadPaths {
		return 0
	}
	l.nextLikely++
	return Hint(l.likely[l.nextLikely-1])
}

func (t *Tree) isRight(hint Hint, path []byte) bool {
	return t.nodes.isChild(NodeID(hint)) && t.isAt(t.nodes.at(NodeID(hint)), path)
}

// FindWith gives the same result as Find.
func (t *Tree) FindWith(hint Hint, path []byte) NodeID {
	if t.isRight(hint, path) {
		return NodeID(hint)
	}
	return t.Find(path)
}

// parentsStayCached is the size of a tree up to which the parents are few enough to need no look ahead.
const parentsStayCached = 1 << 17

// fetchParents overwrites nodes.
func (t *Tree) fetchParents(nodes []*node) {
	for i, n := range nodes {
		if !n.has(wholePath) {
			nodes[i] = t.nodes.at(n.parent)
		}
	}
	fetchNodes(nodes)
	t.fetchBlobs(nodes)
}
