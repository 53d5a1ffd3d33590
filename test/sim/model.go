package sim

import (
	"maps"
	"path"
	"slices"
	"sort"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// model is ZooKeeper's tree in its simplest form, at every position of the history. It shares no code with the server's.
type model struct {
	// position counts the txns applied.
	position int
	versions map[string][]version
	// children has the sorted names of all the children that a path has ever had.
	children map[string][]string
	// changes has what fires watches, by the position that it leads to.
	changes [][]change
	// touched lists the versions that the current txn has added, so that a multi can be undone.
	touched []string
}

// version is a znode from a position on. It is nil once the znode is deleted.
type version struct {
	position int
	node     *znode
}

// znode is never changed in place.
type znode struct {
	data        []byte
	stat        jute.Stat
	creations   int32
	isContainer bool
}

// change is also an event, as a client gets it.
type change struct {
	kind jute.EventType
	path string
	zxid jute.Zxid
}

func newModel() *model {
	return &model{versions: map[string][]version{"/": {{node: &znode{}}}}, children: map[string][]string{}, changes: make([][]change, 1)}
}

// beginTxn moves on to the next position.
func (m *model) beginTxn() {
	m.position++
	m.changes, m.touched = append(m.changes, nil), m.touched[:0]
}

func (m *model) undoTxn() {
	for _, at := range m.touched {
		m.versions[at] = m.versions[at][:len(m.versions[at])-1]
	}
	m.changes[m.position], m.touched = nil, m.touched[:0]
}

func (m *model) put(at string, node *znode) {
	m.versions[at], m.touched = append(m.versions[at], version{m.position, node}), append(m.touched, at)
}

func (m *model) changed(kind jute.EventType, at string, zxid jute.Zxid) {
	m.changes[m.position] = append(m.changes[m.position], change{kind, at, zxid})
}

func (m *model) find(at string, position int) *znode {
	versions := m.versions[at]
	later := sort.Search(len(versions), func(i int) bool { return versions[i].position > position })
	if later == 0 {
		return nil
	}
	return versions[later-1].node
}

func (m *model) childrenOf(at string, position int) (names []string) {
	for _, name := range m.children[at] {
		if m.find(path.Join(at, name), position) != nil {
			names = append(names, name)
		}
	}
	return names
}

// paths returns, sorted, those of the znodes that pass a test.
func (m *model) paths(position int, test func(*znode) bool) (paths []string) {
	for at := range maps.Keys(m.versions) {
		if node := m.find(at, position); node != nil && at != "/" && test(node) {
			paths = append(paths, at)
		}
	}
	slices.Sort(paths)
	return paths
}

func (m *model) ephemeralsOf(session jute.SessionID, position int) []string {
	return m.paths(position, func(node *znode) bool { return node.stat.EphemeralOwner == session })
}

func (m *model) descendants(at string, position int) (count int32) {
	for _, name := range m.childrenOf(at, position) {
		count += 1 + m.descendants(path.Join(at, name), position)
	}
	return count
}

// read returns the reply to a request that changes no znode, but for its xid and zxid.
func (m *model) read(o *operation, session jute.SessionID, position int) zktest.Reply {
	reply := zktest.Reply{Op: o.kind}
	switch o.kind {
	case jute.OpPing, jute.OpAddWatch, jute.OpRemoveWatches, jute.OpSetWatches2:
	case jute.OpSync:
		reply.Path = o.path
	case jute.OpGetEphemerals:
		reply.Children = m.ephemeralsOf(session, position)
	case jute.OpMultiRead:
		for i := range o.entries {
			entry := m.readNode(&o.entries[i], position)
			if entry.Code != jute.OK {
				entry.Op = jute.OpError
			}
			reply.Entries = append(reply.Entries, entry)
		}
	default:
		return m.readNode(o, position)
	}
	return reply
}

func (m *model) readNode(o *operation, position int) zktest.Reply {
	reply := zktest.Reply{Op: o.kind}
	switch node := m.find(o.path, position); {
	case node == nil:
		reply.Code = jute.NoNode
	case o.kind == jute.OpExists:
		reply.Stat = node.stat
	case o.kind == jute.OpGetData:
		reply.Data, reply.Stat = node.data, node.stat
	case o.kind == jute.OpGetChildren:
		reply.Children = m.childrenOf(o.path, position)
	case o.kind == jute.OpGetChildren2:
		reply.Children, reply.Stat = m.childrenOf(o.path, position), node.stat
	case o.kind == jute.OpGetAllChildrenNumber:
		reply.Count = m.descendants(o.path, position)
	}
	return reply
}
