package sim

import (
	"testing"

	"rookery/quorum/wire"
)

// openSync must be answered directly after the commit of one txn, with all that any client had seen before it was sent.
type openSync struct {
	after, owed *entry
}

// sync sends a client's sync, if the server is in service.
func (s *server) sync() {
	w := s.world
	if s.quorum == nil {
		if after := s.askLeader(); after != nil {
			s.syncs = append(s.syncs, openSync{after: after, owed: w.committed})
		}
		return
	}
	own := openSync{after: s.proposed, owed: w.committed}
	confirmed := func() {
		if s.node == nil {
			return
		}
		if s.disk.committed.depth > own.after.depth {
			w.failf("%w: server %d confirms a sync after %v when it has committed %v", errProtocol, s.id, own.after.zxid, s.disk.committed.zxid)
		}
		own.check(s)
		w.seen["own sync"]++
	}
	if w.bug == syncNotConfirmed {
		confirmed()
	} else {
		s.quorum.Confirm(own.after.zxid, confirmed)
	}
}

func (o openSync) check(s *server) {
	if !o.after.extends(o.owed) {
		s.world.failf("%w: server %d answers a sync at %v, which lacks %v", errStale, s.id, o.after.zxid, o.owed.zxid)
	}
}

func (v service) Synced() {
	s := v.s
	if len(s.syncs) == 0 || s.syncs[0].after != s.disk.committed {
		s.world.failf("%w: server %d got a SYNC out of place, after %v", errProtocol, s.id, s.disk.committed.zxid)
		return
	}
	s.syncs[0].check(s)
	s.syncs = s.syncs[1:]
	s.world.seen["SYNC"]++
}

func TestSyncWaitsForAQuorum(t *testing.T) {
	eachScene(t, ensemble(5, 0), func(s *scene) {
		leader, loyal := s.leader(), s.c
		for _, other := range s.servers {
			if other != leader && other != loyal {
				other.pause(2 * tick)
			}
		}
		leader.sync()
		loyal.sync()
		s.run(tick)
		s.require(s.seen["own sync"]+s.seen["SYNC"] == 0, "two of five voters answered a sync")
		s.await("both answers", func() bool { return s.seen["own sync"] == 1 && s.seen["SYNC"] == 1 })
	})
}

func TestSyncsShareRounds(t *testing.T) {
	eachScene(t, three, func(s *scene) {
		const syncs = 100
		rounds := map[int64]bool{}
		s.onSend = func(e *end, m *wire.Message) bool {
			if e.server == s.a && m.Type == wire.Ping && m.Zxid > 0 {
				rounds[int64(m.Zxid)] = true
			}
			return true
		}
		for range syncs {
			s.a.sync()
			s.b.sync()
		}
		s.await("the answers", func() bool { return s.seen["own sync"] == syncs && s.seen["SYNC"] == syncs })
		s.require(len(rounds) == 2, "it took %d rounds; want one for the first sync and one for the rest", len(rounds))
	})
}
