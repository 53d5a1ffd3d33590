package frontend

import (
	"fmt"
	"testing"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/mpsc"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
	"rookery/watch"
)

func TestAPauseTakesNoRequestsAndStillSends(t *testing.T) {
	r := inService(t, madeA)
	c := r.connect().watch(watchA)
	c.send(setA)
	r.tell(message.PauseClients{})
	c.send(getA)
	stagetest.Want(t, r.sentOn(), jute.OpSetData)
	r.change(changedA)
	r.reply(1)
	c.want("changed /a", "1: OK at 0")

	r.tell(message.HoldClients{Ended: r.lastService}) // All its jobs were answered, so it is held.
	c.wantClosed(nil)
	c.want()
	r.serve()
	c.want("1: OK at 3")
	r.Pass(time.Minute)
	c.wantClosed(nil)
	stagetest.Equal(t, "commands done", r.Out.Done, 4)
}

func TestWithoutTracingTheHoldClosesConnectionsWithUnansweredRequests(t *testing.T) {
	r := inService(t)
	c, idle := r.connect(), r.connect()
	c.send(setA, setA, getA)
	opening := r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis})
	r.tell(message.PauseClients{})
	r.reply(1)
	c.wantClosed(nil)
	kept := r.jobs.First()
	stagetest.Equal(t, "owner", kept.owner.socket, c.Conn)
	stagetest.Equal(t, "unanswered", string(kept.Unanswered), string(stagetest.Frames(setA, setA, getA)[len(stagetest.Frames(setA)):]))

	r.tell(message.HoldClients{Ended: r.lastService})
	c.want("1: OK at 0")
	c.wantClosed(errOutcomeUnknown)
	opening.wantClosed(errOutcomeUnknown)
	idle.wantClosed(nil)
	stagetest.Equal(t, "credit in use", r.state.Credits.Reserved(), mpsc.Cost{})
	stagetest.Equal(t, "sessions with a connection", r.state.Connections.Len(), 1)
}

// replaceTree gives the frontend another tree than the one that it has seen, as a SNAP does.
func (r *rig) replaceTree(with *tree.Tree) {
	r.post(func(c *shared.Contents, _ *message.Result) { c.Tree, c.Generation = with, c.Generation+1 })
}

func (r *rig) nextGeneration() {
	r.post(func(c *shared.Contents, _ *message.Result) { c.Generation++ })
}

func inTracedService(t *testing.T, ops ...txn.Op) *rig {
	r := newRig(t)
	r.tracing.Enabled = true
	r.change(ops...)
	r.serve()
	return r
}

// endSync is what apply does before the next Service: it lets go of the jobs.
func (r *rig) endSync() { r.Out.Jobs = nil }

func TestRepliesFromTheSyncAreWithheldAndTheRestIsSentAgain(t *testing.T) {
	r := inTracedService(t, madeA)
	c := r.connect().watch(watchA)
	c.send(setA, zktest.Sync("/"), zktest.CloseSession())
	opening := r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis})
	r.holdAll()
	r.change(changedA)
	r.reply(1)
	c.want()

	r.endSync()
	r.serve()
	c.want("changed /a", "1: OK at 0")
	stagetest.Want(t, r.sentOn(), jute.OpSync, jute.OpCloseSession, jute.OpCreateSession)
	r.reply(2)
	r.decide(message.AcceptHandshake)
	c.want("2: OK at 0", "3: OK at 0")
	stagetest.Equal(t, "reply", opening.handshake(), "accepted")
	opening.send(setA)
	stagetest.Want(t, r.sentOn(), jute.OpSetData)
}

func TestAWatchThatIsSetInTheSyncFiresForTheRestOfIt(t *testing.T) {
	r := inTracedService(t, madeA)
	c := r.connect()
	c.send(setA, watchA)
	r.holdAll()
	conn := r.Out.Jobs[0].Conn
	r.reply(2)
	r.post(func(_ *shared.Contents, result *message.Result) {
		d := result.Deliver(conn, message.SetWatch)
		d.Watch, d.Bytes = watch.Data, result.Keep([]byte("/a"))
		r.own.Watches.Add(1)
	})
	r.change(changedA)
	r.serve()
	c.want("1: OK at 0", "2: OK at 0", "changed /a")
}

