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
	"rookery/loadgen/operation"
	"rookery/loadgen/stats"
)

// mix chooses operations at random and takes each through its steps. A Request's Step says
// which step it is, and its Key is the one that was drawn for the whole operation.
type mix struct {
	worker          *engine.Worker
	config          MixConfig
	treeOf          func(name string) *Tree
	random          rand.PCG
	operations      []*planned
	thresholds      []uint64
	steps           []step
	own             *place // That of direct operations, if there are any.
	places          []*place
	watches         []*watchPlan
	sessions        []mixSession
	singleWatchStep uint16
	expected        []byte
}

type mixSession struct {
	id jute.SessionID
	// writes holds what its requests in flight would change, in their order.
	writes writeQueue
	// churn is the operation that waits for a new session. It lasts while the session is Busy.
	churn  engine.Request
	single singleWatch
	watching
}

// These Steps are not in mix.steps.
const (
	// directStep marks a plain get or set of the mix's own tree.
	directStep = math.MaxUint16 - iota
	// rereadStep marks the read that follows a conflict. Its Tag is the index of the place.
	rereadStep
)

func (m *mix) Connected(s *engine.Session) {
	own := &m.sessions[s.Slot]
	m.forgetWrites(s)
	churned := s.Busy && s.ID != own.id // A connection that was lost before the close leaves the old session alive.
	own.id, s.Busy = s.ID, s.Busy && !churned
	m.resetSingleWatch(s)
	m.resetWatches(s)
	if churned {
		m.proceed(s, &own.churn)
	} else if s.Busy {
		m.closeOnceIdle(s)
	}
	m.react(s)
}

// choose goes by the low half of draw. The high half is for the key.
func (m *mix) choose(draw uint64) *planned {
	i := 0
	for draw&math.MaxUint32 >= m.thresholds[i] {
		i++
	}
	return m.operations[i]
}

func (m *mix) Skip() stats.Kind { return m.choose(m.random.Uint64()).kind }

func (m *mix) Unfinished(s *engine.Session) (stats.Kind, time.Duration, bool) {
	churn := &m.sessions[s.Slot].churn
	return churn.Kind, churn.Start, s.Busy
}

func (m *mix) Next(s *engine.Session, start time.Duration) {
	if len(m.operations) == 0 {
		return // These sessions only watch.
	}
	draw := m.random.Uint64()
	op := m.choose(draw)
	if !op.direct {
		m.begin(s, op, start, uint32(draw>>32))
		return
	}
	// Plain gets and sets come by the million a second, and the generator must cost less than the
	// server. So they skip send here and stepAnswered in Reply, which would do the same in twice the time.
	w, tree := m.worker, op.lead
	key := tree.pick(uint32(draw >> 32))
	if op.kind == stats.Get {
		b := w.Begin(s, engine.Request{Start: start, Whole: true, Op: jute.OpGetData, Kind: stats.Get, Step: directStep, Key: key})
		w.End(jute.AppendBool(tree.appendKey(b, key), false))
		return
	}
	tag := m.newTag(tree)
	b := w.Begin(s, engine.Request{Start: start, Whole: true, Op: jute.OpSetData, Kind: stats.Set, Step: directStep, Key: key, Tag: tag})
	w.End(tree.appendSet(b, key, tag))
}

func (m *mix) begin(s *engine.Session, op *planned, start time.Duration, draw uint32) {
	if op.instead != nil && m.verbFor(s, &m.steps[op.first].entry) != m.steps[op.first].verb {
		op = op.instead
	}
	r := engine.Request{Start: start, Whole: true, Kind: op.kind, Step: op.first}
	if op.lead != nil {
		r.Key = op.lead.pick(draw)
	}
	m.send(s, &r)
}

func (m *mix) send(s *engine.Session, r *engine.Request) {
	w, st := m.worker, &m.steps[r.Step]
	switch {
	case st.form == operation.Multi:
		m.sendMulti(s, r, st)
	case st.form == operation.MultiRead:
		m.sendMultiRead(s, r, st)
	case st.verb == operation.Get:
		r.Op = jute.OpGetData
		watch := m.config.Watch && m.takeForSingleWatch(s, r)
		w.End(jute.AppendBool(st.place.tree.appendKey(w.Begin(s, *r), st.key(r.Key)), watch))
	case st.verb >= operation.Set:
		change := m.prepare(s, &st.entry, r.Key)
		r.Op = requestTypes[change.verb]
		if change.verb == operation.Check {
			r.Op = jute.OpExists // A check cannot be sent alone.
			w.End(jute.AppendBool(st.place.tree.appendKey(w.Begin(s, *r), change.key), false))
			return
		}
		w.End(m.appendWrite(w.Begin(s, *r), s, change))
	case st.verb == operation.Churn:
		m.sessions[s.Slot].churn, s.Busy = *r, true
		m.closeOnceIdle(s)
	default:
		r.Op = requestTypes[st.verb]
		w.End(appendRead(w.Begin(s, *r), &st.entry, r.Key))
	}
}

