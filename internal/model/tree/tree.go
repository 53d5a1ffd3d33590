// Package tree holds the znodes, their ACLs and the session list: the state
// that a log of txns builds.
//
// Nodes and their bytes live in pointer-free pages and slabs, linked by
// integers, so the collector's work does not grow with the tree.
//
// A Tree has no lock of its own. Apply, SetConfig, Rebase, Sweep and View need exclusive access. Every other method
// only reads it, and so does a PendingTree. Slices that it returns point into the slabs and are valid until the next
// change.
//
// The same sequence of calls gives the same results, in the same order, in every process. The hash of paths has a
// random seed, so that clients cannot choose paths that collide, but nothing that the tree returns or writes depends on
// it.
package tree

import (
	"bytes"
	"hash/maphash"
	"iter"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Paths of the nodes that every tree has. The root is stored as "".
const (
	systemPath = "/zookeeper"
	quotaPath  = "/zookeeper/quota"
	// ConfigPath holds an ensemble's membership.
	ConfigPath = "/zookeeper/config"
)

// NodeID names a node until it is deleted. Zero is no node.
type NodeID uint32

const rootID NodeID = 1

// Options are the settings that change how stored state is read.
type Options struct {
	// ExtendedTypes makes owners whose top byte is 0xff mean a TTL, not a session.
	ExtendedTypes bool
}

// Tree is the replicated state.
type Tree struct {
	options Options
	seed    maphash.Seed
	zxid    jute.Zxid
	digest  txn.Digest
	hasher  hasher
	totals  Totals
	// footprint is the memory that the nodes need.
	footprint int64

	nodes nodeStore
	blobs blobStore
	// index is sharded so that growing it moves a small part at a time.
	index      [256]hashTable
	large      largeFilter
	acls       aclTable
	views      viewSet
	counts     countIndex
	compaction compaction

	sessions   orderedMap[jute.SessionID, int32] // The value is the timeout in milliseconds.
	ephemerals orderedMap[jute.SessionID, *nodeSet]
	reapable   nodeSet             // Containers and TTL nodes.
	quotas     map[string]struct{} // Paths that have a limits node.
}

func newBare(options Options) *Tree {
	return &Tree{
		options: options,
		seed:    maphash.MakeSeed(),
		acls:    newACLTable(),
		counts:  countIndex{high: map[NodeID]struct{}{}},
		quotas:  map[string]struct{}{},
	}
}

// New returns the tree of a server that has never had a write.
func New(options Options) *Tree {
	t := newBare(options)
	t.insert(0, nil, []byte{}, Meta{}, openACLID)
	t.addMissingBuiltIns()
	return t
}

func (t *Tree) addMissingBuiltIns() {
	for _, name := range []string{systemPath, quotaPath, ConfigPath} {
		path := []byte(name)
		if t.Find(path) != 0 {
			continue
		}
		meta, acl := Meta{}, openACLID
		if name == ConfigPath {
			meta.Aversion = -1
			acl = t.acls.acquire(worldACL(jute.PermRead))
		}
		t.insert(t.Find(Parent(path)), path, []byte{}, meta, acl)
	}
}

// Zxid returns the zxid of the last txn applied.
func (t *Tree) Zxid() jute.Zxid { return t.zxid }

// Digest returns ZooKeeper's checksum of the tree.
func (t *Tree) Digest() txn.Digest { return t.digest }

// Len returns the number of znodes.
func (t *Tree) Len() int { return t.nodes.live }

// Find returns the node at path, or zero. Both "" and "/" name the root.
func (t *Tree) Find(path []byte) NodeID {
	path = storedPath(path)
	return t.findHashed(path, maphash.Bytes(t.seed, path))
}

func (t *Tree) shard(hash uint64) *hashTable { return &t.index[hash>>56] }

func (t *Tree) findHashed(path []byte, hash uint64) NodeID {
	return NodeID(t.shard(hash).find(uint32(hash), func(id uint32) bool {
		return bytes.Equal(t.path(NodeID(id)), path)
	}))
}

func (t *Tree) path(id NodeID) []byte { return t.nodes.at(id).path(t.blobs.slabs) }

// Data returns a node's value. Nil stands for ZooKeeper's null.
func (t *Tree) Data(id NodeID) []byte { return t.nodes.at(id).data(t.blobs.slabs) }

// ACL returns a node's ACL, which stays valid after the tree changes.
func (t *Tree) ACL(id NodeID) *ACL { return t.acls.slots[t.nodes.at(id).acl].acl }

// NumChildren returns how many children a node has.
func (t *Tree) NumChildren(id NodeID) int { return int(t.nodes.at(id).Children) }

// Stat fills stat with what clients see of a node.
func (t *Tree) Stat(id NodeID, stat *jute.Stat) {
	n := t.nodes.at(id)
	stat.Czxid, stat.Mzxid, stat.Pzxid, stat.Ctime, stat.Mtime = n.Czxid, n.Mzxid, n.Pzxid, n.Ctime, n.Mtime
	stat.Version, stat.Cversion, stat.Aversion = n.Version, 2*n.Creations-n.Children, n.Aversion
	stat.EphemeralOwner = t.Session(n.Owner)
	stat.DataLength, stat.NumChildren = int32(n.DataSize()), n.Children
}

// AppendChildren appends the names of a node's children as a vector.
func (t *Tree) AppendChildren(b []byte, id NodeID) []byte {
	parent := t.nodes.at(id)
	b = jute.AppendInt32(b, parent.Children)
	for child := parent.firstChild; child != 0; {
		n := t.nodes.at(child)
		b = jute.AppendBuffer(b, n.path(t.blobs.slabs)[parent.pathLen()+1:])
		child = n.nextSibling()
	}
	return b
}

// Descendants counts everything below a node.
func (t *Tree) Descendants(id NodeID) int {
	if id == rootID {
		return t.Len() - 1
	}
	count := -1
	for range t.nodes.pages.subtree(id) {
		count++
	}
	return count
}

// Sessions yields each open session and its timeout in milliseconds.
func (t *Tree) Sessions() iter.Seq2[jute.SessionID, int32] { return t.sessions.all() }

// HasSession reports whether a session is open.
func (t *Tree) HasSession(id jute.SessionID) bool {
	_, ok := t.sessions.position(id)
	return ok
}

// Ephemerals yields the paths that a session owns.
func (t *Tree) Ephemerals(session jute.SessionID) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		owned := t.ephemerals.get(session)
		if owned == nil {
			return
		}
		for id := range owned.all() {
			if !yield(t.path(id)) {
				return
			}
		}
	}
}

// Reapable yields the containers and TTL nodes, which the leader deletes once they are empty or expired.
func (t *Tree) Reapable() iter.Seq2[[]byte, *Meta] {
	return func(yield func([]byte, *Meta) bool) {
		for id := range t.reapable.all() {
			if !yield(t.path(id), &t.nodes.at(id).Meta) {
				return
			}
		}
	}
}
