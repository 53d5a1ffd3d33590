package frontend

import (
	"errors"
	"fmt"
	"io"
	"math"

	"rookery/jute"
	"rookery/pipeline/request"
	"rookery/watch"
)

// setWatches restores a reconnected client's watches. Some libraries send them all in one request, so a
// large one is taken as it arrives: it is never held whole, and no part of it keeps the other connections waiting.

// maxSetWatches is the largest setWatches, whatever jute.maxbuffer says. One above wholeSetWatches is taken as it arrives.
const maxSetWatches, wholeSetWatches = 256 << 20, 64 << 10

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
		if len(b) < request.LengthSize {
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
func (c *connection) setWatches(out []byte, r request.Request) ([]byte, error) {
	d := jute.NewDecoder(r.Body)
	seen, err := jute.Zxid(d.Int64()), d.Err()
	for lists, rest := listsOf(r.Op), d.Rest(); err == nil; {
		_, rest, err = lists.next(rest, len(rest))
	}
	if !errors.Is(err, io.EOF) {
		return request.AppendReply(out, r.Xid, c.f.reader.Tree.Zxid(), jute.MarshallingError), nil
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
func (c *connection) beginRestoration(input []byte, cause error) (rest []byte, err error) {
	const seenSize = 8
	d := jute.NewDecoder(input)
	size := int(d.Int32())
	isLarge := size > wholeSetWatches || errors.Is(cause, jute.ErrFrameTooLarge)
	if !isLarge || !c.admitted || size < request.LengthAndHeader+seenSize || size > max(maxSetWatches, c.f.options.MaxBuffer) {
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
	c.restoring = &restoration{header: header, seen: seen, lists: listsOf(header.Op), left: request.LengthSize + size - taken}
	return d.Rest(), nil
}

// restore takes what input has of r, until out is limit bytes long. It appends an event
// in place of each watch that has missed one, and at the end of the frame, the reply.
func (c *connection) restore(r *restoration, out, input []byte, limit int) (_, rest []byte, err error) {
	t := c.f.reader.Tree
	own := input[:min(len(input), r.left)]
	isLast := len(own) == r.left
	rest = own
	for err == nil && len(out) < limit {
		var path []byte
		path, rest, err = r.lists.next(rest, c.f.options.MaxBuffer)
		if err != nil {
			break
		}
		c.spend(1)
		if event := missedEvent(t, path, r.lists.kind, r.seen); event != 0 {
			out = request.AppendNotification(out, -1, event, path)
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
		out = request.AppendReply(out, r.header.Xid, t.Zxid(), jute.OK)
	}
	taken := len(own) - len(rest)
	r.left -= taken
	return out, input[taken:], nil
}
