package sim

import (
	"container/heap"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	tick      = 100 * time.Millisecond
	initLimit = 10
	syncLimit = 4
	// lease is long for such a syncLimit, since heartbeats take steps.
	lease = 3 * tick
	// patience is how much simulated time anything that should happen may take.
	patience = 30 * time.Second
	// maxSteps catches a livelock in which time stands still.
	maxSteps   = 2_000_000
	maxServers = 8
)

// entry is a txn. Its parent is the txn that its leader put before it, so one
// pointer names a whole history.
type entry struct {
	zxid   jute.Zxid
	parent *entry
	depth  int
}

// extends reports whether other is in the history that ends at e.
func (e *entry) extends(other *entry) bool {
	for e.depth > other.depth {
		e = e.parent
	}
	return e == other
}

// world is an ensemble and everything around it.
type world struct {
	rand *rand.Rand
	// members is the newest membership that any server takes as committed.
	members *membership.Config
	servers []*server
	now     zab.Instant
	agenda  agenda
	steps   int
	planned int

	longestDiff, nearlyCaughtUp int64
	observerMasters             bool
	// epochLength is how many txns a leader proposes before it says that it is exhausted.
	epochLength uint32
	// stormy turns on long delays, lost votes and faults in the middle of a handshake.
	stormy bool
	bug    bug
	// downgrades is the chance that a server which starts in a storm ignores origins until its next start.
	downgrades float64
	// hasStranger is true if some server's history really began apart from the others'.
	hasStranger bool

	lastLink replication.LinkID
	txns     map[jute.Zxid]*entry
	// committed ends the longest history that any client could have seen.
	committed *entry
	leaders   map[jute.Epoch]*server
	// acknowledged ends, for each epoch, what its clients could have seen.
	acknowledged []*entry

	reconfigurable bool
	changes        map[jute.Zxid]change
	inForce        map[jute.Zxid]bool

	// violation is the first broken promise.
	violation error
	// seen counts what happened, by name.
	seen map[string]int

	// onSend sees each message that a server sends on a quorum link, and may withhold it.
	onSend func(from *end, m *wire.Message) (deliver bool)
	// onStore sees each finished disk step.
	onStore func(s *server, step string)
	// syncedAfter is the last txn that the leader had proposed when a forwarded sync reached it.
	syncedAfter *entry
}

func mustParse(config string) *membership.Config {
	members, err := membership.ParseText([]byte(config))
	if err != nil {
		panic(err)
	}
	return members
}

func newWorld(seed uint64, config string) *world {
	members := mustParse(config)
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 0)), members: members,
		longestDiff: 1000, nearlyCaughtUp: 1000, epochLength: 1 << 30,
		changes: map[jute.Zxid]change{}, inForce: map[jute.Zxid]bool{},
		txns: map[jute.Zxid]*entry{}, committed: &entry{}, leaders: map[jute.Epoch]*server{}, seen: map[string]int{},
	}
	for _, member := range members.Members {
		w.servers = append(w.servers, newServer(w, member.ID))
	}
	return w
}

// ensemble returns the config of voters and observers numbered from 1.
func ensemble(voters, observers int) (config string) {
	for id := 1; id <= voters+observers; id++ {
		role := "participant"
		if id > voters {
			role = "observer"
		}
		config += fmt.Sprintf("server.%d=host%d:1:2:%s\n", id, id, role)
	}
	return config
}

func (w *world) server(id membership.ServerID) *server { return w.servers[id-1] }

func (w *world) failf(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("at %v: %w", w.now, fmt.Errorf(format, args...))
	}
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

// delay is that of one message or one fsync.
func (w *world) delay() time.Duration {
	if w.stormy && w.chance(0.02) {
		return w.upTo(3 * tick)
	}
	return w.upTo(3 * time.Millisecond)
}

func (w *world) after(d time.Duration, do func()) {
	w.planned++
	heap.Push(&w.agenda, &happening{at: w.now + d, order: w.planned, do: do})
}

// until runs the world until done holds, and reports whether it did in time and with no violation.
func (w *world) until(done func() bool) bool {
	for limit := w.now + patience; w.violation == nil && !done(); {
		w.steps++
		if len(w.agenda) == 0 || w.now > limit || w.steps > maxSteps {
			return false
		}
		next := heap.Pop(&w.agenda).(*happening)
		w.now = next.at
		next.do()
		w.checkCommitted()
	}
	return w.violation == nil
}

func (w *world) run(d time.Duration) {
	over := false
	w.after(d, func() { over = true })
	w.until(func() bool { return over })
}

// show records that clients can see the history that ends at e.
func (w *world) show(s *server, e *entry) {
	w.acknowledge(s, e)
	if e.extends(w.committed) {
		w.committed = e
	} else if !w.committed.extends(e) {
		w.failf("%w: server %d shows %v, which conflicts with the committed %v", errDiverged, s.id, e.zxid, w.committed.zxid)
	}
}

// checkCommitted runs after every step.
func (w *world) checkCommitted() {
	if !w.members.IsQuorum(func(id membership.ServerID) bool {
		return w.server(id).wiped || w.server(id).disk.durable.extends(w.committed)
	}) {
		w.failf("%w: %v is not on the disks of a quorum", errLost, w.committed.zxid)
	}
}

// leader returns the server that leads the newest epoch, if it is in service.
func (w *world) leader() (newest *server) {
	for _, s := range w.servers {
		if s.quorum != nil && (newest == nil || s.next > newest.next) {
			newest = s
		}
	}
	return newest
}

// settled reports whether every running server is in service with the same applied history.
func (w *world) settled() bool {
	leader := w.leader()
	return leader != nil && !slices.ContainsFunc(w.servers, func(s *server) bool {
		return s.node != nil && (!s.serving || s.disk.applied != leader.proposed || s.disk.current != leader.disk.current || len(s.syncs) > 0)
	})
}

type happening struct {
	at    zab.Instant
	order int
	do    func()
}

type agenda []*happening

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || (a[i].at == a[j].at && a[i].order < a[j].order)
}
func (a *agenda) Push(x any) { *a = append(*a, x.(*happening)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// traceHandler stamps records with the simulated time.
type traceHandler struct {
	slog.Handler
	world *world
}

func (h traceHandler) Handle(ctx context.Context, r slog.Record) error {
	r.Time = time.Unix(0, int64(h.world.now)).UTC()
	return h.Handler.Handle(ctx, r)
}

var silent = slog.New(slog.DiscardHandler)

func (w *world) logger(id membership.ServerID) *slog.Logger {
	if !*logs {
		return silent
	}
	return slog.New(traceHandler{slog.NewTextHandler(os.Stdout, nil).WithAttrs([]slog.Attr{slog.Int64("server", int64(id))}), w})
}
