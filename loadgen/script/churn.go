package script

import (
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/stats"
)

// Ramp replaces all of one worker's sessions with new ones, again and again,
// and times each from its dial to its handshake.
func Ramp(w *engine.Worker) engine.Script { return &ramp{newWaves(w, stats.Connect)} }

// Storm breaks all of one worker's connections, again and again, and times each
// session from the break until it has resumed and set its watch again.
func Storm(tree *Tree) func(*engine.Worker) engine.Script {
	return func(w *engine.Worker) engine.Script { return &storm{waves: newWaves(w, stats.Reconnect), tree: tree} }
}

// waves disconnects all sessions together, and again whenever all have reconnected.
type waves struct {
	worker  *engine.Worker
	kind    stats.Kind
	away    []bool
	missing int
	start   time.Duration
}

func newWaves(w *engine.Worker, kind stats.Kind) waves {
	return waves{worker: w, kind: kind, away: make([]bool, len(w.Sessions))}
}

func (w *waves) next(start time.Duration, sendAway func(*engine.Session)) {
	if w.missing > 0 {
		return
	}
	w.start, w.missing = start, len(w.away)
	for slot := range w.away {
		w.away[slot] = true
		if s := &w.worker.Sessions[slot]; s.Up {
			sendAway(s)
		}
	}
}

// back says whether s is returning from this wave.
func (w *waves) back(s *engine.Session) bool {
	if !w.away[s.Slot] {
		return false
	}
	w.away[s.Slot] = false
	w.missing--
	return true
}

func (w *waves) Unfinished(s *engine.Session) (stats.Kind, time.Duration, bool) {
	return w.kind, w.start, w.away[s.Slot]
}

func (w *waves) Event(_ *engine.Session, event jute.EventType, path []byte) error {
	return unwatchedError(event, path)
}

type ramp struct{ waves }

func (r *ramp) Connected(s *engine.Session) {
	if r.back(s) {
		r.worker.Done(s, stats.Connect, s.DialedAt)
	}
}

func (r *ramp) Next(_ *engine.Session, start time.Duration) { r.next(start, r.worker.CloseSession) }

// Reply has nothing to do: the engine handles closeSession, the only request.
func (r *ramp) Reply(*engine.Session, *engine.Request, jute.ReplyHeader, []byte) error { return nil }

type storm struct {
	waves
	tree *Tree
}

func (st *storm) Connected(s *engine.Session) {
	b := st.worker.Begin(s, engine.Request{Start: st.worker.Now, Op: jute.OpSetWatches, Kind: stats.Reconnect})
	b = st.tree.appendKey(jute.AppendInt32(jute.AppendInt64(b, s.LastZxid), int32(1)), uint32(s.Index%st.tree.Znodes))
	const none = int32(0) // Of exists watches, and of child watches.
	st.worker.End(jute.AppendInt32(jute.AppendInt32(b, none), none))
}

func (st *storm) Next(_ *engine.Session, start time.Duration) { st.next(start, st.worker.Drop) }

func (st *storm) Reply(s *engine.Session, _ *engine.Request, header jute.ReplyHeader, _ []byte) error {
	if returned := st.back(s); header.Code != jute.OK {
		st.worker.Failed(s, stats.Reconnect, header.Code.String())
	} else if returned {
		st.worker.Done(s, stats.Reconnect, st.start)
	}
	return nil
}
