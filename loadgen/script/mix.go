package script

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

// MixConfig describes a random mix of single requests.
type MixConfig struct {
	Weights [stats.Mixable]float64
	// Zipf is the exponent of the keys' popularity. Zero is uniform.
	Zipf float64
	Seed uint64
	// Watch makes each session keep a data watch on one key.
	Watch bool
	// CreateLimit is how many created znodes a session keeps. Past it, a create becomes a delete.
	CreateLimit int
}

// Mix returns the maker of each worker's script. Creates need a scratch directory for each session.
func Mix(tree *Tree, config MixConfig) func(*engine.Worker) engine.Script {
	kinds := thresholds(config.Weights[:])
	var keys []uint64
	if config.Zipf > 0 {
		weights := make([]float64, tree.Znodes)
		for rank := range weights {
			weights[rank] = math.Pow(float64(rank+1), -config.Zipf)
		}
		keys = thresholds(weights)
	}
	return func(w *engine.Worker) engine.Script {
		m := &mix{
			checker: newChecker(tree), worker: w, config: config, kinds: [stats.Mixable]uint64(kinds), keys: keys,
			sessions: make([]mixSession, len(w.Sessions)),
		}
		m.random.Seed(config.Seed, uint64(w.Index))
		return m
	}
}

// thresholds shares the 32-bit numbers out by weight: choice i takes those
// below its threshold that no earlier choice took.
func thresholds(weights []float64) []uint64 {
	var total, sum float64
	for _, weight := range weights {
		total += weight
	}
	limits := make([]uint64, len(weights))
	for i, weight := range weights {
		sum += weight
		limits[i] = uint64(sum / total * (1 << 32))
	}
	return limits
}

type mix struct {
	checker
	worker   *engine.Worker
	config   MixConfig
	random   rand.PCG
	kinds    [stats.Mixable]uint64
	keys     []uint64 // Nil for uniform keys.
	sessions []mixSession
	expected []byte
}

// mixSession numbers a session's own znodes: those from deleted up to created exist.
type mixSession struct {
	created, deleted uint32
	watchFired       bool
	// watchedAt is the mzxid of the watched key when the watch was set, or 0 while none is known to be.
	watchedAt jute.Zxid
}

// watchTag marks a read that sets a watch. The first on a connection is not measured.
const watchTag = 1

func (m *mix) watchedKey(s *engine.Session) uint32 { return uint32(s.Index % m.tree.Znodes) }

func (m *mix) Connected(s *engine.Session) {
	own := &m.sessions[s.Slot]
	// Creates and deletes that were in flight may or may not have happened. Cleanup finds what is left.
	own.deleted, own.watchFired, own.watchedAt = own.created, false, 0
	if m.config.Watch {
		m.read(s, engine.Request{Start: m.worker.Now, Op: jute.OpGetData, Key: m.watchedKey(s), Tag: watchTag}, true)
	}
}

func (m *mix) read(s *engine.Session, r engine.Request, watch bool) {
	m.worker.End(jute.AppendBool(m.tree.appendKey(m.worker.Begin(s, r), r.Key), watch))
}

// kindOf chooses by the low half of draw. The high half is for the key.
func (m *mix) kindOf(draw uint64) (kind stats.Kind) {
	for draw&math.MaxUint32 >= m.kinds[kind] {
		kind++
	}
	return kind
}

func (m *mix) Skip() stats.Kind { return m.kindOf(m.random.Uint64()) }

// Unfinished has nothing to add: every operation is a Whole request.
func (m *mix) Unfinished(*engine.Session) (stats.Kind, time.Duration, bool) { return 0, 0, false }

func (m *mix) Next(s *engine.Session, start time.Duration) {
	w, tree, draw := m.worker, m.tree, m.random.Uint64()
	r := engine.Request{Start: start, Whole: true, Kind: m.kindOf(draw), Key: uint32((draw >> 32) * uint64(tree.Znodes) >> 32)}
	if m.keys != nil {
		rank, _ := slices.BinarySearch(m.keys, draw>>32+1)
		r.Key = uint32(rank)
	}
	switch r.Kind {
	case stats.Get:
		r.Op = jute.OpGetData
		rearm := m.config.Watch && m.sessions[s.Slot].watchFired
		if rearm {
			r.Key, r.Tag, m.sessions[s.Slot].watchFired = m.watchedKey(s), watchTag, false
		}
		w.End(jute.AppendBool(tree.appendKey(w.Begin(s, r), r.Key), rearm))
	case stats.Set:
		r.Op = jute.OpSetData
		if tree.tagged() {
			r.Tag = uint32(m.random.Uint64())
		}
		w.End(tree.appendSet(w.Begin(s, r), r.Key, r.Tag))
	case stats.Exists:
		r.Op = jute.OpExists
		m.read(s, r, false)
	case stats.List:
		r.Op = jute.OpGetChildren
		w.End(jute.AppendBool(appendDir(w.Begin(s, r), tree.parentPath, tree.parentOf(r.Key)), false))
	case stats.Sync:
		r.Op = jute.OpSync
		w.End(tree.appendKey(w.Begin(s, r), r.Key))
	default:
		m.createOrDelete(s, r)
	}
}

