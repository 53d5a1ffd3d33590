package frontend

import (
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func times(count int, request zktest.Request) []zktest.Request {
	return slices.Repeat([]zktest.Request{request}, count)
}

// connectHeavy returns clients that have shown what they are.
func (r *rig) connectHeavy(count int) (clients []*client) {
	for range count {
		c := r.connect()
		c.send(times(200, getA)...)
		c.Got, clients = nil, append(clients, c)
	}
	return clients
}

func TestALightClientWaitsForOneSliceOfHeavyOnes(t *testing.T) {
	r := inService(t, madeA)
	heavy, light := r.connectHeavy(100), r.connect()
	for _, c := range heavy {
		c.Unread = stagetest.Frames(times(200, getA)...)
	}
	light.Unread = stagetest.Frames(getA)
	r.RunBatch()
	stagetest.Equal(t, "replies to the light client", len(stagetest.Replies(light.Got)), 1)
	served := len(slices.DeleteFunc(slices.Clone(heavy), func(c *client) bool { return len(c.Got) == 0 }))
	if served == 0 || served > 20 {
		t.Errorf("%d heavy clients were served in the same batch", served)
	}
	r.Run()
	for _, c := range heavy {
		stagetest.Equal(t, "replies to a heavy client", len(stagetest.Replies(c.Got)), 200)
	}
}

func TestALongTurnIsCutAtASlice(t *testing.T) {
	r := inService(t, madeA)
	r.state.Limits.Slice = 10 * workOfRequest
	c := r.connect()
	c.Unread = stagetest.Frames(times(100, getA)...)
	r.RunBatch()
	if got := len(stagetest.Replies(c.Got)); got == 0 || got > 20 {
		t.Errorf("one batch answered %d requests", got)
	}
	r.Run()
	stagetest.Equal(t, "replies", len(stagetest.Replies(c.Got)), 100)
}

func TestAHeavyClientBecomesLightAgain(t *testing.T) {
	r := inService(t, madeA)
	c := r.connectHeavy(1)[0]
	conn := r.find(r.state.Connections.Find(c.session.Session))
	stagetest.Equal(t, "heavy", conn.isHeavy(), true)
	for range 10 {
		c.send(getA)
	}
	stagetest.Equal(t, "heavy", conn.isHeavy(), false)
}

func TestHeavyWritersShareAWindowOnlyWhileALightOneWrites(t *testing.T) {
	r := inService(t, madeA)
	r.state.Limits.WriteWindow = time.Duration(len(r.state.Frontends)) * 15 * workOfWrite
	heavy, light := r.connectHeavy(4), r.connect()
	burst := func() {
		for _, c := range heavy {
			c.send(times(10, setA)...)
		}
	}
	burst()
	stagetest.Equal(t, "writes in flight with no light writer", len(r.sentOn()), 40)
	r.reply(40)

	light.send(setA)
	r.reply(1)
	burst()
	stagetest.Equal(t, "writes in flight beside one", len(r.sentOn()), 20)
	light.send(zktest.Delete("/a", -1))
	stagetest.Equal(t, "the last request in flight", r.sentOn()[20], jute.OpDelete)
	r.reply(10)
	stagetest.Equal(t, "the next to get in", r.Out.Jobs[2].Conn.Session, heavy[2].session.Session)
	r.reply(21)
	r.reply(10)

	r.Pass(lightWriterStays)
	burst()
	stagetest.Equal(t, "writes in flight once it has gone", len(r.sentOn()), 40)
}