var requestTypes = [...]jute.Op{
	operation.Get: jute.OpGetData, operation.List: jute.OpGetChildren, operation.Exists: jute.OpExists, operation.Sync: jute.OpSync,
	operation.Check: jute.OpCheck, operation.Set: jute.OpSetData, operation.SetVersioned: jute.OpSetData, operation.Delete: jute.OpDelete,
	operation.Create: jute.OpCreate, operation.CreateEphemeral: jute.OpCreate, operation.CreateSequential: jute.OpCreate,
	operation.CreateEphemeralSequential: jute.OpCreate, operation.CreateContainer: jute.OpCreateContainer, operation.CreateTTL: jute.OpCreateTTL,
}

func appendRead(b []byte, e *entry, drawn uint32) []byte {
	tree, key := e.place.tree, e.key(drawn)
	switch e.verb {
	case operation.List:
		return jute.AppendBool(tree.appendParent(b, tree.parentOf(key)), false)
	case operation.Sync:
		return tree.appendKey(b, key)
	}
	return jute.AppendBool(tree.appendKey(b, key), false)
}

// closeOnceIdle lets the operations before a churn finish.
func (m *mix) closeOnceIdle(s *engine.Session) {
	if s.Up && s.InFlight() == 0 {
		m.logEphemeralsGoing(s)
		m.worker.CloseSession(s)
	}
}

func (m *mix) Reply(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) (err error) {
	switch {
	case r.Step != directStep:
		err = m.answered(s, r, header, body)
	case header.Code != jute.OK:
		m.worker.Failed(s, r.Kind, header.Code.String())
	default:
		if r.Kind == stats.Get {
			err = m.own.get(r.Key, body, s.LastZxid, header.Zxid)
		} else {
			err = m.own.set(r.Key, r.Tag, body, s.LastZxid, header.Zxid)
		}
		if err != nil {
			return fmt.Errorf("%v of %q: %w", r.Kind, m.own.tree.PathOf(r.Key), err)
		}
		m.worker.Done(s, r.Kind, r.Start)
	}
	if s.Busy {
		m.closeOnceIdle(s)
	} else if m.watches != nil {
		m.react(s)
	}
	return err
}

func (m *mix) answered(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) error {
	switch {
	case r.Step == rereadStep && header.Code == jute.OK:
		return m.places[r.Tag].get(r.Key, body, s.LastZxid, header.Zxid)
	case r.Step == rereadStep:
		return nil
	case m.steps[r.Step].sets != nil:
		return m.watchSet(s, r, header, body)
	}
	return m.stepAnswered(s, r, header, body)
}

// outcome is how a step ended. If it was refused, entry and key are the ones at fault.
type outcome struct {
	code  jute.Code
	entry *entry
	key   uint32
}

func (m *mix) stepAnswered(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) (err error) {
	st := &m.steps[r.Step]
	end := outcome{code: header.Code, entry: &st.entry, key: st.key(r.Key)}
	switch {
	case st.form == operation.Multi:
		end, err = m.multiAnswered(s, st, header, body)
	case st.form == operation.MultiRead:
		end, err = m.multiReadAnswered(s, r, st, header, body)
	case st.verb >= operation.Set:
		end.code, err = m.writeAnswered(s, m.sessions[s.Slot].writes.pop(), header, body)
	case header.Code == jute.OK:
		err = m.checkRead(s, &st.entry, end.key, header.Zxid, body)
	}
	if m.config.Watch && err == nil && end.code == jute.OK {
		err = m.checkSingleWatch(s, r, st, body)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%v at %q: %w", end.entry.verb, end.entry.place.tree.PathOf(end.key), err)
	case end.code == jute.OK:
		m.proceed(s, r)
	case end.code == jute.BadVersion && end.entry.verb == operation.SetVersioned:
		m.worker.Conflicted(s, r.Kind, r.Start)
		if st.reread {
			read := engine.Request{Start: m.worker.Now, Op: jute.OpGetData, Kind: r.Kind, Step: rereadStep, Key: end.key, Tag: uint32(slices.Index(m.places, end.entry.place))}
			m.worker.End(jute.AppendBool(end.entry.place.tree.appendKey(m.worker.Begin(s, read), end.key), false))
		}
	default:
		m.worker.Failed(s, r.Kind, end.code.String())
	}
	return nil
}

// proceed follows a step that has succeeded with the next, or ends the operation.
func (m *mix) proceed(s *engine.Session, r *engine.Request) {
	if !m.steps[r.Step].last {
		m.send(s, &engine.Request{Start: r.Start, Whole: r.Whole, Kind: r.Kind, Key: r.Key, Step: r.Step + 1})
	} else if r.Whole {
		m.worker.Done(s, r.Kind, r.Start)
	}
}

func (m *mix) checkRead(s *engine.Session, e *entry, key uint32, zxid jute.Zxid, body []byte) error {
	switch e.verb {
	case operation.Get:
		return e.place.get(key, body, s.LastZxid, zxid)
	case operation.Exists:
		return e.place.exists(key, body, s.LastZxid, zxid)
	case operation.List:
		return e.place.listed(e.place.tree.parentOf(key), body)
	}
	m.expected = e.place.tree.appendKey(m.expected[:0], key)
	if !bytes.Equal(body, m.expected) {
		return anotherPathError(body)
	}
	return nil
}

func (p *place) listed(parent uint32, body []byte) error {
	others, err := p.list(parent, body)
	if others > 0 && !p.tree.Shared {
		return errors.New("the list has children that were never created")
	}
	return err
}

func anotherPathError(path []byte) error {
	return fmt.Errorf("the reply names another path: %.200q", path)
}
