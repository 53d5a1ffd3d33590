package script

import (
	"fmt"
	"math/rand/v2"
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

const (
	historyRate = 200
	// registerLife is how long the writers stay on one register. It bounds the work of checking each.
	registerLife = 2 * time.Second
)

// History is a load of writes whose times and outcomes are all kept, so that their order can be checked.
//
// Each is a multi that sets a register, half the time only at a certain version, and creates a sequential znode
// beside it that bears the write's number. That znode shows whether an unanswered write happened,
// and its sequence number is the version that the write gave the register.
type History struct {
	Tree   *Tree
	random *rand.Rand
	worker *engine.Worker
	writes []recordedWrite
	// versions has the newest that was seen of each register.
	versions []int32
}

type recordedWrite struct {
	register uint32
	expected int32
	// end is 0 while there is no answer that says whether it happened.
	start, end time.Duration
	conflicted bool
	version    int32
}

// HistoryShape returns the registers for a load of that length.
func HistoryShape(length time.Duration) Shape {
	return Shape{Znodes: int(min(length/registerLife+1, MaxNames)), Children: 1, MinValue: valueHeaderSize, MaxValue: valueHeaderSize}
}

// NewHistory writes to a tree of HistoryShape.
func NewHistory(tree *Tree, seed uint64) *History {
	return &History{Tree: tree, random: rand.New(rand.NewPCG(seed, 0)), versions: make([]int32, tree.Znodes)}
}

// Population returns the writers: two for each server. Their one Worker owns the History until its engine is closed.
func (h *History) Population(servers int) engine.Population {
	return engine.Population{Sessions: 2 * servers, Depth: 4, Rate: historyRate, OneWorker: true, NewScript: func(w *engine.Worker) engine.Script {
		h.worker = w
		return h
	}}
}

// Len returns the number of writes that were sent.
func (h *History) Len() int { return len(h.writes) }

// Connected implements engine.Script.
func (h *History) Connected(*engine.Session) {}

// Skip implements engine.PacedScript.
func (h *History) Skip() stats.Kind { return stats.Set }

// Unfinished implements engine.Script.
func (h *History) Unfinished(*engine.Session) (stats.Kind, time.Duration, bool) { return 0, 0, false }

// Event implements engine.Script.
func (h *History) Event(_ *engine.Session, event jute.EventType, path []byte) error {
	return unwatchedError(event, path)
}

// Next implements engine.Script.
func (h *History) Next(s *engine.Session, start time.Duration) {
	w, tree, number := h.worker, h.Tree, uint32(len(h.writes))
	const writesPerRegister = historyRate * uint32(registerLife/time.Second)
	write := recordedWrite{register: number / writesPerRegister % uint32(tree.Znodes), expected: jute.AnyVersion, start: w.Now}
	if h.random.IntN(2) == 0 {
		write.expected = max(h.versions[write.register]-h.random.Int32N(2), 0) // An older version must conflict.
	}
	h.writes = append(h.writes, write)
	b := w.Begin(s, engine.Request{Start: start, Op: jute.OpMulti, Kind: stats.Set, Whole: true, Key: number})
	b = tree.appendKey(appendEntryHeader(b, jute.OpSetData), write.register)
	b = jute.AppendInt32(tree.appendValue(b, write.register, number), write.expected)
	b = appendChild(appendEntryHeader(b, jute.OpCreate), tree.appendParent(nil, write.register), fmt.Sprintf("/%d-", number))
	w.End(jute.AppendMultiEnd(tree.appendCreateEnd(jute.AppendString(b, ""), jute.PersistentSequential)))
}

// Reply implements engine.Script.
func (h *History) Reply(_ *engine.Session, r *engine.Request, header jute.ReplyHeader, reply []byte) error {
	if header.Code != jute.OK {
		return nil
	}
	write, d := &h.writes[r.Key], jute.NewDecoder(reply)
	body, code, refused, err := cutEntry(&d, jute.OpSetData)
	switch {
	case err != nil:
		return err
	case !refused:
		write.end, write.version = h.worker.Now, int32((*rawStat)(body).version())
		h.versions[write.register] = max(h.versions[write.register], write.version)
	case code == jute.BadVersion:
		write.end, write.conflicted = h.worker.Now, true
	}
	return nil
}
