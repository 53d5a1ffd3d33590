package tree

import "hash/maphash"

// smallData is the size up to which DataSizeBound need not look at a node.
const smallData = 256

// largeFilter counts, by the hash of their paths, the nodes with more than smallData.
type largeFilter [4096]uint32

func (f *largeFilter) at(hash uint64) *uint32 { return &f[hash>>32%uint64(len(f))] }

// noteSize follows every change of a node's data size. A node that does not exist has size zero.
func (t *Tree) noteSize(path []byte, before, after int) {
	switch {
	case before <= smallData && after > smallData:
		*t.large.at(maphash.Bytes(t.seed, path))++
	case before > smallData && after <= smallData:
		*t.large.at(maphash.Bytes(t.seed, path))--
	}
}

// DataSizeBound returns at least the size of the value at path, and exactly that if it is large.
// For most paths it costs no lookup.
func (t *Tree) DataSizeBound(path []byte) int {
	path = storedPath(path)
	if hash := maphash.Bytes(t.seed, path); *t.large.at(hash) > 0 {
		if id := t.findHashed(path, hash); id != 0 {
			return t.nodes.at(id).DataSize()
		}
	}
	return smallData
}
