package fakeserver

import (
	"fmt"
	"path"

	"rookery/jute"
)

type node struct {
	data      []byte
	stat      jute.Stat
	children  map[string]bool
	creations int

	dataWatchers, childWatchers map[*client]bool
}

func newNode() *node {
	return &node{children: map[string]bool{}, dataWatchers: map[*client]bool{}, childWatchers: map[*client]bool{}}
}

func (s *Server) execute(c *client, op jute.Op, d *jute.Decoder) ([]byte, jute.Code) {
	switch {
	case op == jute.OpAuth:
		_, _, credentials := d.Int32(), d.Buffer(), d.Buffer()
		c.trusted = c.trusted || string(credentials) == s.options.Digest
		return nil, jute.OK
	case op == jute.OpPing, op == jute.OpSetWatches:
		return nil, jute.OK
	case op == jute.OpCloseSession:
		delete(s.sessions, c.session)
		for name, n := range s.nodes {
			if n.stat.EphemeralOwner == c.session {
				s.remove(name)
			}
		}
		return nil, jute.OK
	case !c.trusted:
		return nil, jute.NoAuth
	}
	name := string(d.Buffer())
	if op == jute.OpCreate {
		data, _, mode := d.Buffer(), d.RawACLs(), jute.CreateMode(d.Int32())
		return s.create(c.session, name, data, mode)
	}
	n := s.nodes[name]
	if n == nil {
		return nil, jute.NoNode
	}
	switch op {
	case jute.OpDelete:
		return nil, s.remove(name)
	case jute.OpSetData:
		s.zxid++
		n.data = d.Buffer()
		n.stat.Mzxid, n.stat.Version, n.stat.DataLength = s.zxid, n.stat.Version+1, int32(len(n.data))
		s.fire(n.dataWatchers, jute.NodeDataChanged, name)
		return n.stat.Append(nil), jute.OK
	case jute.OpGetData:
		n.dataWatchers[c] = d.Bool() || n.dataWatchers[c]
		return n.stat.Append(jute.AppendBuffer(nil, n.data)), jute.OK
	case jute.OpExists:
		return n.stat.Append(nil), jute.OK
	case jute.OpSync:
		return jute.AppendString(nil, name), jute.OK
	case jute.OpGetChildren, jute.OpGetChildren2:
		n.childWatchers[c] = d.Bool() || n.childWatchers[c]
		body := jute.AppendInt32(nil, int32(len(n.children)))
		for child := range n.children {
			body = jute.AppendString(body, child)
		}
		if op == jute.OpGetChildren2 {
			body = n.stat.Append(body)
		}
		return body, jute.OK
	}
	return nil, jute.Unimplemented
}

func (s *Server) create(session jute.SessionID, name string, data []byte, mode jute.CreateMode) ([]byte, jute.Code) {
	parent := s.nodes[path.Dir(name)]
	if parent == nil {
		return nil, jute.NoNode
	}
	if mode&jute.PersistentSequential != 0 {
		name += fmt.Sprintf("%010d", parent.creations)
	}
	if s.nodes[name] != nil {
		return nil, jute.NodeExists
	}
	s.zxid++
	n := newNode()
	n.data, n.stat = data, jute.Stat{Czxid: s.zxid, Mzxid: s.zxid, DataLength: int32(len(data))}
	if mode&jute.Ephemeral != 0 {
		n.stat.EphemeralOwner = session
	}
	s.nodes[name], parent.children[path.Base(name)] = n, true
	parent.creations++
	s.childrenChanged(path.Dir(name))
	return jute.AppendString(nil, name), jute.OK
}

func (s *Server) remove(name string) jute.Code {
	n := s.nodes[name]
	if len(n.children) > 0 {
		return jute.NotEmpty
	}
	s.zxid++
	delete(s.nodes, name)
	delete(s.nodes[path.Dir(name)].children, path.Base(name))
	s.fire(n.dataWatchers, jute.NodeDeleted, name)
	s.childrenChanged(path.Dir(name))
	return jute.OK
}

func (s *Server) childrenChanged(name string) {
	n := s.nodes[name]
	n.stat.Cversion, n.stat.NumChildren, n.stat.Pzxid = n.stat.Cversion+1, int32(len(n.children)), s.zxid
	s.fire(n.childWatchers, jute.NodeChildrenChanged, name)
}

func (s *Server) fire(watchers map[*client]bool, event jute.EventType, name string) {
	const connected = int32(3)
	frame := jute.ReplyHeader{Xid: jute.XidNotification, Zxid: -1}.Append(nil)
	frame = jute.AppendString(jute.AppendInt32(jute.AppendInt32(frame, event), connected), name)
	for c, watching := range watchers {
		if watching && !s.options.Deaf {
			c.send(frame)
		}
	}
	clear(watchers)
}
