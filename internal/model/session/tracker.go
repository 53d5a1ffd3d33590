package session

import (
	"math"
	"time"

	"rookery/internal/flatmap"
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
	sessions flatmap.Map[jute.SessionID, tracked]
	// buckets are lists and not maps, so that sessions expire in the same order in every run. A session that
	// has left a bucket stays listed there, for one timeout at most.
	buckets map[slotNumber][]jute.SessionID
	// spare is the last bucket's memory. The next new one takes it, so that idle sessions make no garbage.
	spare []jute.SessionID
	storm storm
}

// slotNumber goes round, which takes far longer than any timeout.
type slotNumber uint32

func (n slotNumber) isAfter(other slotNumber) bool { return int32(n-other) > 0 }

type tracked struct {
	// bucket is after due only while a storm spares the session, which it does until lastChance.
	due, lastChance, bucket slotNumber
	route                   Route
}

// NewTracker returns a Tracker whose Advance will be called about once a slot.
func NewTracker(slot time.Duration) *Tracker {
	return &Tracker{slot: slot, buckets: map[slotNumber][]jute.SessionID{}}
}

// Reserve makes room for that many sessions.
func (t *Tracker) Reserve(sessions int) { t.sessions.Reserve(sessions) }

// Slot returns the time between calls of Advance.
func (t *Tracker) Slot() time.Duration { return t.slot }

// Add starts to track a session, with a full timeout.
func (t *Tracker) Add(id jute.SessionID, timeoutMillis int32, route Route) {
	s := tracked{route: route}
	s.renew(t.now, t.slotsOf(timeoutMillis))
	t.addToBucket(id, &s, s.due)
	t.sessions.Set(id, s)
}

// Remove forgets a session.
func (t *Tracker) Remove(id jute.SessionID) { t.sessions.Delete(id) }

// Len returns the number of live sessions.
func (t *Tracker) Len() int { return t.sessions.Len() }

// Has reports whether a session is live.
func (t *Tracker) Has(id jute.SessionID) bool { return t.sessions.Find(id) != nil }

// Touch gives a session a full timeout from now, and reports whether it is live.
func (t *Tracker) Touch(id jute.SessionID, timeoutMillis int32) bool {
	s := t.sessions.Find(id)
	if s == nil {
		return false
	}
	if timeout := s.lastChance - s.due; !s.due.isAfter(t.now + timeout/lastPart) {
		t.storm.noteSaved(t.now)
	}
	s.renew(t.now, t.slotsOf(timeoutMillis))
	if s.bucket.isAfter(s.due) { // A resume shortened the timeout.
		t.addToBucket(id, s, s.due)
	}
	return true
}

// Resume is Touch for a session that has reconnected. It makes route the only one accepted.
func (t *Tracker) Resume(id jute.SessionID, timeoutMillis int32, route Route) bool {
	live := t.Touch(id, timeoutMillis)
	if live {
		t.sessions.Find(id).route = route
	}
	return live
}

// Check returns OK if a session may write through route, and otherwise SessionExpired or SessionMoved.
func (t *Tracker) Check(id jute.SessionID, route Route) jute.Code {
	switch s := t.sessions.Find(id); {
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
		t.storm.advance(t.now)
		for _, id := range t.buckets[t.now] {
			switch s := t.sessions.Find(id); {
			case s == nil, s.bucket != t.now:
			case s.due.isAfter(t.now):
				t.addToBucket(id, s, s.due)
			case t.storm.isUnderWay && s.lastChance.isAfter(t.now):
				t.addToBucket(id, s, t.now+min(reprieve, s.lastChance-t.now))
			default:
				t.sessions.Delete(id)
				expired = append(expired, id)
			}
		}
		if done := t.buckets[t.now]; len(done) > cap(done)/4 {
			t.spare = done[:0]
		}
		delete(t.buckets, t.now)
	}
	return expired
}

// slotsOf rounds up, and allows for the time since the last Advance, so that no session expires early.
func (t *Tracker) slotsOf(timeoutMillis int32) slotNumber {
	wait := t.partial + time.Duration(max(timeoutMillis, 0))*time.Millisecond
	return slotNumber(min((wait+t.slot-1)/t.slot+2, math.MaxInt32))
}

func (s *tracked) renew(now, timeout slotNumber) { s.due, s.lastChance = now+timeout, now+2*timeout }

func (t *Tracker) addToBucket(id jute.SessionID, s *tracked, bucket slotNumber) {
	s.bucket = bucket
	listed := t.buckets[bucket]
	if listed == nil {
		listed, t.spare = t.spare, nil
	}
	t.buckets[bucket] = append(listed, id)
}
