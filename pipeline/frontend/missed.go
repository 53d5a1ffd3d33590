package frontend

import (
	"cmp"
	"slices"

	"rookery/internal/model/tree"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/watch"
)

// inferChanges works out from the tree alone what the held connections' watches have missed since seen, and adds that to inferred.
// Where the tree cannot tell, it closes the connection: a client knows that a disconnect may cost it events.
func (f *Frontend) inferChanges(inferred *message.Result, seen jute.Zxid) {
	for c := range f.openConnections() {
		for path, kind := range c.watcher.All() {
			missed, certain := changeSince(f.reader.Tree, []byte(path), kind, seen)
			if !certain {
				c.socket.Finish(errEventsUnknown)
				break
			}
			if missed.Event != 0 {
				missed.Path = inferred.Keep([]byte(path))
				inferred.Changes = append(inferred.Changes, missed)
			}
		}
	}
	slices.SortStableFunc(inferred.Changes, func(a, b message.Change) int { return cmp.Compare(a.Zxid, b.Zxid) })
}

// changeSince returns a change after seen that fires this watch, or one with no event if there was none.
func changeSince(t *tree.Tree, path []byte, kind watch.Kind, seen jute.Zxid) (_ message.Change, certain bool) {
	if kind == watch.Recursive {
		return message.Change{}, t.Zxid() == seen
	}
	var stat jute.Stat
	id := t.Find(path)
	if id == 0 {
		// A node that came or went has left its mark on the nearest ancestor.
		for id == 0 && tree.HasParent(path) && len(path) > 1 {
			path = tree.Parent(path)
			id = t.Find(path)
		}
		if id != 0 {
			t.Stat(id, &stat)
		}
		if kind == watch.Data || kind == watch.Child {
			return message.Change{Event: jute.NodeDeleted, Zxid: stat.Pzxid, ACL: tree.OpenACL}, true
		}
		return message.Change{}, stat.Pzxid <= seen
	}
	t.Stat(id, &stat)
	missed := message.Change{ACL: t.ACL(id)}
	switch {
	case kind == watch.Persistent:
		return message.Change{}, max(stat.Mzxid, stat.Pzxid) <= seen
	case kind == watch.Absent:
		missed.Event, missed.Zxid = jute.NodeCreated, stat.Czxid
	case stat.Czxid > seen:
		missed.Event, missed.Zxid = jute.NodeDeleted, stat.Czxid-1
	case kind == watch.Data && stat.Mzxid > seen:
		missed.Event, missed.Zxid = jute.NodeDataChanged, stat.Mzxid
	case kind == watch.Child && stat.Pzxid > seen:
		missed.Event, missed.Zxid = jute.NodeChildrenChanged, stat.Pzxid
	}
	return missed, true
}

// missedEvent returns what a one-shot watch in a setWatches would have reported since seen, by Java's rules, or zero.
func missedEvent(t *tree.Tree, path []byte, kind watch.Kind, seen jute.Zxid) jute.EventType {
	id := t.Find(path)
	switch {
	case kind == watch.Persistent, kind == watch.Recursive, kind == watch.Absent && id == 0:
		return 0
	case kind == watch.Absent:
		return jute.NodeCreated
	case id == 0:
		return jute.NodeDeleted
	}
	var stat jute.Stat
	t.Stat(id, &stat)
	switch {
	case kind == watch.Data && stat.Mzxid > seen:
		return jute.NodeDataChanged
	case kind == watch.Child && stat.Pzxid > seen:
		return jute.NodeChildrenChanged
	}
	return 0
}