func TestWhatTheHistoryCannotShowIsNotGuessed(t *testing.T) {
	for _, tt := range []struct {
		name string
		then func(*rig)
		// These are the reasons for closing a connection whose write the sync has answered, and one whose write it has not.
		answered, unanswered error
		idleMayWrite         bool
	}{
		{name: "a sync that stands", then: func(*rig) {}, idleMayWrite: true},
		{name: "a SNAP, or a sync taken back", then: (*rig).nextGeneration, answered: errOutcomeUnknown, unanswered: errOutcomeUnknown},
		{name: "a leader without tracing", then: func(r *rig) { r.tracing.Enabled = false }, unanswered: errOutcomeUnknown},
		{name: "one in between", then: func(r *rig) { r.tracing.After = 1 }, unanswered: errOutcomeUnknown},
		{name: "larger replies than may be withheld", then: func(r *rig) {
			r.state.Limits.BytesInFlight, r.state.Limits.Withheld = 0, 100
			r.post(func(_ *shared.Contents, result *message.Result) {
				result.AddReply(r.jobs.First().Conn, append(result.Bytes, make([]byte, 100)...))
			})
		}, answered: errOutcomeUnknown, idleMayWrite: true},
		{name: "more events than may be withheld", then: func(r *rig) {
			r.state.Limits.Withheld = 0
			r.change(changedA)
		}, answered: errOutcomeUnknown, idleMayWrite: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := inTracedService(t, madeA)
			answered, unanswered, idle := r.connect(), r.connect(), r.connect().watch(watchA)
			answered.send(setA)
			unanswered.send(setA)
			r.holdAll()
			r.reply(1)
			tt.then(r)
			r.endSync()
			r.serve()
			answered.wantClosed(tt.answered)
			unanswered.wantClosed(tt.unanswered)
			stagetest.Equal(t, "replies", len(answered.Got) > 0, tt.answered == nil)
			stagetest.Equal(t, "sent again", len(r.sentOn()) > 0, tt.unanswered == nil)
			stagetest.Equal(t, "requests in flight", r.state.Credits.Reserved().Items, int64(len(r.sentOn())))
			idle.send(setA)
			stagetest.Equal(t, "the idle one may write", idle.Conn.IsOpen(), tt.idleMayWrite)
		})
	}
}

func TestNothingIsAnsweredPastTheLease(t *testing.T) {
	r := inService(t)
	c := r.connect()
	r.state.LeaseEnd.Store(int64(r.Now + time.Second))
	r.Pass(time.Second)
	c.send(zktest.Ping())
	c.want()
	r.state.LeaseEnd.Store(int64(r.Now + time.Second))
	r.tell(message.LeaseRenewed{})
	c.want("-2: OK at 1")
}

func TestWhatEndsAHeldConnection(t *testing.T) {
	const limit = timeoutMillis * time.Millisecond / 4
	serveAs := func(service message.Service) func(*rig, *client) {
		return func(r *rig, _ *client) { r.serveAs(service) }
	}
	sendAfter := func(request zktest.Request) func(*rig, *client) {
		return func(r *rig, c *client) {
			r.serve()
			c.send(request)
		}
	}
	for _, tt := range []struct {
		name string
		then func(*rig, *client)
		want error
	}{
		{"not a quarter of its timeout", func(r *rig, _ *client) { r.Pass(limit) }, nil},
		{"any longer", func(r *rig, _ *client) { r.Pass(limit + deadlineSlack) }, message.ErrNotServing},
		{"read-only service", serveAs(message.Service{Writes: message.WritesRefused}), message.ErrNotServing},
		{"a leader that serves no client", serveAs(message.Service{Writes: message.WritesSequenced, RefusesClients: true}), message.ErrNotServing},
		{"a tree older than it has seen", func(r *rig, _ *client) {
			r.replaceTree(tree.New(tree.Options{}))
			r.serve()
		}, message.ErrNotServing},
		{"the end of its session", func(r *rig, c *client) {
			r.post(func(_ *shared.Contents, result *message.Result) {
				result.Deliver(r.state.Connections.Find(c.session.Session), message.SessionEnded)
			})
			r.serve()
		}, errSessionEnded},
		{"a new tree without its session", func(r *rig, c *client) {
			r.changeFor(c.session.Session, stagetest.CloseSession)
			r.nextGeneration()
			r.serve()
		}, errSessionEnded},
		{"its first write, without tracing", sendAfter(setA), errOwnerUnknown},
		{"not closeSession", sendAfter(zktest.CloseSession()), nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := inService(t)
			c := r.connect()
			r.holdAll()
			tt.then(r, c)
			c.wantClosed(tt.want)
			c.want()
		})
	}
	t.Run("CloseAll", func(t *testing.T) {
		r := inService(t)
		c := r.connect()
		r.tell(message.PauseClients{}, message.HoldClients{Ended: r.lastService, CloseAll: true})
		c.wantClosed(message.ErrNotServing)
	})
}

