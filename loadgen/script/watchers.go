package script

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

// Fanout shares one worker's sessions among groups that each watch a key. It
// times a write until the group's last member hears of it.
func Fanout(tree *Tree, groups int) func(*engine.Worker) engine.Script {
	return func(w *engine.Worker) engine.Script { return newWatchers(w, tree, groups, stats.Fanout) }
}

// Discovery shares one worker's sessions among groups that each watch a parent's
// children. It times an ephemeral child's arrival or departure until the
// group's last member has the new list.
func Discovery(tree *Tree, groups int) func(*engine.Worker) engine.Script {
	return func(w *engine.Worker) engine.Script { return newWatchers(w, tree, groups, stats.Discover) }
}

// watchers runs rounds. When all of a group's watches are set, its first member
// makes a change. The session in slot i belongs to group i%len(groups).
type watchers struct {
	checker
	worker  *engine.Worker
	kind    stats.Kind
	groups  []group
	members []member
	writes  uint32
}

type group struct {
	path        []byte // Encoded.
	size, armed int
	// behind counts the members that the change has yet to reach; 0 between rounds.
	behind int
	round  uint32 // Counted from 1.
	// unreached is a member's slot. The change has reached all before it.
	unreached int
	start     time.Duration
	writing   bool
	// registered says whether the writer's latest list has the ephemeral child.
	registered bool
}

type watchState uint8

const (
	arming watchState = iota
	armed
	fired // And waiting for the round to end, so that re-arming does not delay other deliveries.
)

type member struct {
	state watchState
	// notified says that the next read must show a version above this one.
	notified bool
	version  uint32
	// reachedIn is the latest round whose change has come to it.
	reachedIn uint32
}

const instanceName = "/instance"

func newWatchers(w *engine.Worker, tree *Tree, groups int, kind stats.Kind) *watchers {
	ws := &watchers{checker: newChecker(tree), worker: w, kind: kind, groups: make([]group, groups), members: make([]member, len(w.Sessions))}
	for i := range ws.groups {
		ws.groups[i] = group{path: tree.appendKey(nil, uint32(i)), size: (len(w.Sessions) - i + groups - 1) / groups}
		if kind == stats.Discover {
			ws.groups[i].path = appendDir(nil, tree.parentPath, uint32(i))
		}
	}
	return ws
}

func (ws *watchers) groupOf(s *engine.Session) (int, *group) {
	index := s.Slot % len(ws.groups)
	return index, &ws.groups[index]
}

func (ws *watchers) Connected(s *engine.Session) {
	index, g := ws.groupOf(s)
	if ws.members[s.Slot].state == armed {
		g.armed--
	}
	if s.Slot == index {
		g.writing = false
	}
	ws.arm(s)
	if g.behind > 0 {
		ws.worker.Failed(s, ws.kind, "ConnectionLoss")
		ws.worker.Unanswered(s, ws.kind, g.start)
		ws.endRound(index)
	}
}

// Unfinished counts an unfinished round once, for the first member that its change has not reached.
func (ws *watchers) Unfinished(s *engine.Session) (stats.Kind, time.Duration, bool) {
	_, g := ws.groupOf(s)
	if g.behind == 0 {
		return 0, 0, false
	}
	for ws.members[g.unreached].reachedIn == g.round {
		g.unreached += len(ws.groups)
	}
	return ws.kind, g.start, s.Slot == g.unreached
}

func (ws *watchers) arm(s *engine.Session) {
	ws.members[s.Slot].state = arming
	if !s.Up {
		return // Connected will arm it.
	}
	r := engine.Request{Start: ws.worker.Now, Op: jute.OpGetData, Kind: ws.kind}
	if ws.kind == stats.Discover {
		r.Op = jute.OpGetChildren2
	}
	_, g := ws.groupOf(s)
	ws.worker.End(jute.AppendBool(append(ws.worker.Begin(s, r), g.path...), true))
}

func (ws *watchers) endRound(index int) {
	ws.groups[index].behind = 0
	for slot := index; slot < len(ws.members); slot += len(ws.groups) {
		if ws.members[slot].state == fired {
			ws.arm(&ws.worker.Sessions[slot])
		}
	}
}

// reached notes that the round's change has come to s. The round counts for the server of the last member.
func (ws *watchers) reached(s *engine.Session) {
	index, g := ws.groupOf(s)
	ws.members[s.Slot].reachedIn = g.round
	g.behind--
	if g.behind == 0 {
		ws.worker.Done(s, ws.kind, g.start)
		ws.endRound(index)
	}
}

