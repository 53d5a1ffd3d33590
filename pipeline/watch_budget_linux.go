package pipeline

import (
	"sync/atomic"

	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/watch"
)

// Any connection may add watches until those of all reactors take an open share of their limit. What
// lies beyond is for connections with few, so a client that sets watches without end is refused first.
const (
	// The open shares, in eighths. A client that was let in must find room again when it reconnects.
	openToNew, openToRestored = 6, 7
	// Past the open share, a connection's watches may take this fraction of what is still free.
	modestFraction = 16
	// watchRefused is a code that every client library knows.
	watchRefused = jute.SystemError
)

// watchMemory is a shard's account of its watches.
type watchMemory struct {
	// published is the table's memory and promised, as of the last turn. Other reactors read it.
	published atomic.Int64
	// promised is for the watches of reads that are with the later stages.
	promised int
	// elsewhere is what the other reactors have published, if known. It is looked up once in a turn.
	elsewhere int64
	known     bool
}

func (s *shard) ownWatchBytes() int64 { return int64(s.watches.Bytes() + s.watchMemory.promised) }

func (s *shard) allWatchBytes() int64 {
	m := &s.watchMemory
	if !m.known {
		m.elsewhere, m.known = s.p.watchBytes()-m.published.Load(), true
	}
	return m.elsewhere + s.ownWatchBytes()
}

func (p *Pipeline) watchBytes() (sum int64) {
	for _, s := range p.shards {
		sum += s.watchMemory.published.Load()
	}
	return sum
}

// hasRoomToWatch reports whether c may have one more watch on path.
func (c *client) hasRoomToWatch(path []byte, openEighths int64) bool {
	p, cost := c.shard.p, watch.Cost(path)
	own := c.watcher.Bytes() + c.promisedWatches + cost
	limit, all := p.budget.watchLimit(), c.shard.allWatchBytes()+int64(cost)
	return own <= p.config.Limits.MaxWatchBytes && (all <= limit/8*openEighths || int64(own) <= (limit-all)/modestFraction)
}

// watch sets a watch, or reports that there is no room for it. One that is set already needs none.
func (c *client) watch(path []byte, kind watch.Kind, openEighths int64) bool {
	s := c.shard
	if !c.hasRoomToWatch(path, openEighths) && !s.watches.Has(&c.watcher, path, kind) {
		c.noteRefusedWatch()
		return false
	}
	c.arm(path, kind)
	return true
}

// arm sets a watch for which there is room.
func (c *client) arm(path []byte, kind watch.Kind) {
	if c.conn.IsOpen() {
		c.shard.watches.Add(&c.watcher, path, kind)
	}
}

// promiseWatches changes the room that is kept for c's reads in flight. Their
// replies are built elsewhere, before their watches are set, and so cannot be refused then.
func (c *client) promiseWatches(bytes int) {
	c.promisedWatches += bytes
	c.shard.watchMemory.promised += bytes
}

func (c *client) noteRefusedWatch() {
	s := c.shard
	s.counts.refusedWatches++
	if monotonicNow() < s.counts.nextWatchWarning {
		return
	}
	s.counts.nextWatchWarning = monotonicNow() + warningInterval
	s.p.logger.Warn("refused a watch for lack of memory; have the client set fewer, or raise rookery.maxMemoryBytes or rookery.maxWatchBytes",
		"from", c.conn.RemoteAddr().String(), "session", c.session, "its_bytes", c.watcher.Bytes(), "limit_for_one", s.p.config.Limits.MaxWatchBytes,
		"all_bytes", s.allWatchBytes(), "limit_in_all", s.p.budget.watchLimit())
}

func (p *Pipeline) watchFigures() []figures.Figure {
	return []figures.Figure{
		{Name: "rookery_watch_memory_bytes", Value: float64(p.watchBytes()), Help: "The memory that watches take."},
		{Name: "rookery_watch_memory_limit_bytes", Value: float64(p.budget.watchLimit()), Help: "The most that watches may take. From three quarters of it, clients with many are refused more."},
	}
}
