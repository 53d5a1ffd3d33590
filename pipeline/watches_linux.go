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
	if !c.watch(path, kinds[mode], openToNew) {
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
