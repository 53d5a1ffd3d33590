package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rookery/jute"
)

// watcher follows one connection's watches through the history.
//
// Between two replies a client must get exactly the events of the txns between their zxids.
// That one rule says that no event is lost, doubled, or seen after the data that it announces.
type watcher struct {
	*checker
	connection *connection
	watches    watchSet
	// position is that of the last reply, and since is when its request was sent.
	position int
	since    instant
}

func newWatcher(c *checker, conn *connection) *watcher {
	return &watcher{checker: c, connection: conn, watches: watchSet{}, since: conn.handshake.sentAt}
}

// checkEvents checks those that came just before the reply to r, which is at position.
func (w *watcher) checkEvents(r *request, position int) error {
	var before watchSet
	wasHeld := len(w.watches) > 0 && w.connection.server.stoppedServingBetween(w.since, r.repliedAt)
	if wasHeld {
		before = maps.Clone(w.watches)
	}
	want, persistent := w.fireThrough(position)
	if r.kind == jute.OpSetWatches2 {
		want = append(want, w.watches.restore(&r.operation, w.model, position)...)
		w.world.reached["event missed between two connections"] += len(want)
	}
	switch {
	case w.sameEvents(r.events, want):
		if wasHeld && len(want) > 0 && w.world.scenario.limits.Withheld == withholdNothing {
			w.world.count("events inferred for a held connection")
		} else if wasHeld && len(want) > 0 {
			w.world.count("events withheld from a held connection")
		}
	case wasHeld && w.couldBeInferred(r.events, before, position) && maps.Equal(before, w.watches) && containsAll(r.events, persistent):
		w.world.count("inferred events that differ from those of the txns")
	default:
		return fmt.Errorf("%w: before it came %v, and should have come %v", errEvents, r.events, want)
	}
	w.position, w.since = position, r.sentAt
	w.world.reached["events checked"] += len(want)
	return nil
}

// checkLastEvents checks those after the last reply. The end of the connection may have cut them short.
func (w *watcher) checkLastEvents() error {
	conn, got := w.connection, w.connection.events
	// Only the reply to setWatches says at which zxid it ran. A read-only server may be outside the history.
	if len(got) == 0 || conn.isReadOnly || conn.unanswered() > 0 && conn.requests[conn.answered].kind == jute.OpSetWatches2 {
		return nil
	}
	before, last := maps.Clone(w.watches), got[len(got)-1].zxid
	position, _ := w.history.positionOf(last)
	want, _ := w.fireThrough(position)
	ofLastTxn := func(c change) bool { return c.zxid == last }
	switch {
	case containsAll(want, got) && len(got) <= len(want) &&
		w.sameEvents(slices.DeleteFunc(slices.Clone(got), ofLastTxn), slices.DeleteFunc(slices.Clone(want), ofLastTxn)):
	case conn.server.stoppedServingBetween(w.since, conn.heardAt) && w.couldBeInferred(got, before, len(w.history)):
	default:
		return fmt.Errorf("%w: after the last reply came %v, which is not the start of %v", errEvents, got, want)
	}
	return nil
}

// fireThrough returns the events of the txns up to position, and again those that a persistent watch fires.
func (w *watcher) fireThrough(position int) (events, persistent []change) {
	for p := w.position + 1; p <= position && len(w.watches) > 0; p++ {
		for _, c := range w.model.changes[p] {
			fired := w.watches.fire(c)
			if fired != 0 {
				events = append(events, c)
			}
			if fired&^oneShotWatches != 0 {
				persistent = append(persistent, c)
			}
		}
	}
	return events, persistent
}

// sameEvents lets the ephemerals of one session go in any order.
func (w *watcher) sameEvents(got, want []change) bool {
	return slices.Equal(got, want) || slices.Equal(w.withEphemeralsSorted(got), w.withEphemeralsSorted(want))
}

func (w *watcher) withEphemeralsSorted(events []change) []change {
	events = slices.Clone(events)
	for start, end := 0, 0; start < len(events); start = end {
		for end < len(events) && events[end].zxid == events[start].zxid {
			end++
		}
		if x := w.world.logged[events[start].zxid]; x != nil && x.Type == jute.OpCloseSession {
			slices.SortFunc(events[start:end], func(a, b change) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.kind, b.kind)) })
		}
	}
	return events
}

// couldBeInferred is the weaker rule for a server that has worked events out from its tree, after an election. As
// with setWatches, a watch may then report a later change than the first. Each event must be true and must fire a watch.
func (w *watcher) couldBeInferred(events []change, watches watchSet, position int) bool {
	for _, event := range events {
		isLike := func(c change) bool { return c.kind == event.kind && c.path == event.path }
		happened := slices.ContainsFunc(w.model.changes[w.position+1:position+1], func(changes []change) bool { return slices.ContainsFunc(changes, isLike) })
		if !happened || watches.fire(event) == 0 {
			return false
		}
	}
	return true
}

func containsAll(events, part []change) bool {
	return !slices.ContainsFunc(part, func(c change) bool { return !slices.Contains(events, c) })
}

func (c change) String() string {
	return fmt.Sprintf("%s %s at %v", [...]string{"?", "created", "deleted", "data changed", "children changed"}[c.kind], c.path, c.zxid)
}