func (m *mix) createOrDelete(s *engine.Session, r engine.Request) {
	w, tree, own := m.worker, m.tree, &m.sessions[s.Slot]
	live := int(own.created - own.deleted)
	if live == 0 || (r.Kind == stats.Create && live < m.config.CreateLimit) {
		r.Kind, r.Op, r.Key = stats.Create, jute.OpCreate, own.created
		own.created++
		b := appendLeaf(w.Begin(s, r), tree.scratchPath, uint32(s.Index), r.Key)
		w.End(tree.appendCreateEnd(tree.appendValue(b, r.Key, 0), jute.Persistent))
		return
	}
	r.Kind, r.Op, r.Key = stats.Delete, jute.OpDelete, own.deleted
	own.deleted++
	w.End(jute.AppendInt32(appendLeaf(w.Begin(s, r), tree.scratchPath, uint32(s.Index), r.Key), int32(jute.AnyVersion)))
}

func (m *mix) Reply(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) error {
	if header.Code != jute.OK {
		m.worker.Failed(s, r.Kind, header.Code.String())
		return nil
	}
	var err error
	switch r.Kind {
	case stats.Get:
		err = m.get(r.Key, body, s.LastZxid, header.Zxid)
	case stats.Set:
		err = m.set(r.Key, r.Tag, body, s.LastZxid, header.Zxid)
	case stats.Exists:
		err = m.exists(r.Key, body, s.LastZxid, header.Zxid)
	default:
		err = m.checkListOrPath(s, r, body)
	}
	if m.config.Watch && err == nil && r.Kind <= stats.Exists && r.Key == m.watchedKey(s) {
		err = m.checkWatch(s, r, (*rawStat)(body[len(body)-statSize:]))
	}
	if err != nil {
		return fmt.Errorf("%v of %q: %w", r.Kind, m.appendPath(nil, s, r)[4:], err)
	}
	if r.Whole {
		m.worker.Done(s, r.Kind, r.Start)
	}
	return nil
}

// checkWatch checks, by a Stat of the watched key, that a session hears of a change before it sees it.
func (m *mix) checkWatch(s *engine.Session, r *engine.Request, stat *rawStat) error {
	own := &m.sessions[s.Slot]
	if own.watchedAt != 0 && stat.mzxid() > own.watchedAt {
		return fmt.Errorf("the change at %v was seen before the notification of it", stat.mzxid())
	}
	if r.Kind == stats.Get && r.Tag == watchTag && !own.watchFired {
		own.watchedAt = stat.mzxid()
	}
	return nil
}

func (m *mix) appendPath(b []byte, s *engine.Session, r *engine.Request) []byte {
	switch r.Kind {
	case stats.List:
		return appendDir(b, m.tree.parentPath, m.tree.parentOf(r.Key))
	case stats.Create, stats.Delete:
		return appendLeaf(b, m.tree.scratchPath, uint32(s.Index), r.Key)
	}
	return m.tree.appendKey(b, r.Key)
}

func (m *mix) checkListOrPath(s *engine.Session, r *engine.Request, body []byte) error {
	switch r.Kind {
	case stats.List:
		others, err := m.list(m.tree.parentOf(r.Key), body)
		if others > 0 {
			return errors.New("the list has children that were never created")
		}
		return err
	case stats.Create, stats.Sync:
		m.expected = m.appendPath(m.expected[:0], s, r)
		if !bytes.Equal(body, m.expected) {
			return fmt.Errorf("the reply names another path: %.200q", body)
		}
	}
	return nil
}

func (m *mix) Event(s *engine.Session, event jute.EventType, path []byte) error {
	own := &m.sessions[s.Slot]
	m.expected = m.tree.appendKey(m.expected[:0], m.watchedKey(s))
	if !m.config.Watch || own.watchFired || event != jute.NodeDataChanged || !bytes.Equal(path, m.expected[4:]) {
		return unwatchedError(event, path)
	}
	own.watchFired, own.watchedAt = true, 0
	return nil
}

func unwatchedError(event jute.EventType, path []byte) error {
	return fmt.Errorf("a notification of type %d for %.200q, which no watch asked for", event, path)
}
