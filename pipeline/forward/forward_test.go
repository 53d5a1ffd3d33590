package forward

import (
	"testing"

	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

var write = zktest.Delete("/a", -1)

func started(limits shared.Limits) *Stage {
	s := New(limits)
	s.Tell(message.StartWrites{Service: new(message.Service)})
	return s
}

func TestWhatTheLeaderIsSent(t *testing.T) {
	type requests = []zktest.Request
	who := auth.Identity{Scheme: "digest", ID: "user:hash"}
	for _, tt := range []struct {
		name       string
		send       requests
		superseded bool
		stream     replication.Stream
		want       []jute.Op
	}{
		{name: "writes and syncs go in order, and reads stay", send: requests{zktest.Ping(), write, zktest.Exists("/a", true), zktest.Sync("/")}, want: []jute.Op{jute.OpDelete, jute.OpSync}},
		{name: "a new session is a request", send: requests{stagetest.Handshake(jute.OpCreateSession)}, want: []jute.Op{jute.OpCreateSession}},
		{name: "a resume is a REVALIDATE and a sync", send: requests{stagetest.Handshake(request.OpResume)}, want: []jute.Op{request.OpResume, jute.OpSync}},
		{name: "in a marked stream it is one request", send: requests{stagetest.Handshake(request.OpResume)}, stream: 77, want: []jute.Op{request.OpResume}},
		{name: "a local resume is only a sync", send: requests{stagetest.Handshake(request.OpResumeLocal)}, want: []jute.Op{jute.OpSync}},
		{name: "a superseded connection's job is dropped", send: requests{write}, superseded: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, job := New(shared.DefaultLimits()), stagetest.Job(tt.send...)
			s.Tell(message.StartWrites{Service: &message.Service{Tracing: replication.Tracing{Stream: tt.stream}}})
			job.Who = []auth.Identity{who}
			job.Conn.Superseded.Store(tt.superseded)
			s.Put(job)
			var out Out
			stagetest.Equal(t, "progress", s.Step(&out), message.Idle)
			stagetest.Want(t, out.Jobs, job)
			stagetest.Equal(t, "dropped", job.Dropped, tt.superseded)
			var ops []jute.Op
			for d := jute.NewDecoder(out.Packets); len(d.Rest()) > 0; {
				var packet request.Forwarded
				if !packet.Decode(&d) {
					t.Fatalf("packet %d is malformed", len(ops))
				}
				stagetest.Equal(t, "stream", packet.Stream, tt.stream)
				stagetest.Equal(t, "session", packet.Session, stagetest.Session)
				stagetest.Want(t, request.DecodeIdentities(packet.Who), who)
				ops = append(ops, packet.Op)
			}
			stagetest.Want(t, ops, tt.want...)
		})
	}
}

func TestAStepEndsAtABatchAndAStopForgetsTheRest(t *testing.T) {
	s, first := started(shared.Limits{BatchBytes: 1}), stagetest.Job(write, write)
	s.Put(first)
	s.Put(stagetest.Job(write))
	var out Out
	stagetest.Equal(t, "progress", s.Step(&out), message.More)
	stagetest.Want(t, out.Jobs, first)

	out, next := Out{}, new(message.Service)
	s.Tell(message.StopWrites{})
	s.Tell(message.StartWrites{Service: next})
	stagetest.Equal(t, "progress", s.Step(&out), message.Idle)
	stagetest.Want(t, []int{out.Done, len(out.Jobs), len(out.Packets)}, 2, 0, 0)
	stagetest.Equal(t, "service", out.Service, next)
}
