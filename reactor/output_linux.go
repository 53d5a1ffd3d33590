package reactor

import "github.com/valyala/bytebufferpool"

const (
	// highWater is the unsent output at which a connection's input is no longer consumed.
	highWater = 256 << 10
	// spillSize is the write buffer's size at which Spill sends it.
	spillSize = 1 << 20
	// maxPooled is the largest buffer worth keeping for another connection.
	maxPooled = 2 * highWater
)

var inputBuffers, outputBuffers bytebufferpool.Pool

func recycle(pool *bytebufferpool.Pool, buffer **bytebufferpool.ByteBuffer) {
	if *buffer != nil && cap((*buffer).B) <= maxPooled {
		pool.Put(*buffer)
	}
	*buffer = nil
}

// writer is a loop's write buffer. Connections take turns to append to it, and each keeps a chain of its segments.
type writer struct {
	buffer   []byte
	segments []segment
	written  []*Conn
	gathered []byte
}

type segment struct {
	start, end int
	next       int32 // Zero ends the chain: the first segment follows no other.
}

// output is a connection's share of the writer, and what earlier turns left unsent.
type output struct {
	first, last int32
	buffered    int
	unsent      *bytebufferpool.ByteBuffer
	unsentFrom  int
}

func (o *output) waiting() int {
	if o.unsent == nil {
		return o.buffered
	}
	return o.buffered + o.unsent.Len() - o.unsentFrom
}

// Room returns how much more a receiver should write before it stops consuming input.
func (c *Conn) Room() int { return highWater - c.waiting() }

// Buffer lends the loop's write buffer. Append to it and give it to Commit before writing to any other connection.
func (c *Conn) Buffer() []byte { return c.loop.writer.buffer }

// Commit queues the bytes appended since Buffer.
func (c *Conn) Commit(buffer []byte) {
	w := &c.loop.writer
	start, end := len(w.buffer), len(buffer)
	if c.state != open || start == end {
		return
	}
	if c.waiting() > c.loop.group.options.MaxUnsent {
		c.Close(ErrSlowReader)
		return
	}
	w.buffer = buffer
	next := int32(len(w.segments))
	switch {
	case c.buffered == 0:
		w.written = append(w.written, c)
		c.first, c.last = next, next
		w.segments = append(w.segments, segment{start: start, end: end})
	case c.last == next-1:
		w.segments[c.last].end = end
	default:
		w.segments[c.last].next, c.last = next, next
		w.segments = append(w.segments, segment{start: start, end: end})
	}
	c.buffered += end - start
}

func (w *writer) flush() {
	for _, c := range w.written {
		c.buffered = 0
		if c.state != closed {
			c.transmit(w.gather(c.first))
		}
	}
	clear(w.written)
	w.buffer, w.segments, w.written = w.buffer[:0], w.segments[:0], w.written[:0]
	if cap(w.buffer) > 4*spillSize {
		w.buffer, w.gathered = nil, nil
	}
}

func (w *writer) gather(first int32) []byte {
	s := w.segments[first]
	if s.next == 0 {
		return w.buffer[s.start:s.end]
	}
	w.gathered = append(w.gathered[:0], w.buffer[s.start:s.end]...)
	for s.next != 0 {
		s = w.segments[s.next]
		w.gathered = append(w.gathered, w.buffer[s.start:s.end]...)
	}
	return w.gathered
}

// transmit sends b, or keeps what cannot go yet.
func (c *Conn) transmit(b []byte) {
	if c.unsent == nil {
		n, err := send(c.fd, b)
		if err != nil {
			c.Close(err)
			return
		}
		if b = b[n:]; len(b) > 0 {
			c.unsent, c.unsentFrom = outputBuffers.Get(), 0
		}
	}
	if len(b) > 0 {
		// Move the rest down only when that frees half, so the copying stays linear.
		if c.unsentFrom > c.unsent.Len()/2 {
			c.unsent.Set(c.unsent.B[c.unsentFrom:])
			c.unsentFrom = 0
		}
		c.unsent.B = append(c.unsent.B, b...)
	}
	c.review()
}

// sendUnsent writes until the kernel refuses, as an edge-triggered registration needs.
func (c *Conn) sendUnsent() {
	for c.unsent != nil && c.state != closed {
		n, err := send(c.fd, c.unsent.B[c.unsentFrom:])
		if err != nil {
			c.Close(err)
		}
		if n == 0 {
			break
		}
		if c.unsentFrom += n; c.unsentFrom == c.unsent.Len() {
			recycle(&outputBuffers, &c.unsent)
		}
	}
	c.review()
}
