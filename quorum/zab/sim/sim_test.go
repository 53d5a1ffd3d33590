package sim

import (
	"errors"
	"flag"
	"maps"
	"testing"
	"time"

	"rookery/internal/model/membership"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

var (
	seeds     = flag.Uint64("seeds", 1000, "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the first seed that TestSimulation runs")
	logs      = flag.Bool("logs", false, "print every server's log")
)

// The kinds of violation.
var (
	errLost     = errors.New("a committed txn is lost")
	errDiverged = errors.New("histories differ")
	errStale    = errors.New("a client gets a stale read, or not every change once")
	errProtocol = errors.New("a rule of the protocol is broken")
	errStuck    = errors.New("no progress after the faults stopped")
)

const stormLength = 4 * time.Second

var shapes = []string{
	ensemble(3, 0), ensemble(3, 0), ensemble(3, 0), ensemble(3, 2), ensemble(5, 0), ensemble(5, 1),
	ensemble(1, 1), ensemble(2, 0), ensemble(4, 0),
	ensemble(4, 1) + "group.1=1:2:3:4\nweight.1=2\nweight.4=0",
	ensemble(5, 0) + "group.1=1:2:3\ngroup.2=4\ngroup.3=5",
}

// storm runs an ensemble under load and faults.
func storm(seed uint64, planted bug) *world {
	w := newWorld(seed, shapes[seed%uint64(len(shapes))])
	w.bug, w.stormy = planted, true
	w.longestDiff, w.nearlyCaughtUp = 5<<w.rand.IntN(8), 1<<w.rand.IntN(6)
	w.observerMasters, w.downgrades = w.chance(0.4), 0.2*float64(w.rand.IntN(3))
	if w.chance(0.2) {
		w.epochLength = 1 + w.rand.Uint32N(40)
	}
	if w.chance(0.5) {
		w.allowChanges(w.rand.IntN(3))
		w.whileStormy(tick<<w.rand.IntN(3), w.reconfigureUnderFire)
	}
	for _, s := range w.servers {
		s.likeJava = w.chance(0.25)
		w.after(w.upTo(tick), s.boot)
	}
	w.whileStormy(tick/5<<w.rand.IntN(4), w.load)
	w.whileStormy(tick<<w.rand.IntN(4), w.fault)
	w.strikeHandshakes(0.1 * w.rand.Float64())
	w.run(stormLength)
	return w
}

// simulate runs a storm, then checks that the ensemble recovers.
func simulate(seed uint64) *world {
	w := storm(seed, noBug)
	w.stormy = false
	for _, s := range w.servers {
		s.disk.fuse = 0
		s.boot()
	}
	if !w.recovers() {
		w.failf("%w:%v", errStuck, w.servers)
	}
	if !w.until(w.passwordsSettled) {
		w.failf("%w: the keyrings are %v", errStuck, w.keyrings())
	}
	return w
}

func (w *world) whileStormy(gap time.Duration, do func()) {
	w.after(w.upTo(gap), func() {
		if w.stormy {
			do()
			w.whileStormy(gap, do)
		}
	})
}

func (w *world) anyServer() *server { return w.servers[w.rand.IntN(len(w.servers))] }

// load also reaches a leader that has been deposed and does not know it.
func (w *world) load() {
	for range 1 + w.rand.IntN(2) {
		for _, s := range w.servers {
			s.write(1 + w.rand.IntN(3))
		}
		w.anyServer().sync()
	}
}

func (w *world) fault() {
	victim := w.anyServer()
	if leader := w.leader(); leader != nil && w.chance(0.4) {
		victim = leader
	}
	// Most faults strike with txns in flight.
	w.load()
	w.after(w.delay(), func() { w.strike(victim) })
}

func (w *world) strike(victim *server) {
	if !w.stormy {
		return
	}
	outage := w.upTo(tick << w.rand.IntN(5))
	switch w.rand.IntN(18) {
	case 0, 1, 2:
		victim.crash()
		victim.wantsJava = w.chance(0.15)
	case 3:
		victim.disk.fuse = 1 + w.rand.IntN(8)
	case 4:
		if len(victim.ends) > 0 {
			victim.ends[w.rand.IntN(len(victim.ends))].breakWith(errReset)
		}
	case 5:
		victim.pause(outage)
	case 6:
		w.isolate(victim, outage)
	case 7:
		w.partition(outage)
	case 8:
		victim.routeTo(w.anyServer()).cutUntil = w.now + outage
	case 9, 10:
		w.anyServer().disk.purge()
	case 11, 12:
		// A leader that is cut off logs txns that nobody else will have.
		w.isolate(victim, (syncLimit+2)*tick)
		victim.write(2)
		w.after(w.upTo(syncLimit*tick), func() {
			if w.stormy {
				victim.crash()
			}
		})
	case 13:
		for _, s := range w.servers {
			if w.chance(0.7) {
				s.crash()
			}
		}
	case 14:
		victim.stop()
	case 15:
		if w.canLoseADisk() {
			victim.wipe()
		}
	case 16, 17:
		victim.stepDown([]membership.ServerID{zab.AnyFollower, w.anyServer().id}[w.rand.IntN(2)])
	}
}

// strikeHandshakes aims faults at recovery, which is short and so is rarely hit by chance.
// It also brings crashed servers back.
func (w *world) strikeHandshakes(rate float64) {
	w.onSend = func(from *end, m *wire.Message) bool {
		if w.stormy && m.Type >= wire.NewLeader && w.chance(rate) {
			victim := []*server{from.server, from.far.server}[w.rand.IntN(2)]
			if w.chance(0.5) {
				victim.disk.fuse = 1 + w.rand.IntN(4)
			} else {
				w.after(w.delay(), func() { w.strike(victim) })
			}
		}
		return true
	}
	w.whileStormy(tick, func() { w.anyServer().boot() })
}

func (w *world) cut(a, b *server, d time.Duration) {
	a.routeTo(b).cutUntil, b.routeTo(a).cutUntil = w.now+d, w.now+d
}

func (w *world) isolate(s *server, d time.Duration) {
	for _, other := range w.servers {
		w.cut(s, other, d)
	}
}

func (w *world) partition(d time.Duration) {
	sides := w.rand.Uint64()
	for i, a := range w.servers {
		for j, b := range w.servers {
			if sides>>i&1 != sides>>j&1 {
				w.cut(a, b, d)
			}
		}
	}
}

// recovers reports whether a new txn comes to be applied on every running server.
func (w *world) recovers() bool {
	w.epochLength = 1 << 30
	for range 10 {
		if !w.until(w.settled) {
			return false
		}
		// The storm may have left a timeout that still brings this leader down.
		leader := w.leader()
		leader.write(1)
		written := leader.proposed
		if w.until(w.settled) && w.committed.extends(written) {
			return true
		}
	}
	return false
}

func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := simulate(seed)
		if w.violation != nil {
			t.Fatalf("seed %d: %v\nreplay it with -run TestSimulation -seed %d -seeds 1 -logs", seed, w.violation, seed)
		}
		w.seen["committed txns"], w.seen["epochs led"], w.seen["steps"] = w.committed.depth, len(w.leaders), w.steps
		for what, count := range w.seen {
			seen[what] += count
		}
	}
	t.Logf("%d seeds: %v", *seeds, seen)
	for _, what := range []string{
		"DIFF", "TRUNC", "SNAP", "SYNC", "own sync", "passwords keyed", "passwords java", "wiped", "rollover", "truncate too far", "unreadable log", "cut between disk steps",
		"reconfig", "reconfig finished by a later leader", "told of a successor", "INFORMANDACTIVATE",
		"origin replaced", "set aside",
		"held client answered", "held through SNAP", "held through TRUNC",
		"relayed DIFF", "relayed SNAP", "relayed SYNC", "relayed INFORMANDACTIVATE",
	} {
		if seen[what] == 0 && *seeds >= 1000 {
			t.Errorf("no seed came to %q", what)
		}
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(len(shapes)) {
		a, b := simulate(seed), simulate(seed)
		if a.steps != b.steps || a.now != b.now || a.committed.zxid != b.committed.zxid || !maps.Equal(a.seen, b.seen) {
			t.Errorf("seed %d: one run took %d steps to %v, the other %d steps to %v", seed, a.steps, a.committed.zxid, b.steps, b.committed.zxid)
		}
	}
}
