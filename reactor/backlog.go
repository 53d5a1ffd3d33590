package reactor

import (
	"slices"

	"github.com/valyala/bytebufferpool"

	"rookery/internal/scheduler"
)

var chunks bytebufferpool.Pool

// backlog is the output that the socket has refused, in chunks so that growing and draining it copy nothing.
type backlog struct {
	chunks      []*bytebufferpool.ByteBuffer
	sentOfFirst int
	size        int
	// taken is what the socket has taken since lastProgress.
	taken        int
	lastProgress scheduler.Instant
}

// transmit sends b, or keeps what cannot go yet.
func (c *Conn) transmit(b []byte) {
	if c.backlog == nil {
		n, err := c.socket.Send(b)
		if err != nil {
			c.Close(err)
			return
		}
		b = b[n:]
	}
	if len(b) > 0 {
		c.keep(b)
	}
}

func (c *Conn) keep(b []byte) {
	if c.backlog == nil {
		c.backlog = &backlog{lastProgress: c.loop.group.Now()}
		c.loop.backlogged[c] = struct{}{}
		c.loop.setAlarm()
	}
	q, group, chunkSize := c.backlog, c.loop.group, c.loop.sizes.Chunk
	q.size += len(b)
	total := group.unsent.Add(int64(len(b)))
	for len(b) > 0 {
		if len(q.chunks) == 0 || q.chunks[len(q.chunks)-1].Len() == chunkSize {
			chunk := chunks.Get()
			if len(q.chunks) > 0 { // It is likely to fill too, and growing it in steps would make garbage.
				chunk.B = slices.Grow(chunk.B, chunkSize)
			}
			q.chunks = append(q.chunks, chunk)
		}
		last := q.chunks[len(q.chunks)-1]
		n := min(len(b), chunkSize-last.Len())
		last.B, b = append(last.B, b[:n]...), b[n:]
	}
	if total > int64(group.options.MaxUnsentInAll) && (c.behind() > c.loop.sizes.FarBehind || group.Now() >= c.loop.nextShed) {
		c.loop.shed()
	}
}

// sendBacklog writes until the socket refuses, since a driver may report Writable only once.
func (c *Conn) sendBacklog() {
	for q := c.backlog; q != nil; q = c.backlog {
		first := q.chunks[0]
		n, err := c.socket.Send(first.B[q.sentOfFirst:])
		if err != nil {
			c.Close(err)
		}
		if n == 0 {
			break
		}
		q.size -= n
		q.taken += n
		if q.taken >= c.loop.sizes.LeastProgress {
			q.taken, q.lastProgress = 0, c.loop.group.Now()
		}
		c.loop.group.freeRoom(n)
		q.sentOfFirst += n
		if q.sentOfFirst == first.Len() {
			chunks.Put(first)
			q.chunks[0], q.chunks, q.sentOfFirst = nil, q.chunks[1:], 0
		}
		if q.size == 0 {
			c.dropBacklog()
		}
	}
	c.review()
}

func (c *Conn) dropBacklog() {
	if q := c.backlog; q != nil {
		for _, chunk := range q.chunks {
			chunks.Put(chunk)
		}
		c.loop.group.freeRoom(q.size)
		delete(c.loop.backlogged, c)
		c.backlog = nil
	}
}
