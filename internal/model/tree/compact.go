package tree

// compactionPace is how many bytes of nodes and blobs a compaction goes through for each byte of new slabs. The slabs
// thus grow by no more than a sixteenth of the tree during one pass.
const compactionPace = 16

// compaction empties slabs that hold only a few blobs. Without it, deleting most values of one
// size would leave their slabs in place, and of no use to values of another size.
//
// It runs in small steps, one after each new slab, so a tree that needs no new memory does no such work.
type compaction struct {
	// next is the next node of the pass under way, or zero.
	next NodeID
	// takenAtLastStep is the value that blobStore.taken had at the last step.
	takenAtLastStep int64
}

func (t *Tree) compact() {
	c := &t.compaction
	work := (t.blobs.taken - c.takenAtLastStep) * compactionPace
	if work == 0 {
		return
	}
	if c.next == 0 && t.blobs.fragmented() {
		c.next = rootID
	}
	for c.next != 0 && work > 0 {
		work -= nodeBytes + t.repack(c.next)
		c.next++
		if c.next == t.nodes.end() {
			c.next = 0
		}
	}
	c.takenAtLastStep = t.blobs.taken
}

// repack moves a node's blob from a slab that has room to the one being filled, and returns the bytes moved.
func (t *Tree) repack(id NodeID) int64 {
	if !t.nodes.taken.has(id) || !t.blobs.worthLeaving(t.nodes.at(id).slab) {
		return 0
	}
	n := t.nodes.at(id)
	old, content := n.blob(), n.content(t.blobs.slabs)
	moved := t.blobs.alloc(len(content))
	copy(t.blobs.slabs[moved.slab][moved.offset:], content)
	n.setBlob(moved, n.parts())
	t.blobs.free(old)
	return int64(len(content))
}
