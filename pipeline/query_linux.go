package pipeline

import (
	"bytes"
	"fmt"

	"rookery/jute"
)

// appendOther answers the rarer requests, on the reactor and with nothing of the connection's in flight.
func (c *client) appendOther(out []byte, r request) ([]byte, error) {
	p := c.shard.p
	d := jute.NewDecoder(r.body)
	if isSetWatches(r.Op) {
		return c.setWatches(out, r)
	}
	out, start := beginReply(out, r.Xid, p.tree.Zxid(), jute.OK)
	code := jute.OK
	switch r.Op {
	case jute.OpGetACL:
		out, code = c.appendACL(out, d.Buffer())
	case jute.OpMultiRead:
		out, code = c.appendMultiRead(out, &d)
	case jute.OpGetEphemerals:
		out = c.appendEphemerals(out, d.Buffer())
	case jute.OpGetAllChildrenNumber:
		id, found := p.findReadable(d.Buffer(), jute.PermRead, c.who)
		code = found
		if code == jute.OK {
			out = jute.AppendInt32(out, int32(p.tree.Descendants(id)))
		}
	case jute.OpWhoAmI:
		out = jute.AppendInt32(out, int32(len(c.who)))
		for _, id := range c.who {
			out = jute.AppendString(jute.AppendString(out, id.Scheme), p.authority.UserName(id))
		}
	case jute.OpAddWatch:
		out, code = jute.AppendInt32(out, jute.OK), c.addWatch(&d)
	case jute.OpCheckWatches, jute.OpRemoveWatches:
		code = c.checkOrRemoveWatches(r.Op, &d)
	default:
		if !isWrite(r.Op) && r.Op != jute.OpSync {
			return jute.EndFrame(beginReply(out[:start], r.Xid, -1, jute.Unimplemented)), fmt.Errorf("unknown opcode %d", r.Op)
		}
		code = jute.MarshallingError // A well-formed one would have been passed on.
	}
	if d.Err() != nil {
		code = jute.MarshallingError
	}
	if code != jute.OK {
		out, start = beginReply(out[:start], r.Xid, p.tree.Zxid(), code)
	}
	return jute.EndFrame(out, start), nil
}

func (c *client) appendACL(out, path []byte) ([]byte, jute.Code) {
	p := c.shard.p
	id, code := p.findReadable(path, jute.PermRead|jute.PermAdmin, c.who)
	if code != jute.OK {
		return out, code
	}
	var stat jute.Stat
	p.tree.Stat(id, &stat)
	return stat.Append(jute.AppendACLs(out, p.authority.Visible(p.tree.ACL(id).Entries, c.who))), jute.OK
}

// appendMultiRead bounds its reply, since a megabyte of requests can ask for many gigabytes.
func (c *client) appendMultiRead(out []byte, d *jute.Decoder) ([]byte, jute.Code) {
	p := c.shard.p
	for limit := len(out) + multiReadFrames*p.config.MaxBuffer; len(out) < limit; {
		var header jute.MultiHeader
		header.Decode(d)
		if header.Done {
			return jute.AppendMultiEnd(out), jute.OK
		}
		path, _ := d.Buffer(), d.Bool()
		id, code := p.findReadable(path, jute.PermRead, c.who)
		switch {
		case code == jute.MarshallingError, header.Op != jute.OpGetData && header.Op != jute.OpGetChildren:
			return out, jute.MarshallingError
		case code == jute.OK:
			out = p.appendNode(jute.MultiHeader{Op: header.Op}.Append(out), header.Op, id, path)
		default:
			out = jute.AppendInt32(jute.MultiHeader{Op: jute.OpError, Code: code}.Append(out), code)
		}
	}
	return out, jute.BadArguments
}

func (c *client) appendEphemerals(out, prefix []byte) []byte {
	if trimmed := bytes.TrimFunc(prefix, func(r rune) bool { return r <= ' ' }); len(trimmed) == 0 || string(trimmed) == "/" {
		prefix = nil
	}
	out, start := jute.BeginFrame(out)
	var count int32
	for path := range c.shard.p.tree.Ephemerals(c.session) {
		if bytes.HasPrefix(path, prefix) {
			out = jute.AppendBuffer(out, path)
			count++
		}
	}
	jute.AppendInt32(out[:start], count)
	return out
}