func TestANewHandshakeWaitsOnlyForAYoungElection(t *testing.T) {
	r := inService(t)
	r.holdAll()
	hasty := r.greet(jute.ConnectRequest{TimeoutMillis: 800})
	patient := r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis})
	r.Pass(electionGrace)
	hasty.wantClosed(message.ErrNotServing)
	r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis}).wantClosed(message.ErrNotServing)
	stagetest.Want(t, r.sentOn())
	r.serve()
	r.decide(message.AcceptHandshake)
	stagetest.Equal(t, "reply", patient.handshake(), "accepted")
}

// A frontend keeps the changes for held connections. If they are too many, or the tree has been replaced, it infers them from the tree.
func TestEventsMissedDuringAnElection(t *testing.T) {
	type ops = []txn.Op
	madeB, deletedA := stagetest.Create("/b"), stagetest.Delete("/a")
	persistent := zktest.AddWatch("/a", zktest.Persistent)
	tests := []struct {
		name    string
		watch   zktest.Request
		changes ops
		want    []string
		// unknown means that the tree alone cannot tell.
		unknown bool
	}{
		{name: "a change of value", watch: watchA, changes: ops{changedA, changedA}, want: []string{"changed /a"}},
		{name: "a change elsewhere", watch: watchA, changes: ops{madeB}},
		{name: "a deletion", watch: watchA, changes: ops{deletedA}, want: []string{"deleted /a"}},
		{name: "a node that came back", watch: watchA, changes: ops{deletedA, madeA}, want: []string{"deleted /a"}},
		{name: "a new child", watch: zktest.GetChildren("/", true), changes: ops{madeB}, want: []string{"children of /"}},
		{name: "a creation", watch: zktest.Exists("/b", true), changes: ops{madeB}, want: []string{"created /b"}},
		{name: "a node that stayed away", watch: zktest.Exists("/b", true), changes: ops{changedA}},
		{name: "a node that came and went", watch: zktest.Exists("/b", true), changes: ops{madeB, stagetest.Delete("/b")}, want: []string{"created /b"}, unknown: true},
		{name: "a persistent watch on an unchanged node", watch: persistent, changes: ops{madeB}},
		{name: "a persistent watch on a changed one", watch: persistent, changes: ops{changedA, changedA}, want: []string{"changed /a", "changed /a"}, unknown: true},
		{name: "a recursive watch", watch: zktest.AddWatch("/", zktest.Recursive), changes: ops{madeB}, want: []string{"created /b"}, unknown: true},
	}
	for _, tt := range tests {
		for _, how := range []string{"withheld", "too many", "new tree"} {
			t.Run(tt.name+"/"+how, func(t *testing.T) {
				r := inService(t, madeA)
				c := r.connect().watch(tt.watch)
				if how == "too many" {
					r.state.Limits.Withheld = 0
				}
				r.holdAll()
				r.change(tt.changes...)
				if how == "new tree" { // No change of that tree is ever posted.
					stagetest.Posted(r.state, 0)
					r.nextGeneration()
				}
				c.send(zktest.Ping())
				r.settle()
				c.want()
				r.serve()
				if tt.unknown && how != "withheld" {
					c.wantClosed(errEventsUnknown)
					c.want()
				} else {
					c.want(append(tt.want, fmt.Sprintf("-2: OK at %d", 2+len(tt.changes)))...)
				}
			})
		}
	}
}
