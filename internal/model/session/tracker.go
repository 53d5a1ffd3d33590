package session

import (
	"time"

	"rookery/internal/replication"
	"rookery/jute"
)

// Route is the way by which a session's requests reach the leader: a learner's link, the sender of a marked stream, or Local.
type Route = replication.LinkID

// RouteOf returns the route of a request that came by a link. A marked stream keeps its route when its sender
// reconnects, and an observer's differs from that of its master.
func RouteOf(link replication.LinkID, stream replication.Stream) Route {
	const aboveEveryLink = 1 << 62
	if stream.IsMarked() {
		return aboveEveryLink | Route(stream.Sender())
	}
	return link
}

const (
	// Local is the route of the leader's own clients.
	Local Route = 0
	// Unclaimed lets the first route that is used claim the session.
	Unclaimed = ^Route(0)
)

// Tracker is a leader's list of live sessions. One goroutine owns it.
//
// It counts time in slots of a fixed length, and time passes only in Advance. Each session is in the bucket of one
// slot. A touch changes only the slot at which the session is due, which is cheap. The session moves to that slot's
// bucket later, when the time reaches the bucket that it is in.
type Tracker struct {
	slot     time.Duration
	now      slotNumber
	partial  time.Duration
	sessions map[jute.SessionID]*tracked
	// buckets are lists and not maps, so that sessions expire in the same order in every run.
	buckets map[slotNumber][]*tracked
}

type slotNumber int64

type tracked struct {
	id          jute.SessionID
	due, bucket slotNumber
	// position is its index in its bucket.
	position int
	route    Route
}

// NewTracker returns a Tracker whose Advance will be called about once a slot.
func NewTracker(slot time.Duration) *Tracker {
	return &Tracker{slot: slot, sessions: map[jute.SessionID]*tracked{}, buckets: map[slotNumber][]*tracked{}}
}

// Slot returns the time between calls of Advance.
func (t *Tracker) Slot() time.Duration { return t.slot }

// Add starts to track a session, with a full timeout.
func (t *Tracker) Add(id jute.SessionID, timeoutMillis int32, route Route) {
	t.Remove(id)
	s := &tracked{id: id, due: t.dueAfter(timeoutMillis), route: route}
	t.sessions[id] = s
	t.addToBucket(s)
}

// Remove forgets a session.
func (t *Tracker) Remove(id jute.SessionID) {
	if s := t.sessions[id]; s != nil {
		t.removeFromBucket(s)
		delete(t.sessions, id)
	}
}

// Len returns the number of live sessions.
func (t *Tracker) Len() int { return len(t.sessions) }

// Has reports whether a session is live.
func (t *Tracker) Has(id jute.SessionID) bool { return t.sessions[id] != nil }

// Touch gives a session a full timeout from now, and reports whether it is live.
func (t *Tracker) Touch(id jute.SessionID, timeoutMillis int32) bool {
	s := t.sessions[id]
	if s == nil {
		return false
	}
	s.due = t.dueAfter(timeoutMillis)
	if s.due < s.bucket { // A resume shortened the timeout.
		t.removeFromBucket(s)
		t.addToBucket(s)
	}
	return true
}

// Resume is Touch for a session that has reconnected. It makes route the only one accepted.
func (t *Tracker) Resume(id jute.SessionID, timeoutMillis int32, route Route) bool {
	live := t.Touch(id, timeoutMillis)
	if live {
		t.sessions[id].route = route
	}
	return live
}

// Check returns OK if a session may write through route, and otherwise SessionExpired or SessionMoved.
func (t *Tracker) Check(id jute.SessionID, route Route) jute.Code {
	switch s := t.sessions[id]; {
	case s == nil:
		return jute.SessionExpired
	case s.route == Unclaimed:
		s.route = route
	case s.route != route:
		return jute.SessionMoved
	}
	return jute.OK
}

// Advance lets time pass and returns the sessions that are now due, which it forgets.
//
// A call counts for two slots at most. After the server itself has stalled, its clients' pings are still unread, and
// their sessions must not expire because of that.
func (t *Tracker) Advance(elapsed time.Duration) (expired []jute.SessionID) {
	for t.partial += min(elapsed, 2*t.slot); t.partial >= t.slot; t.partial -= t.slot {
		t.now++
		for _, s := range t.buckets[t.now] {
			if s.due > t.now {
				t.addToBucket(s)
			} else {
				delete(t.sessions, s.id)
				expired = append(expired, s.id)
			}
		}
		delete(t.buckets, t.now)
	}
	return expired
}

// dueAfter rounds up, and allows for the time since the last Advance, so that no session expires early.
func (t *Tracker) dueAfter(timeoutMillis int32) slotNumber {
	wait := t.partial + time.Duration(max(timeoutMillis, 0))*time.Millisecond
	return t.now + slotNumber((wait+t.slot-1)/t.slot) + 2
}

func (t *Tracker) addToBucket(s *tracked) {
	bucket := t.buckets[s.due]
	s.bucket, s.position = s.due, len(bucket)
	t.buckets[s.due] = append(bucket, s)
}

// removeFromBucket moves the bucket's last session into the gap.
func (t *Tracker) removeFromBucket(s *tracked) {
	bucket := t.buckets[s.bucket]
	last := len(bucket) - 1
	if last == 0 {
		delete(t.buckets, s.bucket)
		return
	}
	bucket[last].position = s.position
	bucket[s.position] = bucket[last]
	bucket[last] = nil
	t.buckets[s.bucket] = bucket[:last]
}
