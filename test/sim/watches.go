package sim

import (
	"maps"
	"math/bits"
	"path"
	"slices"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// watchKinds is a set of kinds of watch.
type watchKinds uint8

const (
	dataWatch watchKinds = 1 << iota
	// absenceWatch is set by exists on a path with no znode.
	absenceWatch
	childWatch
	persistentWatch
	recursiveWatch

	oneShotWatches = dataWatch | absenceWatch | childWatch
)

var firedBy = [...]watchKinds{
	jute.NodeCreated:         dataWatch | absenceWatch | persistentWatch | recursiveWatch,
	jute.NodeDataChanged:     dataWatch | persistentWatch | recursiveWatch,
	jute.NodeDeleted:         dataWatch | childWatch | persistentWatch | recursiveWatch,
	jute.NodeChildrenChanged: childWatch | persistentWatch,
}

// watchSet is one client's watches, by path.
type watchSet map[string]watchKinds

// fire returns the kinds of watch that c fires, and removes those that fire once.
func (s watchSet) fire(c change) (fired watchKinds) {
	if len(s) == 0 {
		return 0
	}
	fired = s[c.path] & firedBy[c.kind]
	if fired != 0 {
		s[c.path] &^= fired & oneShotWatches
		if s[c.path] == 0 {
			delete(s, c.path)
		}
	}
	for above := path.Dir(c.path); above != "/"; above = path.Dir(above) {
		fired |= s[above] & firedBy[c.kind] & recursiveWatch
	}
	return fired
}

// update sets or removes the watch of a request that was answered with code.
func (s watchSet) update(o *operation, code jute.Code) {
	switch {
	case o.kind == jute.OpExists && o.watch && code == jute.NoNode:
		s[o.path] |= absenceWatch
	case code != jute.OK:
	case o.kind == jute.OpRemoveWatches:
		delete(s, o.path)
	case o.kind == jute.OpAddWatch && o.recursive:
		s[o.path] |= recursiveWatch
	case o.kind == jute.OpAddWatch:
		s[o.path] |= persistentWatch
	case o.watch && (o.kind == jute.OpGetChildren || o.kind == jute.OpGetChildren2):
		s[o.path] |= childWatch
	case o.watch:
		s[o.path] |= dataWatch
	}
}

// count is as monitoring counts: a persistent watch is two, as in Java.
func (s watchSet) count() (n int64) {
	for _, kinds := range s {
		n += int64(bits.OnesCount8(uint8(kinds)) + bits.OnesCount8(uint8(kinds&persistentWatch)))
	}
	return n
}

// listed returns the set as setWatches sends it.
func (s watchSet) listed() (w zktest.Watches) {
	for _, at := range slices.Sorted(maps.Keys(s)) {
		for i, list := range listsOf(&w) {
			if s[at]&(1<<i) != 0 {
				*list = append(*list, at)
			}
		}
	}
	return w
}

// listsOf returns the lists in the order of the kinds, which is also their order on the wire.
func listsOf(w *zktest.Watches) [5]*[]string {
	return [...]*[]string{&w.Data, &w.Exist, &w.Child, &w.Persistent, &w.Recursive}
}

// restore does what setWatches does at a position: it sets each watch, or returns the event that it has missed.
func (s watchSet) restore(o *operation, m *model, position int) (missed []change) {
	for i, list := range listsOf(&o.restored) {
		for _, at := range *list {
			event := change{path: at, zxid: -1}
			switch kind, node := watchKinds(1<<i), m.find(at, position); {
			case kind == absenceWatch && node != nil:
				event.kind = jute.NodeCreated
			case (kind == dataWatch || kind == childWatch) && node == nil:
				event.kind = jute.NodeDeleted
			case kind == dataWatch && node.stat.Mzxid > o.seen:
				event.kind = jute.NodeDataChanged
			case kind == childWatch && node.stat.Pzxid > o.seen:
				event.kind = jute.NodeChildrenChanged
			default:
				s[at] |= kind
				continue
			}
			missed = append(missed, event)
		}
	}
	return missed
}
