package frontend

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/mpsc"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
	"rookery/watch"
)

func TestWhereARequestIsAnswered(t *testing.T) {
	type requests = []zktest.Request
	const set, get = jute.OpSetData, jute.OpGetData
	tests := []struct {
		name   string
		setUp  func(*rig)
		send   requests
		atOnce []string
		sentOn []jute.Op
		// later follows the replies to what was sent on, which are at zxid 0.
		later []string
	}{
		{name: "a read with nothing in flight stays here", send: requests{getA, zktest.Ping()}, atOnce: []string{"1: OK at 2", "-2: OK at 2"}},
		{name: "a read behind a write follows it", send: requests{getA, setA, getA},
			atOnce: []string{"1: OK at 2"}, sentOn: []jute.Op{set, get}, later: []string{"2: OK at 0", "3: OK at 0"}},
		{name: "a rarer request waits here, with all behind it", send: requests{setA, zktest.GetACL("/a"), getA},
			sentOn: []jute.Op{set}, later: []string{"1: OK at 0", "2: OK at 2", "3: OK at 2"}},
		{name: "so does a read whose reply may be large", setUp: func(r *rig) { r.state.Limits.PassedOnReply = 1 }, send: requests{setA, getA},
			sentOn: []jute.Op{set}, later: []string{"1: OK at 0", "2: OK at 2"}},
		{name: "and one whose watch may be refused", setUp: func(r *rig) { r.options.MaxWatchBytes = 1 }, send: requests{setA, watchA},
			sentOn: []jute.Op{set}, later: []string{"1: OK at 0", "2: SystemError at 2"}},
		{name: "a malformed write never reaches the leader", send: requests{setA, {Op: set}},
			sentOn: []jute.Op{set}, later: []string{"1: OK at 0", "2: MarshallingError at 2"}},
		{name: "requests past the connection's limit wait", setUp: func(r *rig) { r.options.MaxRequestsInFlight = 2 }, send: requests{setA, setA, getA},
			sentOn: []jute.Op{set, set}, later: []string{"1: OK at 0", "2: OK at 0", "3: OK at 2"}},
		{name: "nothing follows closeSession", send: requests{zktest.CloseSession(), getA}, sentOn: []jute.Op{jute.OpCloseSession}, later: []string{"1: OK at 0"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := inService(t, madeA)
			c := r.connect()
			if tt.setUp != nil {
				tt.setUp(r)
			}
			c.send(tt.send...)
			c.want(tt.atOnce...)
			stagetest.Want(t, r.sentOn(), tt.sentOn...)
			r.reply(len(r.sentOn()))
			c.want(tt.later...)
			stagetest.Equal(t, "credit in use", r.state.Credits.Reserved(), mpsc.Cost{})
		})
	}
}

func TestAnEventComesBeforeTheDataThatItAnnounces(t *testing.T) {
	for name, read := range map[string]zktest.Request{"getData": getA, "getACL": zktest.GetACL("/a")} {
		t.Run("when "+name+" arrives before the loop is woken", func(t *testing.T) {
			r := inService(t, madeA)
			c := r.connect().watch(watchA)
			r.change(changedA)
			c.send(read)
			c.want("changed /a", "1: OK at 3")
		})
	}
	t.Run("a watch from apply misses the change before it and gets the next", func(t *testing.T) {
		r := inService(t, madeA)
		c := r.connect()
		c.send(setA, watchA, setA)
		r.post(func(_ *shared.Contents, result *message.Result) {
			conn, path := r.Out.Jobs[0].Conn, []byte("/a")
			result.Watched = true
			result.AddChanges(3, []tree.Change{{Type: jute.NodeDataChanged, Path: path, ACL: tree.OpenACL}})
			result.AddReply(conn, request.AppendReply(result.Bytes, 2, 3, jute.OK))
			d := result.Deliver(conn, message.SetWatch)
			d.Watch, d.Bytes = watch.Data, result.Keep(path)
			r.own.Watches.Add(1)
			result.AddChanges(4, []tree.Change{{Type: jute.NodeDeleted, Path: path, ACL: tree.OpenACL}})
			result.AddReply(conn, request.AppendReply(result.Bytes, 3, 4, jute.OK))
		})
		c.want("2: OK at 3", "deleted /a", "3: OK at 4")
		stagetest.Equal(t, "watches", r.own.Watches.Load(), 0)
	})
}

func TestAnEventNeedsPermissionToRead(t *testing.T) {
	r := inService(t)
	c := r.connect().watch(zktest.AddWatch("/", zktest.Recursive))
	r.change(stagetest.Private("/private"), madeA)
	r.settle()
	c.want("created /a")
}

func TestApplyIsToldWhenTheFrontendHasCaughtUp(t *testing.T) {
	r := inService(t, madeA)
	r.connect().watch(watchA)
	stagetest.Equal(t, "CaughtUp", r.Out.CaughtUp, false)
	r.state.Limits.Undelivered = 1
	r.change(changedA)
	r.settle()
	stagetest.Equal(t, "CaughtUp", r.Out.CaughtUp, true)
	stagetest.Equal(t, "undelivered", r.own.Undelivered.Load(), 0)
}

