package script

import (
	"bytes"
	"fmt"

	"rookery/internal/fifo"
	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
	"rookery/loadgen/stats"
)

const (
	// Unasked is how many requests beyond its depth a session with watches may send in answer to them.
	Unasked = 12
	// maxReactions bounds the operations that wait on a session after notifications. Past it they count as errors.
	maxReactions = 1 << 14
)

// watchPlan is a Watch that is ready to set. A target is a key or a parent, by the watch's kind.
type watchPlan struct {
	Watch
	place   *place
	targets int
	first   int // Of a session's watches.
	step    uint16
	then    *planned
}

// watching is a session's part in the mix's watches.
type watching struct {
	watches []keptWatch
	// unset is the first watch that has yet to be set on this connection.
	unset     int
	reactions fifo.Queue[engine.Request]
	waiting   int
}

type keptWatch struct {
	set bool
	// changedAt is the mzxid or pzxid that the read which set a one-shot watch saw.
	changedAt jute.Zxid
	// heard is how many changes of the target's log have had their notification.
	heard uint32
}

func (m *mix) planWatches() {
	if m.config.Watch {
		m.singleWatchStep = m.plan(plain(stats.Get, 0)).first
	}
	count := 0
	for _, watch := range m.config.Watches {
		p := &watchPlan{Watch: watch, place: m.placeOf(watch.Path), first: count, step: uint16(len(m.steps))}
		p.targets = p.place.tree.targets(watch.Kind)
		m.steps = append(m.steps, step{sets: p})
		if watch.Then != nil {
			p.then = m.plan(*watch.Then)
		}
		m.watches = append(m.watches, p)
		count += watch.Count
	}
	for slot := range m.sessions {
		m.sessions[slot].watches = make([]keptWatch, count)
	}
}

func (p *watchPlan) target(s *engine.Session, nth int) uint32 {
	return uint32((s.Index*p.Count + nth) % p.targets)
}

// resetWatches begins again on a new connection, which has no watches.
func (m *mix) resetWatches(s *engine.Session) {
	own := &m.sessions[s.Slot].watching
	clear(own.watches)
	*own = watching{watches: own.watches}
}

// react sends, as far as there is room, what notifications have called for and then the watches that are not yet set.
func (m *mix) react(s *engine.Session) {
	own := &m.sessions[s.Slot].watching
	for own.waiting > 0 && m.worker.CanSendUnasked(s) {
		r := own.reactions.Pop()
		own.waiting--
		if m.steps[r.Step].sets != nil {
			m.setWatch(s, r)
		} else {
			m.send(s, &r)
		}
	}
	for _, p := range m.watches {
		for own.unset >= p.first && own.unset < p.first+p.Count && m.worker.CanSendUnasked(s) {
			m.setWatch(s, engine.Request{Start: m.worker.Now, Kind: stats.Rewatch, Step: p.step, Tag: uint32(own.unset - p.first)})
			own.unset++
		}
	}
}

// setWatch sends r, whose Tag says which of the session's watches of that plan it sets.
func (m *mix) setWatch(s *engine.Session, r engine.Request) {
	const persistentMode, recursiveMode = int32(0), int32(1)
	w, p := m.worker, m.steps[r.Step].sets
	tree := p.place.tree
	r.Key = p.target(s, int(r.Tag))
	switch p.Kind {
	case operation.DataWatch:
		r.Op = jute.OpGetData
		w.End(jute.AppendBool(tree.appendKey(w.Begin(s, r), r.Key), true))
	case operation.ChildrenWatch:
		r.Op = jute.OpGetChildren2
		w.End(jute.AppendBool(tree.appendParent(w.Begin(s, r), r.Key), true))
	case operation.PersistentWatch:
		r.Op = jute.OpAddWatch
		w.End(jute.AppendInt32(tree.appendKey(w.Begin(s, r), r.Key), persistentMode))
	case operation.RecursiveWatch:
		r.Op = jute.OpAddWatch
		w.End(jute.AppendInt32(tree.appendParent(w.Begin(s, r), r.Key), recursiveMode))
	}
}

