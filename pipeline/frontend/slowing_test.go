package frontend

import (
	"slices"
	"testing"
	"time"

	"rookery/internal/ratelimit"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
)

func (r *rig) limit(text string, rate int) {
	target, err := ratelimit.ParseTarget(text)
	if err != nil {
		r.t.Fatal(err)
	}
	r.tell(message.SetRateLimits{Limits: []*ratelimit.Limit{{Rule: ratelimit.Rule{Target: target, Rate: rate}}}})
}

// takeReplies counts what the client has been sent.
func (c *client) takeReplies() int {
	count := len(stagetest.Replies(c.Got))
	c.Got = nil
	return count
}

func TestATargetGetsItsRateAndOthersDoNotWait(t *testing.T) {
	r := inService(t, madeA, stagetest.Create("/ab"))
	first, second, other := r.connect(), r.connect(), r.connect()
	r.limit("/a", 100)
	first.send(slices.Repeat([]zktest.Request{getA}, 2000)...)
	second.send(slices.Repeat([]zktest.Request{zktest.MultiRead(zktest.GetData("/ab", false), getA)}, 2000)...)
	other.send(slices.Repeat([]zktest.Request{zktest.GetData("/ab", false), zktest.Ping()}, 500)...)
	stagetest.Equal(t, "replies outside the subtree", other.takeReplies(), 1000)

	first.takeReplies()
	r.Pass(10 * time.Second)
	a, b := first.takeReplies(), second.takeReplies()
	if a+b < 980 || a+b > 1000 || min(a, b) < 90 {
		t.Errorf("in 10 s at 100 a second, the two got %d and %d replies", a, b)
	}
	r.tell(message.SetRateLimits{})
	r.Pass(time.Second)
	stagetest.Equal(t, "replies once the limit is lifted", b+second.takeReplies(), 2000)
}

func TestASlowedClientHearsFromItsServerInTime(t *testing.T) {
	r := inService(t, madeA)
	var clients []*client
	for range 50 {
		clients = append(clients, r.connect())
	}
	r.limit("192.0.2.0/24", 1)
	for _, c := range clients {
		c.send(slices.Repeat([]zktest.Request{getA}, 100)...)
	}
	for range 20 {
		r.state.TakeTouches(&r.state.Heard, r.Now)
		r.Pass(timeoutMillis * time.Millisecond / 5)
		stagetest.Equal(t, "sessions kept alive", len(r.state.TakeTouches(&r.state.Heard, r.Now)), len(clients))
		for _, c := range clients {
			if count := c.takeReplies(); count < 1 || count > 4 {
				t.Fatalf("%d replies in a fifth of the session's timeout", count)
			}
		}
	}
	for _, c := range clients {
		c.Conn.Close(errDisconnected)
	}
	r.Pass(time.Second)
	stagetest.Equal(t, "what is kept for closed connections", len(r.slowing.turns)+len(r.slowing.waiting), 0)
}

func TestARequestThatAlsoWaitsForRepliesTakesOneTurn(t *testing.T) {
	r := inService(t, madeA)
	c := r.connect()
	r.Pass(time.Second)
	r.limit("/a", 4) // That lets two go at once.
	c.send(setA, zktest.GetACL("/a"))
	stagetest.Equal(t, "sent on", slices.Equal(r.sentOn(), []jute.Op{jute.OpSetData}), true)
	r.reply(1)
	stagetest.Equal(t, "replies", c.takeReplies(), 2)
}
