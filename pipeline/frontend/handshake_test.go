package frontend

import (
	"cmp"
	"testing"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

func TestHandshakeOutcomes(t *testing.T) {
	type connect = jute.ConnectRequest
	password := new(session.Passwords).Issue(stagetest.Session, session.Java)
	resume := connect{Session: stagetest.Session, Password: password[:]}
	readOnly := connect{HasReadOnly: true, ReadOnly: true}
	resumeReadOnly, ahead := resume, resume
	resumeReadOnly.HasReadOnly, resumeReadOnly.ReadOnly, ahead.LastZxidSeen = true, true, 2

	member := &message.Service{Writes: message.WritesForwarded}
	local := func(r *rig) { r.state.Local.Enable(time.Second) }
	tests := []struct {
		name    string
		service *message.Service
		setUp   func(*rig)
		connect connect
		sentOn  []jute.Op
		reply   string
		reason  error
	}{
		{name: "a new session goes to the leader", service: member, sentOn: []jute.Op{jute.OpCreateSession}},
		{name: "so does a resume", service: member, connect: resume, sentOn: []jute.Op{request.OpResume}},
		{name: "a wrong password means expired", service: member, connect: connect{Session: stagetest.Session}, reply: "expired", reason: errWrongPassword},
		{name: "before the first Service there is no reply", reason: message.ErrNotServing},
		{name: "a leader that serves no client", service: &message.Service{Writes: message.WritesSequenced, RefusesClients: true}, reason: message.ErrNotServing},
		{name: "a client may have seen the start of the epoch", service: &message.Service{Writes: message.WritesForwarded, EpochStart: 2}, connect: ahead,
			sentOn: []jute.Op{request.OpResume}},
		{name: "a full budget takes no new session", service: member, setUp: func(r *rig) { r.state.Budget.Total = 0 }, reason: errNoRoomForSession},
		{name: "but resumes an old one", service: member, setUp: func(r *rig) { r.state.Budget.Total = 0 }, connect: resume, sentOn: []jute.Op{request.OpResume}},
		{name: "a new local session needs no leader", service: member, setUp: local, reply: "accepted"},
		{name: "a local session resumes with a sync", service: member, connect: resume, sentOn: []jute.Op{request.OpResumeLocal}, setUp: func(r *rig) {
			local(r)
			r.state.Local.Open(stagetest.Session, timeoutMillis, true)
		}},
		{name: "read-only service takes a client that asks for it", service: new(message.Service), setUp: local, connect: readOnly, reply: "accepted"},
		{name: "but no other", service: new(message.Service), setUp: local, reason: message.ErrNotServing},
		{name: "and no global session", service: new(message.Service), setUp: local, connect: resumeReadOnly, reason: message.ErrNotServing},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.change(stagetest.CreateSession)
			if tt.setUp != nil {
				tt.setUp(r)
			}
			if tt.service != nil {
				r.tell(message.ServeClients{Service: tt.service})
			}
			c := r.greet(tt.connect)
			stagetest.Want(t, r.sentOn(), tt.sentOn...)
			stagetest.Equal(t, "reply", c.handshake(), cmp.Or(tt.reply, "no reply"))
			stagetest.Equal(t, "read-only", c.session.ReadOnly, tt.reply == "accepted" && tt.connect.ReadOnly)
			c.wantClosed(tt.reason)
		})
	}
	t.Run("a client that has seen more must try another member, and has lost its session if there is none", func(t *testing.T) {
		for alone, want := range map[bool]string{false: "no reply", true: "expired"} {
			r := newRig(t)
			r.change(stagetest.CreateSession)
			r.tell(message.ServeClients{Service: &message.Service{Writes: message.WritesSequenced, Alone: alone}})
			c := r.greet(ahead)
			stagetest.Equal(t, "reply", c.handshake(), want)
			stagetest.Equal(t, "open", c.Conn.IsOpen(), false)
		}
	})
}

func TestTheTimeoutIsKeptWithinItsBounds(t *testing.T) {
	r := inService(t)
	for asked, want := range map[int32]int32{-1: 4000, 3999: 4000, 4001: 4001, 40_001: 40_000} {
		c := r.greet(jute.ConnectRequest{TimeoutMillis: asked})
		r.decide(message.AcceptHandshake)
		c.handshake()
		stagetest.Equal(t, "timeout", c.session.TimeoutMillis, want)
	}
}

