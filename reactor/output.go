package reactor

// largestKeptBuffer is the capacity past which the write buffer is given back after it is sent.
const largestKeptBuffer = 4 << 20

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
	// largest is the most that was queued at once since nothing was waiting.
	largest int
	// due is the part of buffered that ended turns have left for the burst. Close does not drop it.
	due     int
	backlog *backlog // Nil while the socket has taken everything.
}

func (o *output) waiting() int {
	if o.backlog == nil {
		return o.buffered
	}
	return o.buffered + o.backlog.size
}

// Room returns how much more a receiver should write before it stops consuming input.
func (c *Conn) Room() int { return c.loop.allowance - c.waiting() }

// Buffer lends the loop's write buffer. Append to it and give it to Queue before writing to any other connection.
func (c *Conn) Buffer() []byte { return c.loop.writer.buffer }

// Queue adds the bytes appended since Buffer to the connection's output.
func (c *Conn) Queue(buffer []byte) {
	w := &c.loop.writer
	start, end := len(w.buffer), len(buffer)
	if c.state != open || start == end {
		return
	}
	if c.waiting() == 0 {
		c.largest = 0
	}
	if c.behind() > c.loop.group.options.MaxUnsent {
		c.Close(ErrSlowReader)
		return
	}
	c.largest = max(c.largest, end-start)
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

// endTurn lets small replies leave in a burst. A peer that holds many of the
// connections, such as a proxy, is then woken once and not for each.
func (c *Conn) endTurn() {
	if c.state != closed {
		c.due = c.buffered
	}
	if w := &c.loop.writer; len(w.buffer) >= c.loop.sizes.Burst || c.backlog != nil {
		w.flush()
	}
}

// FlushIfLarge sends what has been queued so far, if that is a lot. A handler that
// writes to very many connections at once calls it now and then, to bound the write buffer.
func (l *Loop) FlushIfLarge() {
	if len(l.writer.buffer) >= l.sizes.Flush {
		l.writer.flush()
	}
}

func (w *writer) flush() {
	leaving := 0
	for _, c := range w.written {
		due := c.due
		c.buffered, c.due = 0, 0
		if c.state == finishing {
			leaving++
		}
		switch {
		case leaving > c.loop.sizes.Releases && c.mayPostpone():
			c.postpone(w.gather(c.first))
		case c.state == closed && due > 0:
			c.sendLast(w.gather(c.first)[:due])
		case c.state == closed:
		case c.tls != nil:
			c.seal(w.gather(c.first))
		default:
			c.transmit(w.gather(c.first))
		}
		c.review()
	}
	clear(w.written)
	w.buffer, w.segments, w.written = w.buffer[:0], w.segments[:0], w.written[:0]
	if cap(w.buffer) > largestKeptBuffer {
		w.buffer, w.gathered = nil, nil
	}
}

// sendLast sends what the socket will take at once.
func (c *Conn) sendLast(b []byte) {
	l := c.loop
	if c.tls != nil {
		_, _ = c.tls.conn.Write(b) // After a failure there are no records to send.
		b, l.sealed = l.sealed, l.sealed[:0]
	}
	_, _ = c.socket.Send(b)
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
