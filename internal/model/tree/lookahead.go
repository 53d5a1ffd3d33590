package tree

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
	// likely has, for each path of the last Load, the first node with its hash. Find has used those before nextLikely.
	likely     [LookaheadPaths]NodeID
	nextLikely int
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
	l.count, l.nextLikely = 0, LookaheadPaths
	if len(hashes) < 2 {
		return
	}
	l.likely, l.nextLikely = [LookaheadPaths]NodeID{}, 0
	var sum uint64
	for _, hash := range hashes {
		sum += t.shard(hash).touch(uint32(hash))
	}
	var found [LookaheadPaths]*node
	count := 0
	for i, hash := range hashes {
		if shard := t.shard(hash); shard.used > 0 {
			if id, _ := shard.probe(uint32(hash), shard.home(uint32(hash))); id != 0 {
				l.likely[i], found[count] = NodeID(id), t.nodes.at(NodeID(id))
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
		last := min(n.nameStart()+min(n.narrowNameLen()+n.narrowDataLen()+1, touchedBytes), len(slab)-1)
		sum += uint64(slab[first]) + uint64(slab[min(first+cacheLine, last)]) + uint64(slab[last])
	}
	if t.Len() > parentsStayCached {
		sum += t.touchParents(found[:count])
	}
	l.sink += sum
}

// Find gives the same result as Tree.Find. It spares the search if the paths come in the order in which they were added.
func (l *Lookahead) Find(t *Tree, path []byte) NodeID {
	if l.nextLikely < LookaheadPaths {
		id := l.likely[l.nextLikely]
		l.nextLikely++
		if t.nodes.isChild(id) && t.isAt(t.nodes.at(id), path) {
			return id
		}
	}
	return t.Find(path)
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
		first := min(n.nameStart(), len(slab)-1)
		sum += uint64(slab[first]) + uint64(slab[min(first+n.narrowNameLen(), len(slab)-1)])
	}
	return sum
}