func TestRequestsBehindAHandshakeWaitForItsOutcome(t *testing.T) {
	r := inService(t, madeA)
	accepted, refused := r.greet(jute.ConnectRequest{}), r.greet(jute.ConnectRequest{})
	accepted.send(getA)
	refused.send(getA)
	accepted.want()
	r.decide(message.AcceptHandshake)
	r.decide(message.RefuseHandshake)
	stagetest.Want(t, []string{accepted.handshake(), refused.handshake()}, "accepted", "expired")
	accepted.want("1: OK at 1")
	refused.want()
	refused.wantClosed(errSessionEnded)
}

func TestAResumeSupersedesTheFormerConnection(t *testing.T) {
	r := inService(t)
	former := r.connect()
	former.send(setA)
	stale := r.Out.Jobs[0].Conn
	resumed := r.greet(jute.ConnectRequest{Session: former.session.Session, Password: former.session.Password})
	stagetest.Want(t, r.Out.Superseded, stale)
	stagetest.Equal(t, "superseded", stale.Superseded.Load(), true)
	r.tell(message.SessionResumed{Conn: stale})
	former.wantClosed(errResumed)

	inItsSlot := r.dial()
	r.reply(1)
	r.tell(message.SessionResumed{Conn: stale})
	inItsSlot.want()
	inItsSlot.wantClosed(nil)
	r.decide(message.AcceptHandshake)
	stagetest.Equal(t, "reply", resumed.handshake(), "accepted")
	stagetest.Equal(t, "sessions with a connection", r.state.Connections.Len(), 1)
}

func TestAFirstMessageThatIsNoHandshake(t *testing.T) {
	r := inService(t)
	silent, wrong, command := r.dial(), r.dial(), r.dial()
	wrong.Write("GET / HTTP/1.1\r\n")
	wrong.wantClosed(errNoGreeting)

	command.Write("ruok\n")
	asked := r.Out.Commands[0]
	r.tell(message.CommandOutput{Conn: asked.Conn, Part: []byte("imok"), Call: new(message.Call)}, message.CommandEnded{Conn: asked.Conn})
	stagetest.Want(t, []string{string(asked.Word), string(command.Got)}, "ruok", "imok")
	command.wantClosed(errCommandAnswered)

	r.Pass(r.options.HandshakeTimeout)
	silent.wantClosed(nil)
	r.Pass(deadlineSlack)
	silent.wantClosed(errHandshakeTimeout)
}

func TestALocalSessionsFirstEphemeral(t *testing.T) {
	ephemeral := zktest.Create("/e", nil, jute.Ephemeral)
	t.Run("is refused", func(t *testing.T) {
		r := inService(t)
		r.state.Local.Enable(time.Second)
		c := r.connect()
		c.send(ephemeral, zktest.CloseSession())
		c.want("1: EphemeralOnLocalSession at 0", "2: OK at 0")
		c.wantClosed(errSessionEnded)
		stagetest.Want(t, r.sentOn())
	})
	t.Run("makes it global if that is enabled", func(t *testing.T) {
		r := inService(t)
		r.state.Local.Enable(time.Second)
		r.options.UpgradeSessions = true
		r.connect().send(setA, ephemeral)
		stagetest.Want(t, r.sentOn(), jute.OpSetData, jute.OpCreateSession, jute.OpCreate)
		stagetest.Want(t, []bool{r.Out.Jobs[0].Local, r.Out.Jobs[2].Local}, true, false)
		stagetest.Equal(t, "local sessions", r.state.Local.Len(), 0)
	})
	t.Run("closes the connection with no second connect reply if the upgrade is refused", func(t *testing.T) {
		r := inService(t)
		r.state.Local.Enable(time.Second)
		r.options.UpgradeSessions = true
		c := r.connect()
		c.send(ephemeral)
		r.decide(message.RefuseHandshake)
		c.want()
		c.wantClosed(errSessionMoved)
	})
}
