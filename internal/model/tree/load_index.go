package tree

import (
	"fmt"
	"slices"
	"sync/atomic"

	"rookery/internal/overlap"
)

// loadPace says how the batches of a load are made and handed over.
type loadPace struct {
	// A batch ends at either size.
	nodes, text int
	send        func(*overlap.Line[nodeBatch])
}

// nodeBatch is znodes that have been read from a snapshot, and are not yet in the tree.
type nodeBatch struct {
	// text is what the paths and values point into. When it grows, the earlier ones keep the old array.
	text  []byte
	nodes []storedNode
}

type storedNode struct {
	record
	path, data []byte
	hash       uint64
	storedACL  int64
}

// indexer puts the znodes of a snapshot in a tree. After its first error it inserts no more.
type indexer struct {
	tree *Tree
	acls map[int64]aclID // By the file's ids.
	// parent is that of the last znode.
	parent NodeID
	err    error
	// failed tells the goroutine that reads that err is set.
	failed atomic.Bool
}

func (x *indexer) insertAll(batch *nodeBatch) {
	for group := range slices.Chunk(batch.nodes, LookaheadPaths) {
		var hashes [LookaheadPaths]uint64
		for i := range group {
			hashes[i] = group[i].hash
		}
		x.tree.fetchSlots(hashes[:len(group)])
		for i := 0; i < len(group) && x.err == nil; i++ {
			x.insert(&group[i])
		}
	}
	batch.text, batch.nodes = batch.text[:0], batch.nodes[:0]
}

func (x *indexer) insert(n *storedNode) {
	x.parent, x.err = x.parentOf(n)
	if x.err != nil {
		x.failed.Store(true)
		return
	}
	n.acl = x.acl(n.storedACL)
	x.tree.insertSealed(x.parent, n.path, n.hash, n.data, &n.record)
}

func (x *indexer) acl(stored int64) aclID {
	if stored == storedOpenACL {
		return openACLID
	}
	if id, ok := x.acls[stored]; ok {
		return x.tree.acls.retain(id)
	}
	// A fuzzy snapshot can name an ACL that is newer than its table of ACLs. Replaying the log sets the real one. In
	// case it does not, the node is closed to everyone and not open to everyone.
	return x.tree.acls.acquire(worldACL(0))
}

// parentOf checks a path and finds its parent. It tries the previous node's parent first, since siblings mostly come together.
func (x *indexer) parentOf(n *storedNode) (NodeID, error) {
	t, path := x.tree, n.path
	if t.Len() == 0 && len(path) == 0 {
		return 0, nil
	}
	if len(path) == 0 || path[0] != '/' || hasPrefix(path, "//") || t.findHashed(path, n.hash) != 0 {
		return 0, fmt.Errorf("znode %.200q is repeated or has no valid path", path)
	}
	parentPath := storedPath(Parent(path))
	if x.parent != 0 && t.isAt(t.nodes.at(x.parent), parentPath) {
		return x.parent, nil
	}
	if parent := t.Find(parentPath); parent != 0 {
		return parent, nil
	}
	return 0, fmt.Errorf("znode %.200q comes before its parent", path)
}
