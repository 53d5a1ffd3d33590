package tree

// node is a znode. It holds no pointer, so the collector does not scan it. Its path and value lie together in one blob.
// Siblings form a doubly linked list, and the last sibling's next names their parent. At 96 bytes a node, a page
// exactly fills one of the allocator's size classes.
type node struct {
	Meta
	slab uint32
	// place packs the length of the path and the blob's offset in its slab.
	place                  uint32
	acl                    aclID
	firstChild, next, prev NodeID
}

// parentFlag is set in the next of a last child, where the other bits name its parent.
const parentFlag NodeID = 1 << 31

// nextSibling returns zero for a last child.
func (n *node) nextSibling() NodeID {
	if n.next&parentFlag != 0 {
		return 0
	}
	return n.next
}

const (
	// An offset is a multiple of leastSlot below slabSize.
	offsetBits = 13
	// longPath is set in a place whose other bits are all the path's length. A path that long has a slab to itself, so
	// its offset is zero.
	longPath = 1 << 31
)

func (n *node) setBlob(ref blobRef, pathLen uint32) {
	n.slab = ref.slab
	if pathLen > slabSize {
		n.place = longPath | pathLen
	} else {
		n.place = pathLen<<offsetBits | ref.offset/leastSlot
	}
}

// pathBounds returns where the path lies in the slab. The data follows it.
func (n *node) pathBounds() (start, end uint32) {
	if n.place&longPath != 0 {
		return 0, n.place &^ longPath
	}
	start = n.place & (1<<offsetBits - 1) * leastSlot
	return start, start + n.place>>offsetBits
}

func (n *node) pathLen() int {
	start, end := n.pathBounds()
	return int(end - start)
}

func (n *node) blob() blobRef {
	start, _ := n.pathBounds()
	return blobRef{slab: n.slab, offset: start}
}

func (n *node) path(slabs [][]byte) []byte {
	start, end := n.pathBounds()
	return slabs[n.slab][start:end:end]
}

func (n *node) data(slabs [][]byte) []byte {
	if n.dataLen < 0 {
		return nil
	}
	_, start := n.pathBounds()
	end := start + uint32(n.dataLen)
	return slabs[n.slab][start:end:end]
}
