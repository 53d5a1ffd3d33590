package sim

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// loggedTxn is a txn that some server has begun to log. It may never be committed.
type loggedTxn struct {
	txn.Txn
	payload []byte
	// loggedAt is when the first server did so.
	loggedAt instant
}

// leadership is one server's time as the one that orders writes.
type leadership struct {
	server *server
	began  instant
	// base is the zxid that its first txn follows.
	base jute.Zxid
}

func (w *world) noteLogged(payload []byte) {
	zxid := txn.ZxidOf(payload)
	// A standalone server gives a zxid out again if a power cut took it before any client had seen it.
	if known := w.logged[zxid]; known != nil && !w.scenario.isStandalone() {
		if !bytes.Equal(known.payload, payload) {
			w.failf("%w: two different txns have zxid %v", errDiverged, zxid)
		}
		return
	}
	x := &loggedTxn{payload: bytes.Clone(payload), loggedAt: w.now}
	if err := x.Decode(x.payload); err != nil {
		w.failf("%w: %w", errDiverged, err)
	}
	w.logged[zxid] = x
	if x.Type == jute.OpCloseSession {
		w.wakeTooLate(x.Session)
	}
}

// leadershipOf returns that in which x was proposed.
func (w *world) leadershipOf(x *loggedTxn) leadership {
	if !w.scenario.isStandalone() {
		return w.leaders[x.Zxid.Epoch()]
	}
	later := sort.Search(len(w.starts), func(i int) bool { return w.starts[i].began > x.loggedAt })
	return w.starts[later-1]
}

// history is the committed txns, in order. A position in it is the number of txns that have been applied.
type history []*loggedTxn

// historyThrough follows the txns back from last, which the servers have agreed on at the end of a run.
// Whatever a client has seen at any time must be part of this one history.
func (w *world) historyThrough(last jute.Zxid) (history, error) {
	var h history
	for zxid := last; zxid != 0; {
		switch x := w.logged[zxid]; {
		case zxid.Counter() == 0 && w.scenario.isStandalone():
			w.count("standalone counter carried into the epoch")
			// A start at the last counter takes one more.
			for zxid = jute.NewZxid(zxid.Epoch()-1, w.scenario.epochLength); w.logged[zxid+1] != nil; {
				zxid++
			}
		case zxid.Counter() == 0:
			zxid = w.leaders[zxid.Epoch()].base
		case x == nil:
			return nil, fmt.Errorf("%w: no server has logged %v", errDiverged, zxid)
		default:
			h = append(h, x)
			zxid--
		}
	}
	slices.Reverse(h)
	return h, nil
}

// positionOf returns false for a txn that was not committed. The start of an epoch names the state before its first txn.
func (h history) positionOf(zxid jute.Zxid) (position int, committed bool) {
	position = sort.Search(len(h), func(i int) bool { return h[i].Zxid > zxid })
	return position, zxid.Counter() == 0 || position > 0 && h[position-1].Zxid == zxid
}
