package client

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"

	"rookery/jute"
)

// WatchKind is a kind of watch.
type WatchKind int32

// The kinds of watch. The values are those of the wire.
const (
	// ChildWatch is the one-shot watch that Children sets.
	ChildWatch WatchKind = 1
	// DataWatch is the one-shot watch that Get and Exists set.
	DataWatch WatchKind = 2
	// AnyWatch stands for all the others in CheckWatches and RemoveWatches.
	AnyWatch WatchKind = 3
	// PersistentWatch reports every change to a znode and to its list of children.
	PersistentWatch WatchKind = 4
	// RecursiveWatch reports every creation, set and deletion at or below a path.
	RecursiveWatch WatchKind = 5
)

func (kind WatchKind) isPersistent() bool { return kind == PersistentWatch || kind == RecursiveWatch }

// AddWatch sets a PersistentWatch or a RecursiveWatch. The znode need not exist.
// Changes made between a Disconnected event and the next Connected are not reported.
func (c *Client) AddWatch(ctx context.Context, path string, kind WatchKind, watcher Watcher) error {
	op := pathOp("watch", jute.OpAddWatch, path, jute.AppendInt32(nil, kind-PersistentWatch))
	if !kind.isPersistent() || watcher == nil {
		op.err = fmt.Errorf("%w: it takes PersistentWatch or RecursiveWatch, and a watcher", ErrBadArguments)
	}
	op.watch = &watch{kind: kind, watcher: watcher}
	_, err := c.do(ctx, op)
	return err
}

// CheckWatches returns ErrNoWatcher unless the server has a watch of the kind on path.
// Before ZooKeeper 3.9, a persistent or recursive watch can be named only as AnyWatch.
func (c *Client) CheckWatches(ctx context.Context, path string, kind WatchKind) error {
	_, err := c.do(ctx, pathOp("check watches", jute.OpCheckWatches, path, jute.AppendInt32(nil, kind)))
	return err
}

// RemoveWatches removes the session's watches of a kind on path. Their watchers
// get no events but those already on their way. Kinds are named as in CheckWatches.
func (c *Client) RemoveWatches(ctx context.Context, path string, kind WatchKind) error {
	op := pathOp("remove watches", jute.OpRemoveWatches, path, jute.AppendInt32(nil, kind))
	op.onOK = func() {
		c.watches.remove(c.chroot.toServer(path), func(w *watch) bool { return kind == AnyWatch || w.kind == kind })
	}
	_, err := c.do(ctx, op)
	return err
}

type watch struct {
	kind    WatchKind
	watcher Watcher
	absent  bool // The znode did not exist when the watch was set.
}

// hears reports whether a change to the watch's own znode fires it.
func (w *watch) hears(change EventType) bool {
	switch w.kind {
	case PersistentWatch:
		return true
	case ChildWatch:
		return change == NodeChildrenChanged || change == NodeDeleted
	}
	return change != NodeChildrenChanged
}

// watchTable mirrors the watches that the server has, by the server's paths. It
// holds one entry for each watch that the program has set.
type watchTable struct {
	mu     sync.Mutex
	byPath map[string][]*watch
}

func (t *watchTable) add(p string, w *watch, absent bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byPath == nil {
		t.byPath = map[string][]*watch{}
	}
	w.absent = absent
	t.byPath[p] = append(t.byPath[p], w)
}

func (t *watchTable) remove(p string, matches func(*watch) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(p, matches)
}

func (t *watchTable) removeLocked(p string, matches func(*watch) bool) {
	if rest := slices.DeleteFunc(t.byPath[p], matches); len(rest) > 0 {
		t.byPath[p] = rest
	} else {
		delete(t.byPath, p)
	}
}

// fire returns the watchers of a change, and forgets the one-shot ones.
func (t *watchTable) fire(change EventType, p string) (watchers []Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.byPath[p] {
		if w.hears(change) {
			watchers = append(watchers, w.watcher)
		}
	}
	t.removeLocked(p, func(w *watch) bool { return w.hears(change) && !w.kind.isPersistent() })
	for above := path.Dir(p); above != p; p, above = above, path.Dir(above) {
		for _, w := range t.byPath[above] {
			if w.kind == RecursiveWatch && w.hears(change) {
				watchers = append(watchers, w.watcher)
			}
		}
	}
	return watchers
}

// watchersLocked returns the watchers of the watches that match, on any path.
func (t *watchTable) watchersLocked(matches func(*watch) bool) (watchers []Watcher) {
	for _, watches := range t.byPath {
		for _, w := range watches {
			if matches(w) {
				watchers = append(watchers, w.watcher)
			}
		}
	}
	return watchers
}

func (t *watchTable) persistent() []Watcher {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.watchersLocked(func(w *watch) bool { return w.kind.isPersistent() })
}

func (t *watchTable) takeAll() []Watcher {
	t.mu.Lock()
	defer t.mu.Unlock()
	watchers := t.watchersLocked(func(*watch) bool { return true })
	t.byPath = nil
	return watchers
}

// The lists of a setWatches2 request, in order.
const (
	dataList = iota
	existList
	childList
	persistentList
	recursiveList
	listCount
)

func (w *watch) list() int {
	switch {
	case w.kind == RecursiveWatch:
		return recursiveList
	case w.kind == PersistentWatch:
		return persistentList
	case w.kind == ChildWatch:
		return childList
	case w.absent:
		return existList
	}
	return dataList
}

// restoreRequests returns the bodies of setWatches2 requests that set every watch again,
// and fire the one-shot ones whose znodes have changed after since.
func (t *watchTable) restoreRequests(since Zxid, maxRequest int) (bodies [][]byte) {
	const batchBytes = 128 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	var lists [listCount][]string
	size := 0
	flush := func() {
		body := jute.AppendInt64(nil, since)
		for _, list := range lists {
			body = jute.AppendInt32(body, int32(len(list)))
			for _, p := range list {
				body = jute.AppendString(body, p)
			}
		}
		bodies = append(bodies, body)
		lists, size = [listCount][]string{}, 0
	}
	for p, watches := range t.byPath {
		var listed [listCount]bool
		for _, w := range watches {
			if i := w.list(); !listed[i] {
				if size > 0 && size+len(p) > min(batchBytes, maxRequest/2) {
					flush()
				}
				listed[i], lists[i] = true, append(lists[i], p)
				size += 4 + len(p)
			}
		}
	}
	if size > 0 {
		flush()
	}
	return bodies
}