func (m *mix) watchSet(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) error {
	if header.Code != jute.OK {
		m.worker.Failed(s, r.Kind, header.Code.String())
		return nil
	}
	p := m.steps[r.Step].sets
	watch := &m.sessions[s.Slot].watches[p.first+int(r.Tag)]
	watch.set = true
	if !p.Kind.OneShot() {
		return nil
	}
	changedAt, err := p.checkRead(s, r.Key, header.Zxid, body)
	if err == nil && r.Whole && changedAt <= watch.changedAt {
		err = fmt.Errorf("the read after a notification shows no change since %v", watch.changedAt)
	}
	if err != nil {
		return fmt.Errorf("%s watch %d under %q: %w", p.Kind, r.Key, p.place.tree.Root, err)
	}
	watch.changedAt = changedAt
	if r.Whole {
		m.worker.Done(s, r.Kind, r.Start)
	}
	return nil
}

func (p *watchPlan) checkRead(s *engine.Session, target uint32, zxid jute.Zxid, body []byte) (changedAt jute.Zxid, err error) {
	if len(body) < statSize {
		return 0, jute.ErrMalformed
	}
	stat := (*rawStat)(body[len(body)-statSize:])
	if p.Kind == operation.DataWatch {
		return stat.mzxid(), p.place.get(target, body, s.LastZxid, zxid)
	}
	return stat.pzxid(), p.place.listed(target, body[:len(body)-statSize])
}

// locate returns the target whose watch would give this notification, and a key at or beside the znode that changed.
func (p *watchPlan) locate(event jute.EventType, path []byte) (target, key uint32, ok bool) {
	tree := p.place.tree
	if len(path) <= len(tree.Root) || string(path[:len(tree.Root)]) != tree.Root || path[len(tree.Root)] != '/' {
		return 0, 0, false
	}
	parentName, name, isChild := bytes.Cut(path[len(tree.Root)+1:], []byte("/"))
	parent, ok := parseName(parentName)
	key, isKey := tree.parseKey(name)
	if !isKey {
		key = parent * uint32(tree.Children)
	}
	ok = ok && int(parent) < tree.parents() && int(key) < tree.Znodes
	switch p.Kind {
	case operation.ChildrenWatch:
		return parent, key, ok && !isChild && event == jute.NodeChildrenChanged
	case operation.RecursiveWatch:
		return parent, key, ok && isChild && event != jute.NodeChildrenChanged && isKey == (event == jute.NodeDataChanged)
	}
	return key, key, ok && isKey && event == jute.NodeDataChanged
}

func (m *mix) Event(s *engine.Session, event jute.EventType, path []byte) error {
	if m.config.Watch {
		return m.singleWatchFired(s, event, path)
	}
	for _, p := range m.watches {
		target, key, ok := p.locate(event, path)
		nth := (int(target) + p.targets - int(p.target(s, 0))) % p.targets
		if ok && nth < p.Count && m.sessions[s.Slot].watches[p.first+nth].set {
			m.notified(s, p, nth, event, key)
			return nil
		}
	}
	return unwatchedError(event, path)
}

func (m *mix) notified(s *engine.Session, p *watchPlan, nth int, event jute.EventType, key uint32) {
	w, own := m.worker, &m.sessions[s.Slot].watching
	watch := &own.watches[p.first+nth]
	log := &p.place.tree.logsOf(p.Kind).logs[p.target(s, nth)]
	sentAt, heard, found := log.cause(watch.heard, s.LastZxid)
	if found {
		watch.heard = heard
		w.Done(s, stats.Event, sentAt)
	}
	if p.Kind.OneShot() {
		watch.set = false
		own.queue(engine.Request{Start: w.Now, Whole: true, Kind: stats.Rewatch, Step: p.step, Tag: uint32(nth)})
	}
	switch {
	case p.then == nil, event == jute.NodeDeleted: // A deleted znode leaves nothing to read.
	case own.waiting >= maxReactions:
		w.Failed(s, p.then.kind, "TooManyEvents")
	default:
		own.queue(engine.Request{Start: w.Now, Whole: true, Kind: p.then.kind, Step: p.then.first, Key: rescale(key, p.place.tree, p.then.lead)})
	}
	m.react(s)
}

func (w *watching) queue(r engine.Request) {
	w.reactions.Push(r)
	w.waiting++
}

func unwatchedError(event jute.EventType, path []byte) error {
	return fmt.Errorf("a notification of type %d for %.200q, which no watch asked for", event, path)
}
