package frontend

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/testing/fakeloop"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
	"rookery/reactor"
)

const timeoutMillis = 8000

// rig is the first of two frontends, on a loop with no sockets. The test plays the later stages, and Out gathers for it.
type rig struct {
	*Frontend
	fakeloop.Poller
	// tracing is that of the next Service.
	tracing     replication.Tracing
	lastService *message.Service
	t           testing.TB
}

// newRig returns a frontend that has not been given a Service.
func newRig(t testing.TB) *rig {
	r, state := &rig{t: t}, stagetest.NewState(t)
	group := reactor.NewGroup(reactor.Options{
		Loops: 1, Logger: state.Logger, Now: func() scheduler.Instant { return r.Now }, MaxUnsent: 1 << 24, MaxUnsentInAll: 1 << 26, MaxUnfinishedInAll: 1 << 26,
	})
	state.RoomLine.Available = group.HasRoom
	r.Frontend = New(state, Options{
		MaxBuffer: 1 << 20, MinSessionTimeout: 4 * time.Second, MaxSessionTimeout: 40 * time.Second, HandshakeTimeout: 10 * time.Second,
		MaxRequestsInFlight: 100, MaxWatchBytes: 1 << 20,
		CommandLength: func(input []byte) int {
			if bytes.HasPrefix(input, []byte("ruok")) {
				return len("ruok")
			}
			return 0
		},
	}, 0, group.Loops()[0])
	r.loop.SetHandler(r)
	r.Attach(t, group)
	return r
}

// inService returns a frontend of a member of an ensemble, whose tree has what the ops make.
func inService(t testing.TB, ops ...txn.Op) *rig {
	r := newRig(t)
	r.change(ops...)
	r.serve()
	return r
}

func (r *rig) Woken() { r.Step() }

func (r *rig) settle() {
	r.loop.Wake()
	r.Run()
}

func (r *rig) tell(commands ...message.ForFrontend) {
	for _, command := range commands {
		r.Tell(command)
	}
	r.settle()
}

func (r *rig) serve() {
	r.serveAs(message.Service{Writes: message.WritesForwarded, Tracing: r.tracing})
}

func (r *rig) serveAs(service message.Service) {
	r.lastService = &service
	r.tell(message.ServeClients{Service: r.lastService})
}

func (r *rig) holdAll() { r.tell(message.PauseClients{}, message.HoldClients{Ended: r.lastService}) }

// change applies txns, and does not wake the loop.
func (r *rig) change(ops ...txn.Op) { stagetest.Apply(r.t, r.state, stagetest.Next(r.state, ops...)) }

func (r *rig) changeFor(id jute.SessionID, op txn.Op) {
	stagetest.Apply(r.t, r.state, stagetest.Batch(stagetest.Txn(r.state.Watermarks.Applied.Get()+1, id, 0, op)))
}

func (r *rig) post(fill func(*shared.Contents, *message.Result)) {
	contents, result := r.state.Tree.Write()
	fill(contents, result)
	r.state.Tree.EndWrite(result)
	r.settle()
}

// sentOn returns the opcodes of the requests that are in flight and unanswered.
func (r *rig) sentOn() (ops []jute.Op) {
	for _, job := range r.Out.Jobs {
		for frames := job.Unanswered; len(frames) > 0; {
			var next request.Request
			next, frames = request.Next(frames)
			ops = append(ops, next.Op)
		}
	}
	return ops
}

// reply gives the oldest requests in flight a reply of OK, at zxid 0.
func (r *rig) reply(count int) {
	r.post(func(_ *shared.Contents, result *message.Result) {
		for range count {
			job := r.Out.Jobs[0]
			oldest, _ := request.Next(job.Unanswered)
			result.AddReply(job.Conn, request.AppendReply(result.Bytes, oldest.Xid, 0, jute.OK))
			r.moveOn(result)
		}
	})
}

// decide answers the oldest request in flight with something other than a reply.
func (r *rig) decide(action message.Action) {
	r.post(func(_ *shared.Contents, result *message.Result) {
		result.Deliver(r.Out.Jobs[0].Conn, action)
		r.moveOn(result)
	})
}

func (r *rig) moveOn(result *message.Result) {
	job := r.Out.Jobs[0]
	_, job.Unanswered = request.Next(job.Unanswered)
	if len(job.Unanswered) == 0 {
		result.EndJob(job.Conn)
		r.Out.Jobs = r.Out.Jobs[1:]
	}
}

type client struct {
	*fakeloop.Socket
	t testing.TB
	// session is the reply to its handshake, once that has been read.
	session jute.ConnectReply
}

func (r *rig) dial() *client { return &client{Socket: r.Connect(math.MaxInt), t: r.t} }

func (r *rig) greet(connect jute.ConnectRequest) *client {
	c := r.dial()
	frame, start := jute.BeginFrame(nil)
	c.Write(string(jute.EndFrame(connect.Append(frame), start)))
	return c
}

// connect returns a client with a new session. Unless that is local, it takes a zxid.
func (r *rig) connect() *client {
	c := r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis})
	if !r.state.Local.Enabled() {
		r.changeFor(r.Out.Jobs[0].Conn.Session, stagetest.CreateSession)
		r.decide(message.AcceptHandshake)
	}
	stagetest.Equal(r.t, "handshake", c.handshake(), "accepted")
	return c
}

// handshake takes the reply to the connect request, if there is one.
func (c *client) handshake() string {
	frame, rest, err := jute.NextFrame(c.Got, math.MaxInt32)
	if err != nil {
		return "no reply"
	}
	d := jute.NewDecoder(frame)
	c.session.Decode(&d)
	c.Got = rest
	if c.session.TimeoutMillis == 0 {
		return "expired"
	}
	return "accepted"
}

func (c *client) send(requests ...zktest.Request) { c.Write(string(stagetest.Frames(requests...))) }

// watch sets a watch, and passes over the reply.
func (c *client) watch(request zktest.Request) *client {
	c.send(request)
	c.Got = nil
	return c
}

// want takes and checks all that the client has been sent.
func (c *client) want(lines ...string) {
	c.t.Helper()
	stagetest.Want(c.t, stagetest.Replies(c.Got), lines...)
	c.Got = nil
}

// wantClosed takes nil for a connection that must be open.
func (c *client) wantClosed(reason error) {
	c.t.Helper()
	if !errors.Is(c.Reason, reason) || c.Conn.IsOpen() != (reason == nil) {
		c.t.Errorf("the reason for closing is %v, want %v", c.Reason, reason)
	}
}

var (
	setA, getA, watchA = zktest.SetData("/a", nil, -1), zktest.GetData("/a", false), zktest.GetData("/a", true)
	madeA, changedA    = stagetest.Create("/a"), stagetest.SetData("/a", "new")
)