func TestAJobWithNoAnswerEndsItsConnection(t *testing.T) {
	r := inService(t)
	moved, dropped := r.connect(), r.connect()
	moved.send(setA)
	dropped.send(setA)
	r.decide(message.SessionMoved)
	moved.wantClosed(errSessionMoved)
	r.Out.Jobs[0].Dropped = true
	r.post(func(_ *shared.Contents, result *message.Result) { r.moveOn(result) })
	dropped.wantClosed(errSessionMoved)
	stagetest.Equal(t, "sessions with a connection", r.state.Connections.Len(), 0)
}

func TestConnectionsWaitInTurnForCredit(t *testing.T) {
	start := func(t *testing.T) (_ *rig, a, b, c *client) {
		r := inService(t)
		a, b, c = r.connect(), r.connect(), r.connect()
		r.state.Credits = mpsc.NewCredits(mpsc.Cost{Items: 1, Bytes: 1 << 20})
		r.state.CreditLine.Available = r.state.Credits.Available
		return r, a, b, c
	}
	wantOrder := func(r *rig, clients ...*client) {
		r.t.Helper()
		for i, c := range clients {
			if len(r.Out.Jobs) != 1 || r.Out.Jobs[0].Conn.Session != c.session.Session {
				r.t.Fatalf("turn %d went to another connection, or to %d at once", i, len(r.Out.Jobs))
			}
			r.reply(1)
		}
		stagetest.Equal(r.t, "first in the line", r.state.CreditLine.First(), -1)
	}
	t.Run("each is served once before any is served twice", func(t *testing.T) {
		r, a, b, c := start(t)
		for _, sender := range []*client{a, c, b, a} {
			sender.send(setA)
		}
		r.reply(1)
		c.send(setA)
		wantOrder(r, c, b, a, c)
	})
	t.Run("one that closes loses its turn", func(t *testing.T) {
		r, a, b, c := start(t)
		for _, sender := range []*client{a, b, c} {
			sender.send(setA)
		}
		r.Driver.HungUp(b.Conn)
		r.Run()
		wantOrder(r, a, c)
	})
	t.Run("a frontend that came first goes first", func(t *testing.T) {
		r, a, b, _ := start(t)
		a.send(setA)
		r.state.CreditLine.Join(1)
		b.send(setA)
		r.Out.LineMoved = false
		r.reply(1)
		stagetest.Want(t, r.sentOn())
		stagetest.Equal(t, "LineMoved", r.Out.LineMoved, true)
		r.state.CreditLine.Leave()
		r.settle()
		wantOrder(r, b)
	})
}

func TestOnlyLargeRepliesWaitForRoom(t *testing.T) {
	r := inService(t, madeA, stagetest.SetData("/a", strings.Repeat("x", 100<<10)))
	large, small := r.connect(), r.connect()
	hasRoom := false
	r.state.RoomLine.Available = func() bool { return hasRoom }
	r.state.RoomLine.Short.Store(true)
	large.send(getA, zktest.Ping())
	small.send(zktest.Exists("/a", false))
	large.want()
	small.want("1: OK at 4")
	hasRoom = true
	r.settle()
	large.want("1: OK at 4", "-2: OK at 4")
}

func TestACostlyConnectionGivesWayToOthers(t *testing.T) {
	const atOnce = 16
	r := inService(t)
	const znodes = 1000
	r.state.Limits.Slice = atOnce * znodes * workOfZnode
	for i := range znodes {
		r.change(stagetest.Create(fmt.Sprint("/", i)))
	}
	costly, other := r.connect(), r.connect()
	answered := func() []int { return []int{len(stagetest.Replies(costly.Got)), len(stagetest.Replies(other.Got))} }
	costly.Unread = stagetest.Frames(slices.Repeat([]zktest.Request{zktest.GetAllChildrenNumber("/")}, atOnce+1)...)
	other.Unread = stagetest.Frames(zktest.Ping())
	r.loop.Post(func() { stagetest.Want(t, answered(), atOnce, 1) }) // It runs at the end of the first batch.
	r.Run()
	stagetest.Want(t, answered(), atOnce+1, 1)
}

func TestListingsComeInPages(t *testing.T) {
	pages := func(r *rig, of message.Listing) (sizes []int) {
		for page := (&message.Page{Of: of, Call: new(message.Call)}); !page.Finished; {
			r.Out.Answered = nil
			r.tell(page)
			stagetest.Want(t, r.Out.Answered, page.Call)
			sizes = append(sizes, len(page.Connections)+len(page.Watches))
		}
		return sizes
	}
	t.Run("of open connections", func(t *testing.T) {
		r := inService(t)
		stagetest.Want(t, pages(r, message.ListConnections), 0)
		first := r.dial()
		for range pageSize - 1 {
			r.dial()
		}
		stagetest.Want(t, pages(r, message.ListConnections), pageSize)
		r.dial()
		r.Driver.HungUp(first.Conn)
		stagetest.Want(t, pages(r, message.ListConnections), pageSize-1, 1)
	})
	t.Run("of watches, but for those on children", func(t *testing.T) {
		r := inService(t)
		c := r.connect().watch(zktest.GetChildren("/", true))
		stagetest.Want(t, pages(r, message.ListWatches), 0)
		c.watch(zktest.RemoveWatches("/", zktest.ChildWatch))
		for i := range pageSize + 1 {
			c.watch(zktest.Exists(fmt.Sprint("/", i), true))
		}
		stagetest.Want(t, pages(r, message.ListWatches), pageSize, 1)
		stagetest.Equal(t, "listings under way", len(r.listings), 0)
	})
}
