package frontend

import (
	"rookery/jute"
	"rookery/pipeline/shared"
	"rookery/watch"
)

// Any connection may add watches until those of all frontends take an open share of their limit. What
// lies beyond is for connections with few, so a client that sets watches without end is refused first.
const (
	// The open shares, in eighths. A client that was let in must find room again when it reconnects.
	openToNew, openToRestored = 6, 7
	// Past the open share, a connection's watches may take this fraction of what is still free.
	modestFraction = 16

	// watchRefused is a code that every client library knows.
	watchRefused = jute.SystemError
)

// watchMemory is a frontend's account of its watches.
type watchMemory struct {
	// counted is this frontend's part of shared.Frontend.Watches: all but those that are still on their way.
	counted int
	// promised is for the watches of the reads in flight.
	promised int
	// others is the memory of the other frontends' watches, if knowsOthers. It is looked up once for a batch of requests.
	others      int64
	knowsOthers bool
	warning     shared.Warning
}

// publishWatches brings the shared counts up to date.
func (f *Frontend) publishWatches() {
	if change := f.watches.Len() - f.watchMemory.counted; change != 0 {
		f.own.Watches.Add(int64(change))
		f.watchMemory.counted += change
	}
	if size := f.ownWatchBytes(); size != f.own.WatchBytes.Load() {
		f.own.WatchBytes.Store(size)
	}
}

func (f *Frontend) ownWatchBytes() int64 { return int64(f.watches.Bytes() + f.watchMemory.promised) }

func (f *Frontend) allWatchBytes() int64 {
	m := &f.watchMemory
	if !m.knowsOthers {
		m.others, m.knowsOthers = f.state.WatchBytes()-f.own.WatchBytes.Load(), true
	}
	return m.others + f.ownWatchBytes()
}

// hasRoomToWatch reports whether c may have one more watch on path.
func (c *connection) hasRoomToWatch(path []byte, openEighths int64) bool {
	f, cost := c.f, watch.Cost(path)
	own := c.watcher.Bytes() + c.promisedWatches + cost
	limit, all := f.state.Budget.WatchLimit(), f.allWatchBytes()+int64(cost)
	return own <= f.options.MaxWatchBytes && (all <= limit/8*openEighths || int64(own) <= (limit-all)/modestFraction)
}

// watch sets a watch, or reports that there is no room for it. One that is set already needs none.
func (c *connection) watch(path []byte, kind watch.Kind, openEighths int64) (isSet bool) {
	f := c.f
	if c.hasRoomToWatch(path, openEighths) || f.watches.Has(&c.watcher, path, kind) {
		c.setWatch(path, kind)
		return true
	}
	f.counters.refusedWatches++
	if f.watchMemory.warning.Allow(f.loop.Now()) {
		f.state.Logger.Warn("refused a watch for lack of memory; have the client set fewer, or raise rookery.maxMemoryBytes or rookery.maxWatchBytes",
			"from", c.socket.RemoteAddr().String(), "session", c.Session, "its_bytes", c.watcher.Bytes(), "limit_for_one", f.options.MaxWatchBytes,
			"all_bytes", f.allWatchBytes(), "limit_in_all", f.state.Budget.WatchLimit())
	}
	return false
}

// setWatch sets a watch for which there is room.
func (c *connection) setWatch(path []byte, kind watch.Kind) {
	if c.socket.IsOpen() {
		c.f.watches.Add(&c.watcher, path, kind)
	}
}

// promiseWatches changes the room that is kept for the watches of c's reads in flight. Apply
// builds their replies before the watches are set, so they cannot be refused then.
func (c *connection) promiseWatches(size int) {
	c.promisedWatches += size
	c.f.watchMemory.promised += size
}

func (c *connection) addWatch(d *jute.Decoder) jute.Code {
	kinds := [...]watch.Kind{watch.Persistent, watch.Recursive}
	path, mode := d.Buffer(), int(d.Int32())
	if d.Err() != nil || path == nil || mode < 0 || mode >= len(kinds) {
		return jute.MarshallingError
	}
	if isSet := c.watch(path, kinds[mode], openToNew); !isSet {
		return watchRefused
	}
	return jute.OK
}

// watcherTypes gives the kinds that each type of checkWatches and removeWatches means.
var watcherTypes = map[int32]watch.Kind{
	1: watch.Child,
	2: watch.Data | watch.Absent,
	3: watch.Child | watch.Data | watch.Absent | watch.Persistent | watch.Recursive,
	4: watch.Persistent,
	5: watch.Recursive,
}

func (c *connection) checkOrRemoveWatches(op jute.Op, d *jute.Decoder) jute.Code {
	path, kinds := d.Buffer(), watcherTypes[d.Int32()]
	switch table := &c.f.watches; {
	case kinds == 0:
		return jute.MarshallingError
	case path == nil || !table.Has(&c.watcher, path, kinds):
		return jute.NoWatcher
	case op == jute.OpRemoveWatches:
		table.Remove(&c.watcher, path, kinds)
	}
	return jute.OK
}
