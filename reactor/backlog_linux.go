package reactor

import (
	"time"

	"github.com/valyala/bytebufferpool"
)

const chunkSize = 64 << 10

var chunks bytebufferpool.Pool

// backlog is the output that the kernel has refused, in chunks so that growing and draining it copy nothing.
type backlog struct {
	chunks      []*bytebufferpool.ByteBuffer
	sentOfFirst int
	size        int
	// taken is what the kernel has taken since lastProgress.
	taken        int
	lastProgress time.Time
}

// transmit sends b, or keeps what cannot go yet.
func (c *Conn) transmit(b []byte) {
	if c.backlog == nil {
		n, err := send(c.fd, b)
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
		c.backlog = &backlog{lastProgress: time.Now()}
		c.loop.backlogged[c] = struct{}{}
		c.loop.watchDeadlines()
	}
	q, group := c.backlog, c.loop.group
	q.size += len(b)
	total := group.unsent.Add(int64(len(b)))
	for len(b) > 0 {
		if len(q.chunks) == 0 || q.chunks[len(q.chunks)-1].Len() == chunkSize {
			q.chunks = append(q.chunks, chunks.Get())
		}
		last := q.chunks[len(q.chunks)-1]
		n := min(len(b), chunkSize-last.Len())
		last.B, b = append(last.B, b[:n]...), b[n:]
	}
	if total > int64(group.options.MaxUnsentInAll) && (c.behind() > behindBytes || time.Since(c.loop.lastShed) > shedInterval) {
		c.loop.shed()
	}
}

// sendBacklog writes until the kernel refuses, as an edge-triggered registration needs.
func (c *Conn) sendBacklog() {
	for q := c.backlog; q != nil; q = c.backlog {
		first := q.chunks[0]
		n, err := send(c.fd, first.B[q.sentOfFirst:])
		if err != nil {
			c.Close(err)
		}
		if n == 0 {
			break
		}
		q.size -= n
		q.taken += n
		if q.taken >= leastProgress {
			q.taken, q.lastProgress = 0, time.Now()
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
