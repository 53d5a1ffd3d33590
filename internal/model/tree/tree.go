// Package tree holds the znodes, their ACLs and the session list: the state
// that a log of txns builds.
//
// Nodes and their bytes live in pointer-free pages and slabs, linked by
// integers, so the collector's work does not grow with the tree. Most znodes
// store only their own name, and only the fields of a Stat that are not the usual ones.
//
// A Tree's callers lock it. Apply, SetConfig, Rebase and UseStock need exclusive access. Every other method
// only reads it, and so does a PendingTree. Slices that it returns point into the slabs and are valid until the next
// change.
//
// The same sequence of calls gives the same results, in the same order, in every process. The hash of paths has a
// random seed, so that clients cannot choose paths that collide, but nothing that the tree returns or writes depends on
// it.
package tree

import (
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
	// changing is scratch space for restat, whose record would otherwise escape to the heap.
	changing record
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
	ephemerals orderedMap[jute.SessionID, ownedNodes]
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
	t.insert(0, nil, t.hash(nil), []byte{}, new(record))
	t.addMissingBuiltIns()
	return t
}

func (t *Tree) addMissingBuiltIns() {
	for _, name := range []string{systemPath, quotaPath, ConfigPath} {
		path := []byte(name)
		if t.Find(path) != 0 {
			continue
		}
		var r record
		if name == ConfigPath {
			r.Aversion, r.acl = -1, t.acls.acquire(worldACL(jute.PermRead))
		}
		t.insert(t.Find(Parent(path)), path, t.hash(path), []byte{}, &r)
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
	return t.findHashed(path, t.hash(path))
}

func (t *Tree) hash(path []byte) uint64 { return maphash.Bytes(t.seed, path) }

func (t *Tree) shard(hash uint64) *hashTable { return &t.index[hash>>56] }

func (t *Tree) findHashed(path []byte, hash uint64) NodeID {
	shard := t.shard(hash)
	for id, i := uint32(0), shard.home(uint32(hash)); shard.used > 0; {
		id, i = shard.probe(uint32(hash), i)
		if id == 0 || t.isAt(t.nodes.at(NodeID(id)), path) {
			return NodeID(id)
		}
	}
	return 0
}

// isAt reports whether a node has that path.
func (t *Tree) isAt(n *node, path []byte) bool {
	slabs := t.blobs.slabs
	if n.has(wholePath) {
		return string(n.name(slabs)) == string(path)
	}
	var name, above []byte
	if parent := t.nodes.at(n.parent); n.has(widePart) || parent.has(widePart) {
		name, above = n.name(slabs), parent.name(slabs)
	} else {
		name, above = n.narrowName(slabs), parent.narrowName(slabs)
	}
	slash := len(above)
	return slash < len(path) && path[slash] == '/' && string(path[slash+1:]) == string(name) && string(path[:slash]) == string(above)
}

func (t *Tree) appendPath(b []byte, n *node) []byte {
	if !n.has(wholePath) {
		b = append(append(b, t.nodes.at(n.parent).name(t.blobs.slabs)...), '/')
	}
	return append(b, n.name(t.blobs.slabs)...)
}

// ownedPath returns the path of a node that has an owner.
func (t *Tree) ownedPath(id NodeID) []byte { return t.nodes.at(id).name(t.blobs.slabs) }

func (t *Tree) meta(id NodeID) (m Meta) {
	t.nodes.at(id).unpackMeta(t.blobs.slabs, &m)
	return m
}

// Data returns a node's value. Nil stands for ZooKeeper's null.
func (t *Tree) Data(id NodeID) []byte { return t.nodes.at(id).data(t.blobs.slabs) }

// ACL returns a node's ACL, which stays valid after the tree changes.
func (t *Tree) ACL(id NodeID) *ACL {
	if n := t.nodes.at(id); n.has(aclPart) {
		return t.acls.slots[n.acl(t.blobs.slabs)].acl
	}
	return OpenACL
}

// NumChildren returns how many children a node has.
func (t *Tree) NumChildren(id NodeID) int {
	_, count := t.nodes.at(id).children(t.blobs.slabs)
	return int(count)
}

// Stat fills stat with what clients see of a node.
func (t *Tree) Stat(id NodeID, stat *jute.Stat) {
	n := t.nodes.at(id)
	if n.parts()&^aclPart == 0 {
		stat.Czxid, stat.Mzxid, stat.Pzxid, stat.Ctime, stat.Mtime = n.czxid, n.mzxid, n.czxid, n.ctime(), n.mtime()
		stat.Version, stat.Cversion, stat.Aversion, stat.EphemeralOwner = n.version, 0, n.aversion(t.blobs.slabs), 0
		stat.DataLength, stat.NumChildren = int32(max(n.narrowDataLen(), 0)), 0
		return
	}
	var r record
	n.unpack(t.blobs.slabs, &r)
	stat.Czxid, stat.Mzxid, stat.Pzxid, stat.Ctime, stat.Mtime = r.Czxid, r.Mzxid, r.Pzxid, r.Ctime, r.Mtime
	stat.Version, stat.Cversion, stat.Aversion = r.Version, 2*r.Creations-r.Children, r.Aversion
	stat.EphemeralOwner = t.Session(r.Owner)
	stat.DataLength, stat.NumChildren = int32(r.DataSize()), r.Children
}

// AppendChildren appends the names of a node's children as a vector.
func (t *Tree) AppendChildren(b []byte, id NodeID) []byte {
	b = jute.AppendInt32(b, int32(t.NumChildren(id)))
	for name := range t.childNames(id) {
		b = jute.AppendBuffer(b, name)
	}
	return b
}

func (t *Tree) childNames(id NodeID) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		parent, slabs := t.nodes.at(id), t.blobs.slabs
		pathLen, _ := parent.lengths(slabs)
		for child, _ := parent.children(slabs); child != 0; {
			n := t.nodes.at(child)
			name := n.name(slabs)
			if n.has(wholePath) {
				name = name[pathLen+1:]
			}
			if !yield(name) {
				return
			}
			child = n.next
		}
	}
}

// subtree yields top and all below it, parents first. It uses no stack, since
// a path can be half a million levels deep.
func (t *Tree) subtree(top NodeID) iter.Seq2[NodeID, *node] {
	return func(yield func(NodeID, *node) bool) {
		for id := top; ; {
			n := t.nodes.at(id)
			if !yield(id, n) {
				return
			}
			if first, _ := n.children(t.blobs.slabs); first != 0 {
				id = first
				continue
			}
			for id != top && n.next == 0 {
				id, n = n.parent, t.nodes.at(n.parent)
			}
			if id == top {
				return
			}
			id = n.next
		}
	}
}

// Descendants counts everything below a node.
func (t *Tree) Descendants(id NodeID) int {
	if id == rootID {
		return t.Len() - 1
	}
	count := -1
	for range t.subtree(id) {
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
		for id := range t.ephemerals.get(session).all() {
			if !yield(t.ownedPath(id)) {
				return
			}
		}
	}
}

// Reapable yields the containers and TTL nodes, which the leader deletes once they are empty or expired.
// Each Meta is valid until the next.
func (t *Tree) Reapable() iter.Seq2[[]byte, *Meta] {
	return func(yield func([]byte, *Meta) bool) {
		var r record
		for id := range t.reapable.all() {
			t.nodes.at(id).unpack(t.blobs.slabs, &r)
			if !yield(t.ownedPath(id), &r.Meta) {
				return
			}
		}
	}
}
