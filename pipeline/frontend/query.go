package frontend

import (
	"bytes"
	"fmt"

	"rookery/jute"
	"rookery/pipeline/request"
)

// multiReadFrames times jute.maxbuffer is the largest reply to a multiRead.
const multiReadFrames = 16

// query is dispatch for the rarer requests, of a connection that has nothing in flight.
func (c *connection) query(out []byte, r request.Request) ([]byte, error) {
	f := c.f
	if isSetWatches(r.Op) {
		return c.setWatches(out, r)
	}
	extended, err := c.appendQueryReply(out, r)
	size := len(extended) - len(out)
	// The size of these replies is known only once they are built. None that is large has changed anything.
	if f.batch.tight && !c.awaitRoom(size) {
		return out, nil
	}
	return extended, err
}

func (c *connection) appendQueryReply(out []byte, r request.Request) ([]byte, error) {
	reader, d := &c.f.reader, jute.NewDecoder(r.Body)
	out, start := request.BeginReply(out, r.Xid, reader.Tree.Zxid(), jute.OK)
	code := jute.OK
	switch r.Op {
	case jute.OpGetACL:
		out, code = c.appendACL(out, d.Buffer())
	case jute.OpMultiRead:
		out, code = c.appendMultiRead(out, &d)
	case jute.OpGetEphemerals:
		out = c.appendEphemerals(out, d.Buffer())
	case jute.OpGetAllChildrenNumber:
		out, code = c.appendDescendants(out, d.Buffer())
	case jute.OpWhoAmI:
		out = jute.AppendInt32(out, int32(len(c.who)))
		for _, id := range c.who {
			out = jute.AppendString(jute.AppendString(out, id.Scheme), c.f.state.Authority.UserName(id))
		}
	case jute.OpAddWatch:
		out, code = jute.AppendInt32(out, jute.OK), c.addWatch(&d)
	case jute.OpCheckWatches, jute.OpRemoveWatches:
		code = c.checkOrRemoveWatches(r.Op, &d)
	default:
		if !request.IsWrite(r.Op) && r.Op != jute.OpSync {
			return request.AppendReply(out[:start], r.Xid, -1, jute.Unimplemented), fmt.Errorf("unknown opcode %d", r.Op)
		}
		code = jute.MarshallingError // A well-formed one would have been sent on.
	}
	if d.Err() != nil {
		code = jute.MarshallingError
	}
	if code != jute.OK {
		return request.AppendReply(out[:start], r.Xid, reader.Tree.Zxid(), code), nil
	}
	return jute.EndFrame(out, start), nil
}

func (c *connection) appendACL(out, path []byte) ([]byte, jute.Code) {
	reader := &c.f.reader
	id, code := reader.Find(path, jute.PermRead|jute.PermAdmin, c.who)
	if code != jute.OK {
		return out, code
	}
	var stat jute.Stat
	reader.Tree.Stat(id, &stat)
	return stat.Append(jute.AppendACLs(out, c.f.state.Authority.Visible(reader.Tree.ACL(id).Entries, c.who))), jute.OK
}

func (c *connection) appendDescendants(out, path []byte) ([]byte, jute.Code) {
	id, code := c.f.reader.Find(path, jute.PermRead, c.who)
	if code != jute.OK {
		return out, code
	}
	count := c.f.reader.Tree.Descendants(id)
	c.spend(count)
	return jute.AppendInt32(out, int32(count)), jute.OK
}

// appendMultiRead bounds its reply, since a megabyte of requests can ask for many gigabytes.
func (c *connection) appendMultiRead(out []byte, d *jute.Decoder) ([]byte, jute.Code) {
	reader, start := &c.f.reader, len(out)
	code := jute.OK
	for code == jute.OK {
		var header jute.MultiHeader
		header.Decode(d)
		if header.Done {
			return jute.AppendMultiEnd(out), jute.OK
		}
		path, _ := d.Buffer(), d.Bool()
		switch id, found := reader.Find(path, jute.PermRead, c.who); {
		case found == jute.MarshallingError, header.Op != jute.OpGetData && header.Op != jute.OpGetChildren:
			code = jute.MarshallingError
		case found == jute.OK:
			out = reader.AppendNode(jute.MultiHeader{Op: header.Op}.Append(out), header.Op, id, path)
		default:
			out = jute.AppendInt32(jute.MultiHeader{Op: jute.OpError, Code: found}.Append(out), found)
		}
		if len(out)-start >= multiReadFrames*reader.MaxBuffer {
			code = jute.BadArguments
		}
	}
	c.f.batch.work += work(len(out)-start) * workOfByte // The reply will not show it.
	return out, code
}

func (c *connection) appendEphemerals(out, prefix []byte) []byte {
	if trimmed := bytes.TrimFunc(prefix, func(r rune) bool { return r <= ' ' }); len(trimmed) == 0 || string(trimmed) == "/" {
		prefix = nil
	}
	out, start := jute.BeginFrame(out)
	var visited, count int
	for path := range c.f.reader.Tree.Ephemerals(c.Session) {
		visited++
		if bytes.HasPrefix(path, prefix) {
			out = jute.AppendBuffer(out, path)
			count++
		}
	}
	c.spend(visited)
	jute.AppendInt32(out[:start], int32(count))
	return out
}
