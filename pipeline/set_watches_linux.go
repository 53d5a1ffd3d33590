package pipeline

import (
	"errors"
	"fmt"
	"io"
	"math"

	"rookery/jute"
	"rookery/watch"
)

// setWatches restores a reconnected client's watches. Some libraries send them all in one request, so a
// large one is taken as it arrives: it is never held whole, and each turn is as short as any other.

// No client looks at the reply to setWatches. It would believe in watches that are not there, so it is disconnected.
var errTooManyWatches = errors.New("there is no memory for the watches that the client restores")

func isSetWatches(op jute.Op) bool { return op == jute.OpSetWatches || op == jute.OpSetWatches2 }

// listKinds are the lists in setWatches2, in their order on the wire. setWatches has the first three.
var listKinds = [...]watch.Kind{watch.Data, watch.Absent, watch.Child, watch.Persistent, watch.Recursive}

// watchLists reads the lists of a request a path at a time.
type watchLists struct {
	// kind is that of the list being read, which has paths left. later are the lists after it.
	kind  watch.Kind
	paths int32
	later []watch.Kind
}

func listsOf(op jute.Op) watchLists {
	if op == jute.OpSetWatches2 {
		return watchLists{later: listKinds[:]}
	}
	return watchLists{later: listKinds[:3]}
}

// next returns io.EOF after the last path. After jute.ErrIncomplete it can go on from rest.
func (l *watchLists) next(b []byte, longestPath int) (path, rest []byte, err error) {
	for l.paths <= 0 {
		if len(l.later) == 0 {
			return nil, b, io.EOF
		}
		if len(b) < lengthSize {
			return nil, b, jute.ErrIncomplete
		}
		d := jute.NewDecoder(b)
		l.kind, l.paths, l.later = l.later[0], d.Int32(), l.later[1:]
		b = d.Rest()
	}
	path, rest, err = jute.NextFrame(b, longestPath)
	if err == nil {
		l.paths--
	}
	return path, rest, err
}

// setWatches answers a request that has arrived whole. A malformed one changes nothing.
func (c *client) setWatches(out []byte, r request) ([]byte, error) {
	d := jute.NewDecoder(r.body)
	seen, err := jute.Zxid(d.Int64()), d.Err()
	for lists, rest := listsOf(r.Op), d.Rest(); err == nil; {
		_, rest, err = lists.next(rest, len(rest))
	}
	if !errors.Is(err, io.EOF) {
		return jute.EndFrame(beginReply(out, r.Xid, c.shard.p.tree.Zxid(), jute.MarshallingError)), nil
	}
	whole := restoration{header: r.RequestHeader, seen: seen, lists: listsOf(r.Op), left: len(d.Rest())}
	out, _, err = c.restore(&whole, out, d.Rest(), math.MaxInt)
	return out, err
}

// restoration is a setWatches that is under way.
type restoration struct {
	header jute.RequestHeader
	seen   jute.Zxid
	lists  watchLists
	// left counts the bytes of its frame that have not been taken.
	left int
	done bool
}

// beginRestoration looks at input that starts with a frame that NextFrame has failed on with cause. If that
// is a large setWatches, it takes the start. Otherwise it returns cause, or jute.ErrIncomplete if it is too early to tell.
func (c *client) beginRestoration(input []byte, cause error) (rest []byte, err error) {
	const seenSize = 8
	d := jute.NewDecoder(input)
	size := int(d.Int32())
	isLarge := size > wholeSetWatches || errors.Is(cause, jute.ErrFrameTooLarge)
	if !isLarge || !c.admitted || size < lengthAndHeader+seenSize || size > max(maxSetWatches, c.shard.p.config.MaxBuffer) {
		return input, cause
	}
	var header jute.RequestHeader
	header.Decode(&d)
	if d.Err() == nil && !isSetWatches(header.Op) {
		return input, cause
	}
	seen := jute.Zxid(d.Int64())
	if d.Err() != nil {
		return input, jute.ErrIncomplete
	}
	if c.inFlight.Items > 0 {
		c.keepWaiting(forReplies)
		return input, jute.ErrIncomplete
	}
	taken := len(input) - len(d.Rest())
	c.restoring = &restoration{header: header, seen: seen, lists: listsOf(header.Op), left: lengthSize + size - taken}
	return d.Rest(), nil
}

// restore takes what input has of r, until out is limit bytes long. It appends an event
// in place of each watch that has missed one, and at the end of the frame, the reply.
func (c *client) restore(r *restoration, out, input []byte, limit int) (_, rest []byte, err error) {
	p := c.shard.p
	own := input[:min(len(input), r.left)]
	isLast := len(own) == r.left
	rest = own
	for err == nil && len(out) < limit {
		var path []byte
		path, rest, err = r.lists.next(rest, p.config.MaxBuffer)
		if err != nil {
			break
		}
		if event := p.missedEvent(r.lists.kind, path, r.seen); event != 0 {
			out = appendNotification(out, -1, event, path)
			c.countSent(1, 0)
		} else if !c.watch(path, r.lists.kind, openToRestored) {
			return out, input, errTooManyWatches
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		rest, r.done = nil, isLast // As in any request, what follows the last field is ignored.
	case err != nil && (isLast || !errors.Is(err, jute.ErrIncomplete)):
		return out, input, fmt.Errorf("setWatches: %w: a path is missing, or longer than jute.maxbuffer", jute.ErrMalformed)
	}
	if r.done {
		out = jute.EndFrame(beginReply(out, r.header.Xid, p.tree.Zxid(), jute.OK))
	}
	taken := len(own) - len(rest)
	r.left -= taken
	return out, input[taken:], nil
}

// missedEvent returns what a one-shot watch would have reported since seen, or zero.
func (p *Pipeline) missedEvent(kind watch.Kind, path []byte, seen jute.Zxid) jute.EventType {
	id := p.tree.Find(path)
	switch {
	case kind == watch.Persistent, kind == watch.Recursive, kind == watch.Absent && id == 0:
		return 0
	case kind == watch.Absent:
		return jute.NodeCreated
	case id == 0:
		return jute.NodeDeleted
	}
	var stat jute.Stat
	p.tree.Stat(id, &stat)
	switch {
	case kind == watch.Data && stat.Mzxid > seen:
		return jute.NodeDataChanged
	case kind == watch.Child && stat.Pzxid > seen:
		return jute.NodeChildrenChanged
	}
	return 0
}
