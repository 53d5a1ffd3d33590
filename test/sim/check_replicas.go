package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// replicaState is one server's tree at the end of a run, as a snapshot holds it.
type replicaState struct {
	server   *server
	zxid     jute.Zxid
	sections []byte
}

// checkReplica holds a tree against the model. Since all the servers have the same zxid, they are then equal.
func (c *checker) checkReplica(r *replicaState) error {
	position, committed := c.history.positionOf(r.zxid)
	if !committed {
		return fmt.Errorf("%w: %v is at %v, which is not in the history", errDiverged, r.server, r.zxid)
	}
	d := jute.NewDecoder(r.sections)
	if got, want := readSessions(&d), c.sessionsAt(position); !slices.Equal(got, want) {
		return fmt.Errorf("%w: %v has the sessions %v, and should have %v", errDiverged, r.server, got, want)
	}
	for range d.Count() {
		d.Int64()
		d.RawACLs()
	}
	var paths []string
	for path := string(d.Buffer()); path != "/" && d.Err() == nil; path = string(d.Buffer()) {
		got := readZnode(&d)
		if path == "" || strings.HasPrefix(path, "/zookeeper") {
			continue
		}
		paths = append(paths, path)
		if want := c.model.find(path, position); want != nil && !got.isStoredFormOf(want) {
			return fmt.Errorf("%w: %v has %s as %+v, and should have %+v", errDiverged, r.server, path, got, want)
		}
	}
	slices.Sort(paths)
	if want := c.model.paths(position, func(*znode) bool { return true }); !slices.Equal(paths, want) {
		return fmt.Errorf("%w: %v has the znodes %v, and should have %v", errDiverged, r.server, paths, want)
	}
	return nil
}

func (c *checker) sessionsAt(position int) (ids []jute.SessionID) {
	for id, life := range c.lifetimes {
		if life.began <= position && (life.ended == 0 || life.ended > position) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func readSessions(d *jute.Decoder) (ids []jute.SessionID) {
	for range d.Count() {
		ids = append(ids, jute.SessionID(d.Int64()))
		d.Int32()
	}
	slices.Sort(ids)
	return ids
}

func readZnode(d *jute.Decoder) *znode {
	node := &znode{data: d.Buffer()}
	d.Int64() // The number of its ACL.
	s := &node.stat
	s.Czxid, s.Mzxid, s.Ctime, s.Mtime = jute.Zxid(d.Int64()), jute.Zxid(d.Int64()), d.Int64(), d.Int64()
	s.Version, node.creations, s.Aversion = d.Int32(), d.Int32(), d.Int32()
	s.EphemeralOwner, s.Pzxid = jute.SessionID(d.Int64()), jute.Zxid(d.Int64())
	if tree.Owner(s.EphemeralOwner) == tree.ContainerOwner {
		node.isContainer, s.EphemeralOwner = true, 0
	}
	return node
}

// isStoredFormOf leaves out the fields of a Stat that follow from others.
func (n *znode) isStoredFormOf(whole *znode) bool {
	stat := whole.stat
	stat.Cversion, stat.DataLength, stat.NumChildren = 0, 0, 0
	return n.stat == stat && n.creations == whole.creations && n.isContainer == whole.isContainer && bytes.Equal(n.data, whole.data)
}

// checkNothingIsLeft checks that idle servers hold nothing for requests and connections that are gone. A leak of
// credit would stop a real server only after a long time. A ping or an expiry may be under way, so it looks a few times.
func (w *world) checkNothingIsLeft() {
	for end := w.now + tick; w.violation == nil; w.runFor(tick / 10) {
		left := w.leftovers()
		if left == nil {
			return
		}
		if w.now > end {
			w.failf("%w: %w", errLeak, left)
		}
	}
}

func (w *world) leftovers() error {
	for _, s := range w.servers {
		status := s.status()
		var connections, watches int64
		for _, c := range w.clients {
			if c.isServed() && c.connection.server == s {
				connections++
				watches += c.session.watches.count()
			}
		}
		isHeld := func(c figures.Count) bool { return c.Value != 0 }
		switch {
		case status.Outstanding != 0, slices.ContainsFunc(status.QueueBytes, isHeld):
			return fmt.Errorf("%v has %d requests outstanding, and the bytes %v", s, status.Outstanding, status.QueueBytes)
		case status.Connections != connections, status.Watches != watches:
			return fmt.Errorf("%v has %d connections and %d watches, and its clients have %d and %d",
				s, status.Connections, status.Watches, connections, watches)
		}
	}
	return nil
}
