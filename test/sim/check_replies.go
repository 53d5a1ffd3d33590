package sim

import (
	"bytes"
	"fmt"
	"slices"

	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// checkSession checks each reply and event that a session got, and the order of its writes.
func (c *checker) checkSession(s *session) error {
	seen := 0
	for i, conn := range s.connections {
		var err error
		seen, err = c.checkReplies(conn, seen)
		if err != nil {
			return fmt.Errorf("connection %d, to %v: %w", i, conn.server, err)
		}
	}
	if err := c.checkWriteOrder(s); err != nil {
		return err
	}
	return c.checkToldExpired(s)
}

// checkReplies takes the position that the session has seen before conn, and returns what it has seen after.
func (c *checker) checkReplies(conn *connection, seen int) (int, error) {
	// A handshake is as good as a sync, unless it asks the leader nothing.
	if conn.isEstablished() && !conn.isReadOnly && (conn.isResumed || !c.world.scenario.localSessions) {
		floor, _ := c.history.positionOf(conn.handshake.floor)
		seen = max(seen, floor)
	}
	watcher := newWatcher(c, conn)
	for _, r := range conn.requests[:conn.answered] {
		if r.kind == jute.OpAuth && r.reply.Code == jute.OK {
			continue
		}
		position, committed := c.history.positionOf(r.reply.Zxid)
		if !committed && conn.isReadOnly {
			return seen, nil
		}
		var err error
		switch {
		case !committed:
			err = fmt.Errorf("%w: %v is not in the history", errLost, r.reply.Zxid)
		case position < seen:
			err = fmt.Errorf("%w: the session should see %v or later", errStale, c.history[seen-1].Zxid)
		case r.kind == jute.OpSync && r.reply.Code == jute.OK && r.reply.Zxid < r.floor:
			err = fmt.Errorf("%w: a client had seen %v before the sync was sent", errStale, r.floor)
		default:
			err = c.checkReply(r, position, watcher)
		}
		if err != nil {
			return 0, fmt.Errorf("%v was answered at %v with %v: %w", r.operation, r.repliedAt, r.reply, err)
		}
		seen = position
	}
	c.world.reached["replies checked"] += conn.answered
	return seen, watcher.checkLastEvents()
}

func (c *checker) checkReply(r *request, position int, watcher *watcher) error {
	if err := watcher.checkEvents(r, position); err != nil {
		return err
	}
	want := r.expected
	switch code, isLocal := c.localAnswer(r, position); {
	case isLocal:
		want = zktest.Reply{Op: r.kind}
		want.Code = code
	case r.isWrite() && r.position == 0:
		return fmt.Errorf("%w: the history has no txn for it", errLost)
	case r.isWrite() && r.position != position:
		return fmt.Errorf("%w: its txn is %v", errWrongReply, c.history[r.position-1].Zxid)
	case r.kind == jute.OpRemoveWatches && watcher.watches[r.path] == 0:
		want = zktest.Reply{Op: r.kind}
		want.Code = jute.NoWatcher
	case !r.isWrite():
		want = c.model.read(&r.operation, r.connection.session.id, position)
	}
	watcher.watches.update(&r.operation, want.Code)
	if !sameReply(r.reply, &want) {
		return fmt.Errorf("%w: the model says %v", errWrongReply, want)
	}
	return nil
}

// localAnswer returns what a server says by itself to a local session's write, if it does.
func (c *checker) localAnswer(r *request, position int) (_ jute.Code, isLocal bool) {
	switch life := c.lifetimes[r.connection.session.id]; {
	case !c.world.scenario.localSessions, r.position != 0, life != nil && life.began <= position:
		return 0, false
	case r.kind == jute.OpCloseSession:
		return jute.OK, true
	case r.connection.isReadOnly:
		return jute.NotReadOnly, r.isWrite() || r.kind == jute.OpSync
	}
	return jute.EphemeralOnLocalSession, c.isRefusedLocally(r)
}

// isRefusedLocally reports whether r asks for an ephemeral where no session can own one.
func (c *checker) isRefusedLocally(r *request) bool {
	return c.world.scenario.localSessions && !c.world.scenario.upgradeSessions && txn.IsCreate(r.kind) && r.isEphemeral()
}

func sameReply(a, b *zktest.Reply) bool {
	return a.Op == b.Op && a.Code == b.Code && a.Path == b.Path && a.Stat == b.Stat && a.Count == b.Count &&
		bytes.Equal(a.Data, b.Data) && slices.Equal(a.Children, b.Children) &&
		slices.EqualFunc(a.Entries, b.Entries, func(a, b zktest.Reply) bool { return sameReply(&a, &b) })
}

// checkWriteOrder also covers the writes that got no reply. They took effect in the order sent, none after a gap
// on its connection, and none from an old connection after the session had written or looked through a newer one.
func (c *checker) checkWriteOrder(s *session) error {
	// next is the earliest position of anything that the session did later.
	next := len(c.history) + 1
	for _, conn := range slices.Backward(s.connections) {
		var laterWrite *request
		for _, r := range slices.Backward(conn.requests) {
			switch tookEffect := r.position != 0 && !r.wasRefused; {
			case tookEffect && r.reply == nil && conn.wasDrained:
				return fmt.Errorf("%w: xid %d took effect, and %v closed its connection in a drain without answering it", errService, r.xid, conn.server)
			case tookEffect && r.position >= next:
				return fmt.Errorf("%w: xid %d, %v, took effect as %v, after a later request of its session",
					errOrder, r.xid, r.operation, c.history[r.position-1].Zxid)
			case tookEffect:
				next = r.position
				if r.kind != jute.OpCloseSession { // A session may be closed from anywhere.
					laterWrite = r
				}
			case r.isWrite() && laterWrite != nil && (r.wasRefused || r.reply == nil && !c.isRefusedLocally(r)):
				return fmt.Errorf("%w: xid %d took effect, and xid %d before it on the connection did not", errOrder, laterWrite.xid, r.xid)
			case r.reply != nil && r.kind != jute.OpAuth && !conn.isReadOnly:
				position, _ := c.history.positionOf(r.reply.Zxid)
				next = min(next, position+1)
			}
		}
	}
	return nil
}
