package tree

// smallData is the size up to which DataSizeBound need not look at a node.
const smallData = 256

// largeFilter counts, by the hash of their paths, the nodes whose values are larger than smallData. A count of zero
// shows that a node is small without a lookup.
type largeFilter struct {
	byHash [4096]int32
	all    int
}

func (f *largeFilter) at(hash uint64) *int32 { return &f.byHash[hash>>32%uint64(len(f.byHash))] }

func (f *largeFilter) add(hash uint64, count int32) {
	*f.at(hash) += count
	f.all += int(count)
}

// noteSize must be called at every change of a node's data size. A node that does not exist has size zero.
func (t *Tree) noteSize(path []byte, before, after int) {
	switch {
	case before <= smallData && after > smallData:
		t.large.add(t.hash(path), 1)
	case before > smallData && after <= smallData:
		t.large.add(t.hash(path), -1)
	}
}

// DataSizeBound returns the size of the value at path, or smallData if that is more. For most paths it costs no lookup.
func (t *Tree) DataSizeBound(path []byte) int {
	if t.large.all == 0 {
		return smallData
	}
	path = storedPath(path)
	if hash := t.hash(path); *t.large.at(hash) > 0 {
		if id := t.findHashed(path, hash); id != 0 {
			// A small node gets here when its hash collides with a large one's, which must not show in the result.
			return max(t.nodes.at(id).dataSize(t.blobs.slabs), smallData)
		}
	}
	return smallData
}
