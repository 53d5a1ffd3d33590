package pipeline

import (
	"rookery/jute"
	"rookery/watch"
)

// The requests that manage watches. All run on the reactor, under the tree's lock.

func (c *client) addWatch(d *jute.Decoder) jute.Code {
	kinds := [...]watch.Kind{watch.Persistent, watch.Recursive}
	path, mode := d.Buffer(), int(d.Int32())
	if d.Err() != nil || path == nil || mode < 0 || mode >= len(kinds) {
		return jute.MarshallingError
	}
	c.watch(path, kinds[mode])
	return jute.OK
}

// watcherTypes gives the kinds that each type of checkWatches and removeWatches means.
var watcherTypes = map[int32]watch.Kind{
	1: watch.Child,
	2: watch.Data,
	3: watch.Child | watch.Data | watch.Persistent | watch.Recursive,
	4: watch.Persistent,
	5: watch.Recursive,
}

func (c *client) checkOrRemoveWatches(op jute.Op, d *jute.Decoder) jute.Code {
	path, kinds := d.Buffer(), watcherTypes[d.Int32()]
	table := &c.shard.watches
	switch {
	case kinds == 0:
		return jute.MarshallingError
	case path == nil || !table.Has(&c.watcher, path, kinds):
		return jute.NoWatcher
	case op == jute.OpRemoveWatches:
		table.Remove(&c.watcher, path, kinds)
	}
	return jute.OK
}

// watchList is one of the lists in setWatches, in their order on the wire.
type watchList int

const (
	dataList watchList = iota
	existList
	childList
	persistentList
	recursiveList
)

var listKinds = [...]watch.Kind{watch.Data, watch.Data, watch.Child, watch.Persistent, watch.Recursive}

// setWatches restores a reconnected client's watches, and appends an event in place of each that it missed.
func (c *client) setWatches(out []byte, op jute.Op, d *jute.Decoder) ([]byte, jute.Code) {
	last := childList
	if op == jute.OpSetWatches2 {
		last = recursiveList
	}
	seen := jute.Zxid(d.Int64())
	eachPath := func(d jute.Decoder, visit func(watchList, []byte)) bool {
		for list := dataList; list <= last; list++ {
			for n := d.Count(); n > 0; n-- {
				path := d.Buffer()
				if path == nil {
					return false
				}
				visit(list, path)
			}
		}
		return d.Err() == nil
	}
	if !eachPath(*d, func(watchList, []byte) {}) {
		return out, jute.MarshallingError
	}
	eachPath(*d, func(list watchList, path []byte) {
		if event := c.shard.p.missedEvent(list, path, seen); event != 0 {
			out = appendNotification(out, -1, event, path)
			c.shard.sent++
		} else {
			c.watch(path, listKinds[list])
		}
	})
	return out, jute.OK
}

// missedEvent returns what a one-shot watch would have reported since seen, or zero.
func (p *Pipeline) missedEvent(list watchList, path []byte, seen jute.Zxid) jute.EventType {
	id := p.tree.Find(path)
	switch {
	case list > childList, list == existList && id == 0:
		return 0
	case list == existList:
		return jute.NodeCreated
	case id == 0:
		return jute.NodeDeleted
	}
	var stat jute.Stat
	switch p.tree.Stat(id, &stat); {
	case list == dataList && stat.Mzxid > seen:
		return jute.NodeDataChanged
	case list == childList && stat.Pzxid > seen:
		return jute.NodeChildrenChanged
	}
	return 0
}
