package sim

import (
	"fmt"
	"path"
	"slices"

	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// writer is who makes a write, and when.
type writer struct {
	txn.Header
	// refusal is not OK if the session has ended or moved.
	refusal jute.Code
	// isLocal means that the leader does not know the session, which can therefore own nothing.
	isLocal bool
}

// write runs a request as the current txn, and returns its reply but for the xid and zxid.
func (m *model) write(o *operation, by *writer) zktest.Reply {
	if o.kind != jute.OpMulti {
		return m.writeNode(o, by)
	}
	reply := zktest.Reply{Op: jute.OpMulti}
	for i := range o.entries {
		entry := m.writeNode(&o.entries[i], by)
		if entry.Code != jute.OK {
			m.undoTxn()
			reply.Entries = failedEntries(len(o.entries), i, entry.Code)
			break
		}
		reply.Entries = append(reply.Entries, entry)
	}
	return reply
}

func failedEntries(count, culprit int, code jute.Code) []zktest.Reply {
	entries := make([]zktest.Reply, count)
	for i := range entries {
		entries[i].Op = jute.OpError
		if i > culprit {
			entries[i].Code = jute.RuntimeInconsistency
		}
	}
	entries[culprit].Code = code
	return entries
}

func (m *model) writeNode(o *operation, by *writer) zktest.Reply {
	reply := zktest.Reply{Op: o.kind}
	switch node := m.find(o.path, m.position); {
	case by.refusal != jute.OK:
		reply.Code = by.refusal
	case txn.IsCreate(o.kind):
		return m.create(o, by)
	case node == nil:
		reply.Code = jute.NoNode
	case o.version != jute.AnyVersion && o.version != node.stat.Version:
		reply.Code = jute.BadVersion
	case o.kind == jute.OpSetData:
		reply.Stat = m.setData(o.path, *node, o.data, by)
	case o.kind == jute.OpDelete && node.stat.NumChildren > 0:
		reply.Code = jute.NotEmpty
	case o.kind == jute.OpDelete:
		m.remove(o.path, by.Zxid)
	}
	return reply
}

func (m *model) create(o *operation, by *writer) zktest.Reply {
	reply := zktest.Reply{Op: o.kind}
	at, parent := o.path, m.find(path.Dir(o.path), m.position)
	if parent != nil && o.isSequential() {
		at += fmt.Sprintf("%010d", parent.creations)
	}
	switch {
	case o.isEphemeral() && by.isLocal:
		reply.Code = jute.SessionExpired
	case parent == nil:
		reply.Code = jute.NoNode
	case m.find(at, m.position) != nil:
		reply.Code = jute.NodeExists
	case parent.stat.EphemeralOwner != 0:
		reply.Code = jute.NoChildrenForEphemerals
	}
	if reply.Code != jute.OK {
		return reply
	}
	node := &znode{data: o.data, isContainer: o.mode == jute.Container, stat: jute.Stat{
		Czxid: by.Zxid, Mzxid: by.Zxid, Pzxid: by.Zxid, Ctime: by.Time, Mtime: by.Time, DataLength: int32(len(o.data)),
	}}
	if o.isEphemeral() {
		node.stat.EphemeralOwner = by.Session
	}
	m.put(at, node)
	m.changed(jute.NodeCreated, at, by.Zxid)
	m.changeChildren(path.Dir(at), +1, by.Zxid)
	if i, known := slices.BinarySearch(m.children[path.Dir(at)], path.Base(at)); !known {
		m.children[path.Dir(at)] = slices.Insert(m.children[path.Dir(at)], i, path.Base(at))
	}
	reply.Path = at
	if o.kind != jute.OpCreate {
		reply.Stat = node.stat
	}
	return reply
}

func (m *model) setData(at string, node znode, data []byte, by *writer) jute.Stat {
	node.data, node.stat.DataLength = data, int32(len(data))
	node.stat.Mzxid, node.stat.Mtime = by.Zxid, by.Time
	node.stat.Version++
	m.put(at, &node)
	m.changed(jute.NodeDataChanged, at, by.Zxid)
	return node.stat
}

func (m *model) remove(at string, zxid jute.Zxid) {
	m.put(at, nil)
	m.changed(jute.NodeDeleted, at, zxid)
	m.changeChildren(path.Dir(at), -1, zxid)
}

func (m *model) changeChildren(at string, added int32, zxid jute.Zxid) {
	parent := *m.find(at, m.position)
	parent.creations += max(added, 0)
	parent.stat.NumChildren += added
	parent.stat.Cversion++
	parent.stat.Pzxid = zxid
	m.put(at, &parent)
	m.changed(jute.NodeChildrenChanged, at, zxid)
}
