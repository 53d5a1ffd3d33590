package sim

import (
	"slices"
	"testing"

	"rookery/quorum/wire"
)

// scene is a world without random faults, for a test to direct. With three voters
// and equal histories, a wins over b, and b over c.
type scene struct {
	*world
	t       *testing.T
	a, b, c *server
}

// eachScene plays a schedule with several timings. The ensemble starts with one txn on every server.
func eachScene(t *testing.T, config string, play func(s *scene)) {
	t.Helper()
	eachSceneIn(t, config, func(*world) {}, play)
}

func eachSceneIn(t *testing.T, config string, arrange func(*world), play func(s *scene)) {
	t.Helper()
	for seed := range uint64(20) {
		w := newWorld(seed, config)
		arrange(w)
		s := &scene{world: w, t: t, a: w.server(3), b: w.server(2), c: w.server(1)}
		for _, server := range slices.Backward(w.servers) {
			server.boot()
		}
		s.await("the first election", w.settled)
		s.commit(w.leader(), 1)
		play(s)
		s.onSend, s.onStore = nil, nil
		s.require(w.recovers(), "the ensemble did not recover")
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func (s *scene) require(ok bool, format string, args ...any) {
	s.t.Helper()
	if s.violation != nil {
		s.t.Fatal(s.violation)
	}
	if !ok {
		s.t.Fatalf(format, args...)
	}
}

func (s *scene) await(what string, done func() bool) {
	s.t.Helper()
	s.require(s.until(done), "%s did not happen", what)
}

func (s *scene) settle() {
	s.t.Helper()
	s.await("settling", s.settled)
}

// commit returns the last of count txns, once every running server has applied it.
func (s *scene) commit(leader *server, count int) *entry {
	s.t.Helper()
	s.require(s.leader() == leader, "server %d does not lead", leader.id)
	leader.write(count)
	s.settle()
	return leader.proposed
}

// orphan returns a txn that only the leader has logged.
func (s *scene) orphan(leader *server) *entry {
	s.t.Helper()
	s.onSend = func(_ *end, m *wire.Message) bool { return m.Type != wire.Proposal }
	leader.write(1)
	e := leader.proposed
	s.await("logging", func() bool { return leader.disk.durable == e })
	s.onSend = nil
	return e
}

// when calls do at the moment that from next sends a matching message, which is delivered if do says so.
func (s *scene) when(from *server, match func(*wire.Message) bool, do func(*end) (deliver bool)) {
	s.t.Helper()
	happened := false
	s.onSend = func(e *end, m *wire.Message) bool {
		if happened || e.server != from || !match(m) {
			return true
		}
		happened = true
		return do(e)
	}
	s.await("the awaited message", func() bool { return happened })
}

func ofType(kind wire.Type) func(*wire.Message) bool {
	return func(m *wire.Message) bool { return m.Type == kind }
}

func isNewLeaderAck(m *wire.Message) bool { return m.Type == wire.Ack && m.Zxid.Counter() == 0 }

// syncOf boots a learner, and returns how the leader opens its sync.
func (s *scene) syncOf(learner *server) (opening wire.Type) {
	s.t.Helper()
	s.onSend = func(e *end, m *wire.Message) bool {
		if e.far.server == learner && (m.Type == wire.Diff || m.Type == wire.Trunc || m.Type == wire.Snap) {
			opening = m.Type
		}
		return true
	}
	learner.boot()
	s.settle()
	return opening
}

func (s *scene) requireEverywhere(e *entry) {
	s.t.Helper()
	s.settle()
	for _, server := range s.servers {
		s.require(server.node == nil || server.disk.applied.extends(e), "server %d lacks %v", server.id, e.zxid)
	}
}

// behind stops a server, and returns the last of some txns that it misses.
func (s *scene) behind(server *server, count int) *entry {
	s.t.Helper()
	server.crash()
	return s.commit(s.a, count)
}
