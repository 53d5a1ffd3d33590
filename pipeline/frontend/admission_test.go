package frontend

import (
	"slices"
	"testing"
	"time"
	"unsafe"

	"rookery/internal/model/session"
	"rookery/internal/ratelimit"
	"rookery/internal/replication"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

func (r *rig) greetAnew() *client { return r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis}) }

func (r *rig) greetAgain(id jute.SessionID) *client {
	password := r.state.Passwords.Load().Issue(id, session.Java)
	return r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis, Session: id, Password: password[:]})
}

func (r *rig) wasHeard(id jute.SessionID) bool {
	return slices.ContainsFunc(r.state.TakeTouches(&r.state.Heard, r.Now), func(t replication.Touch) bool { return t.Session == id })
}

func (r *rig) wantSentOn(ops ...jute.Op) {
	r.t.Helper()
	if got := r.sentOn(); !slices.Equal(got, ops) {
		r.t.Fatalf("%v are in flight, want %v", got, ops)
	}
}

func TestInAStormTheConnectedGoFirstAndThenThoseThatResume(t *testing.T) {
	r := inService(t)
	r.state.Limits.Handshakes = 1
	connected := r.connect()
	r.greetAnew()
	fresh := r.greetAnew()
	for id := range jute.SessionID(resumesPerNew + 1) {
		r.greetAgain(id + 1)
	}
	connected.send(setA)
	r.wantSentOn(jute.OpCreateSession, jute.OpSetData)
	for range 2 {
		stagetest.Equal(t, "a waiting session counts as alive", r.wasHeard(resumesPerNew), true)
	}

	r.decide(message.AcceptHandshake)
	r.reply(1)
	for range resumesPerNew {
		r.wantSentOn(request.OpResume)
		r.decide(message.AcceptHandshake)
	}
	r.wantSentOn(jute.OpCreateSession)
	r.decide(message.AcceptHandshake)
	stagetest.Equal(t, "the new session's handshake", fresh.handshake(), "accepted")
	r.wantSentOn(request.OpResume)
}

func TestHandshakesThatWereGivenUpDoNotPileUp(t *testing.T) {
	r := inService(t)
	r.state.Limits.Handshakes = 1
	r.greetAnew()
	for range 100 {
		r.greetAnew().Conn.Close(errDismissed)
	}
	if waiting := r.handshakes.fresh.Len(); waiting > 2 {
		t.Errorf("%d closed connections still wait", waiting)
	}
	r.decide(message.AcceptHandshake)
	r.wantSentOn()
}

func TestAThrottledClientIsClosedWithNoReplyAndKeepsItsSession(t *testing.T) {
	r := inService(t)
	r.options.Throttle = ratelimit.NewThrottle(ratelimit.ThrottleSettings{Tokens: 1, FillCount: 1, FillTime: time.Second, FreezeMillis: -1}, r.Now, 1)
	r.connect()
	stranger := r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis, Session: 7})
	stagetest.Equal(t, "a wrong password counts as life", r.wasHeard(7), false)
	for _, c := range []*client{stranger, r.greetAnew(), r.greetAgain(7)} {
		stagetest.Equal(t, "handshake", c.handshake(), "no reply")
		c.wantClosed(errThrottled)
	}
	stagetest.Equal(t, "the right password counts as life", r.wasHeard(7), true)

	r.Now += time.Second
	r.greetAgain(7)
	r.wantSentOn(request.OpResume)
}

func TestTheCountOfPausedConnectionsFollowsTheirWaits(t *testing.T) {
	r := inService(t)
	r.state.Limits.Handshakes = 1
	paused := func() [2]int64 {
		counts := NoPauses()
		r.countPauses(counts)
		return [2]int64{counts[byOwnRequests].Value, counts[byServerLoad].Value}
	}
	first, second := r.greetAnew(), r.greetAnew()
	r.greetAnew()
	stagetest.Equal(t, "in flight, and waiting", paused(), [2]int64{1, 2})
	first.Conn.Close(errDismissed)
	second.Conn.Close(errDismissed)
	r.settle()
	stagetest.Equal(t, "after two have closed", paused(), [2]int64{0, 1})
	r.decide(message.AcceptHandshake)
	r.decide(message.AcceptHandshake)
	stagetest.Equal(t, "at the end", paused(), [2]int64{})
}

// The allocator's next size is 320 bytes, which is 31 MiB more for a million.
func TestAConnectionStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(connection{}); size > 288 {
		t.Errorf("a connection takes %d bytes", size)
	}
}