func (ws *watchers) Next(s *engine.Session, start time.Duration) {
	w := ws.worker
	index, g := ws.groupOf(s)
	writer := &w.Sessions[index]
	if g.armed < g.size || g.behind > 0 || g.writing || !writer.Up {
		return
	}
	g.behind, g.start, g.writing = g.size, start, true
	g.round, g.unreached = g.round+1, index
	r := engine.Request{Start: start, Kind: ws.kind, Key: ws.members[index].version}
	switch {
	case ws.kind == stats.Fanout:
		r.Op = jute.OpSetData
		if ws.tree.tagged() {
			ws.writes++
			r.Tag = ws.writes
		}
		w.End(ws.tree.appendSet(w.Begin(writer, r), uint32(index), r.Tag))
	case g.registered:
		r.Op = jute.OpDelete
		w.End(jute.AppendInt32(appendChild(w.Begin(writer, r), g.path, instanceName), int32(jute.AnyVersion)))
	default:
		r.Op = jute.OpCreate
		b := appendChild(w.Begin(writer, r), g.path, instanceName)
		w.End(ws.tree.appendCreateEnd(ws.tree.appendValue(b, 0, 0), jute.Ephemeral))
	}
}

// appendChild appends an encoded path with suffix added to it.
func appendChild[T string | []byte](b, parent []byte, suffix T) []byte {
	b, start := jute.BeginFrame(b)
	return jute.EndFrame(append(append(b, parent[4:]...), suffix...), start)
}

func (ws *watchers) Reply(s *engine.Session, r *engine.Request, header jute.ReplyHeader, body []byte) error {
	index, g := ws.groupOf(s)
	if r.Op == jute.OpGetData || r.Op == jute.OpGetChildren2 {
		if err := ws.armedBy(s, header, body); err != nil {
			return fmt.Errorf("watch on %q: %w", g.path[4:], err)
		}
		return nil
	}
	g.writing = false
	if header.Code != jute.OK {
		ws.worker.Failed(s, ws.kind, header.Code.String())
		ws.endRound(index)
		return nil
	}
	if m := ws.members[s.Slot]; m.state == armed && m.version == r.Key {
		return fmt.Errorf("the reply to a change of %q came before the notification of it", g.path[4:])
	}
	if r.Op == jute.OpSetData {
		return ws.set(uint32(index), r.Tag, body, s.LastZxid, header.Zxid)
	}
	return nil
}

func (ws *watchers) armedBy(s *engine.Session, header jute.ReplyHeader, body []byte) error {
	index, g := ws.groupOf(s)
	if header.Code != jute.OK {
		return errors.New(header.Code.String())
	}
	if len(body) < statSize {
		return jute.ErrMalformed
	}
	stat := (*rawStat)(body[len(body)-statSize:])
	version := stat.version()
	if ws.kind == stats.Fanout {
		if err := ws.get(uint32(index), body, s.LastZxid, header.Zxid); err != nil {
			return err
		}
	} else {
		instances, err := ws.list(uint32(index), body[:len(body)-statSize])
		if err != nil {
			return err
		}
		// Each arrival and departure adds one to cversion, as did the creation of each persistent child.
		version = binary.BigEndian.Uint32(stat[36:])
		if lasting := ws.tree.childrenOf(uint32(index)); uint32(instances) != (version-uint32(lasting))%2 {
			return fmt.Errorf("%d ephemeral children are listed beside %d lasting ones at cversion %d", instances, lasting, version)
		}
		if s.Slot == index {
			g.registered = instances > 0
		}
	}
	m := &ws.members[s.Slot]
	if m.notified && version <= m.version {
		return fmt.Errorf("the read after a notification shows no change from version %d", m.version)
	}
	notified := m.notified
	m.state, m.notified, m.version = armed, false, version
	g.armed++
	if ws.kind == stats.Discover && notified && g.behind > 0 {
		ws.reached(s)
	}
	return nil
}

func (ws *watchers) Event(s *engine.Session, event jute.EventType, path []byte) error {
	_, g := ws.groupOf(s)
	m, want := &ws.members[s.Slot], jute.NodeDataChanged
	if ws.kind == stats.Discover {
		want = jute.NodeChildrenChanged
	}
	if m.state != armed || event != want || !bytes.Equal(path, g.path[4:]) {
		return unwatchedError(event, path)
	}
	m.state, m.notified = fired, true
	g.armed--
	if ws.kind == stats.Fanout && g.behind > 0 {
		ws.reached(s)
	} else {
		ws.arm(s)
	}
	return nil
}
