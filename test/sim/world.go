package sim

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

// The kinds of violation.
var (
	errLost       = errors.New("something that a client was shown is lost")
	errStale      = errors.New("a client was taken back in time")
	errOrder      = errors.New("a session's requests are out of order")
	errWrongReply = errors.New("a reply is wrong")
	errWrongTxn   = errors.New("a txn is wrong")
	errEvents     = errors.New("a client got the wrong events")
	errSession    = errors.New("a session lived too long or too briefly")
	errDiverged   = errors.New("the servers disagree")
	errService    = errors.New("service is slow or missing with no fault to explain it")
	errLeak       = errors.New("a server keeps what it should have freed")
	errPanic      = errors.New("a server panicked")
)

// mostSteps is many times what any seed needs. It ends a run in which goroutines wake each other for ever.
const mostSteps = 5_000_000

// world is everything in one seed's run.
type world struct {
	timeline
	dice
	scenario scenario
	phase    phase
	// disturbance is the one under way, in that phase.
	disturbance ongoing

	servers []*server
	clients []*client
	// running is the goroutine that has the processor, if any.
	running *task

	// logged has every txn that was ever logged. leaders has each epoch's, and starts a standalone server's.
	logged           map[jute.Zxid]*loggedTxn
	leaders          map[jute.Epoch]leadership
	starts           []leadership
	lastChangeOfRole instant
	// sessions are all that clients were granted, oldest first.
	sessions    []*session
	sessionByID map[jute.SessionID]*session
	// highestSeen is the highest zxid in any reply so far.
	highestSeen jute.Zxid

	values   int
	lastLink replication.LinkID
	scratch  [16 << 10]byte

	// violation is the first broken promise. It ends the run.
	violation error
	// reached counts how often each rare path was taken.
	reached map[string]int
	steps   int
	trace   trace
	// logs is nil unless the run is to be told.
	logs io.Writer
}

func newWorld(seed uint64, logs io.Writer) *world {
	w := &world{
		dice: newDice(seed), logs: logs, reached: map[string]int{},
		logged: map[jute.Zxid]*loggedTxn{}, leaders: map[jute.Epoch]leadership{}, sessionByID: map[jute.SessionID]*session{},
	}
	w.scenario = randomScenario(w.dice)
	w.logf("seed %d has %d servers: %+v", seed, w.scenario.servers(), w.scenario)
	for i := range w.scenario.servers() {
		w.servers = append(w.servers, newServer(w, membership.ServerID(i+1)))
	}
	for i := range w.scenario.clients {
		h := randomHabits(w)
		h.isOperator = i == 0 && w.scenario.reconfig
		w.clients = append(w.clients, newClient(w, fmt.Sprint("client", i), h))
	}
	return w
}

func (w *world) server(id membership.ServerID) *server { return w.servers[id-1] }

// runUntil reports whether done came true within limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now + limit; w.violation == nil && !done(); w.steps++ {
		if !w.fireNext(end) {
			return false
		}
		w.trace.add(uint64(w.now))
		if w.steps == mostSteps {
			w.failf("%w: the servers spin", errService)
		}
	}
	return w.violation == nil
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// close ends every goroutine.
func (w *world) close() {
	for _, s := range w.servers {
		s.endProcess()
	}
}

func (w *world) failf(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("at %v: %w", w.now, fmt.Errorf(format, args...))
		w.logf("%v", w.violation)
	}
}

func (w *world) count(path string) { w.reached[path]++ }

func (w *world) logf(format string, args ...any) {
	if w.logs != nil {
		fmt.Fprintf(w.logs, "%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// trace is a hash of the time of every step, and of every byte that was sent.
type trace uint64

func (t *trace) add(value uint64) { *t = (*t ^ trace(value)) * 0x100000001b3 }

func (t *trace) addBytes(b []byte) { t.add(uint64(crc32.ChecksumIEEE(b))) }
