package script

import (
	"bytes"
	"fmt"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
	"rookery/loadgen/stats"
)

// singleWatch is the state of MixConfig.Watch on a session. That watch is set again
// by the next get that the mix chooses, so it adds no request to the load.
type singleWatch struct {
	fired bool
	// setAt is the mzxid of the watched key when the watch was set, or 0 while none is known to be.
	setAt jute.Zxid
}

// watchTag marks a get that sets the watch. The first on a connection is not measured.
const watchTag = 1

func (m *mix) watchedKey(s *engine.Session) uint32 { return uint32(s.Index % m.treeOf("").Znodes) }

func (m *mix) resetSingleWatch(s *engine.Session) {
	if m.config.Watch {
		m.sessions[s.Slot].single = singleWatch{fired: true}
		m.send(s, &engine.Request{Start: m.worker.Now, Kind: stats.Get, Step: m.singleWatchStep})
	}
}

// takeForSingleWatch turns a plain get into the one that sets the watch, if that is due.
func (m *mix) takeForSingleWatch(s *engine.Session, r *engine.Request) bool {
	watch := &m.sessions[s.Slot].single
	if !watch.fired || r.Kind != stats.Get {
		return false
	}
	r.Key, r.Tag, watch.fired = m.watchedKey(s), watchTag, false
	return true
}

// checkSingleWatch checks, by a Stat of the watched key, that a session hears of a change before it sees it.
func (m *mix) checkSingleWatch(s *engine.Session, r *engine.Request, st *step, body []byte) error {
	if r.Kind > stats.Exists || r.Key != m.watchedKey(s) {
		return nil
	}
	watch, stat := &m.sessions[s.Slot].single, (*rawStat)(body[len(body)-statSize:])
	if watch.setAt != 0 && stat.mzxid() > watch.setAt {
		return fmt.Errorf("the change at %v was seen before the notification of it", stat.mzxid())
	}
	if st.verb == operation.Get && r.Tag == watchTag && !watch.fired {
		watch.setAt = stat.mzxid()
	}
	return nil
}

func (m *mix) singleWatchFired(s *engine.Session, event jute.EventType, path []byte) error {
	watch := &m.sessions[s.Slot].single
	m.expected = m.treeOf("").appendKey(m.expected[:0], m.watchedKey(s))
	if watch.fired || event != jute.NodeDataChanged || !bytes.Equal(path, m.expected[4:]) {
		return unwatchedError(event, path)
	}
	*watch = singleWatch{fired: true}
	return nil
}
