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
	2: watch.Data | watch.Absent,
	3: watch.Child | watch.Data | watch.Absent | watch.Persistent | watch.Recursive,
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

func isSetWatches(op jute.Op) bool { return op == jute.OpSetWatches || op == jute.OpSetWatches2 }

// listKinds are the lists in setWatches2, in their order on the wire. setWatches has the first three.
var listKinds = [...]watch.Kind{watch.Data, watch.Absent, watch.Child, watch.Persistent, watch.Recursive}

// setWatches restores a reconnected client's watches, and appends an event in place of each that it missed.
func (c *client) setWatches(out []byte, op jute.Op, d *jute.Decoder) ([]byte, jute.Code) {
	lists := listKinds[:3]
	if op == jute.OpSetWatches2 {
		lists = listKinds[:]
	}
	seen := jute.Zxid(d.Int64())
	eachPath := func(d jute.Decoder, visit func(watch.Kind, []byte)) bool {
		for _, kind := range lists {
			for n := d.Count(); n > 0; n-- {
				path := d.Buffer()
				if path == nil {
					return false
				}
				visit(kind, path)
			}
		}
		return d.Err() == nil
	}
	if !eachPath(*d, func(watch.Kind, []byte) {}) {
		return out, jute.MarshallingError
	}
	eachPath(*d, func(kind watch.Kind, path []byte) {
		if event := c.shard.p.missedEvent(kind, path, seen); event != 0 {
			out = appendNotification(out, -1, event, path)
			c.countSent(1, 0)
		} else {
			c.watch(path, kind)
		}
	})
	return out, jute.OK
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
	switch p.tree.Stat(id, &stat); {
	case kind == watch.Data && stat.Mzxid > seen:
		return jute.NodeDataChanged
	case kind == watch.Child && stat.Pzxid > seen:
		return jute.NodeChildrenChanged
	}
	return 0
}
