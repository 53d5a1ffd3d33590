package sequence

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"

	"github.com/valyala/bytebufferpool"
)

// slot is the time between two looks at the sessions.
const slot = 100 * time.Millisecond

// rig is a leader in epoch 1. Tests may change its Options and its Service before start.
type rig struct {
	*Stage
	t       *testing.T
	state   *shared.State
	service *message.Service
	now     scheduler.Instant
	// out and progress are those of the last Step. batches are proposed and not yet applied.
	out      Out
	progress message.Progress
	batches  []*txn.Batch
}

func newRig(t *testing.T) *rig {
	state := stagetest.NewState(t)
	options := Options{
		Tick: 8 * slot, MaxBuffer: 1 << 20, LearnerLag: time.Minute, MinVoters: 2,
		Containers: ContainerOptions{CheckInterval: 10 * time.Second, MaxPerMinute: 60},
	}
	return &rig{Stage: New(state, options), t: t, state: state, service: &message.Service{Writes: message.WritesSequenced, First: jute.NewZxid(1, 1)}}
}

// start begins the Service on a tree that has stagetest.Session and what the ops make.
func (r *rig) start(ops ...txn.Op) *rig {
	stagetest.Apply(r.t, r.state, stagetest.Next(r.state, append([]txn.Op{stagetest.CreateSession}, ops...)...))
	r.Tell(message.StartWrites{Service: r.service})
	r.want()
	stagetest.Equal(r.t, "commands done", r.out.Done, 1)
	return r
}

func (r *rig) send(requests ...zktest.Request) *message.Job {
	job := stagetest.Job(requests...)
	r.Put(job)
	return job
}

// packets returns requests of stagetest.Session as a learner forwards them.
func (r *rig) packets(link replication.LinkID, requests ...zktest.Request) *message.Forwarded {
	return r.packetsIn(replication.Unmarked, link, requests...)
}

func (r *rig) forwardIn(stream replication.Stream, link replication.LinkID, requests ...zktest.Request) {
	r.PutForwarded(r.packetsIn(stream, link, requests...))
}

func (r *rig) packetsIn(stream replication.Stream, link replication.LinkID, requests ...zktest.Request) *message.Forwarded {
	f := &message.Forwarded{Service: r.service, Link: link, Packets: new(bytebufferpool.ByteBuffer)}
	for frames := stagetest.Frames(requests...); len(frames) > 0; {
		packet := request.Forwarded{Stream: stream, Session: stagetest.Session, Who: request.AppendIdentities(nil, nil)}
		packet.Request, frames = request.Next(frames)
		f.Packets.B = packet.Append(f.Packets.B)
	}
	return f
}

func (r *rig) forward(link replication.LinkID, requests ...zktest.Request) {
	r.PutForwarded(r.packets(link, requests...))
}

// step takes one Step, and describes its calls of the quorum.
func (r *rig) step() (calls []string) {
	r.out = Out{}
	r.progress = r.Step(r.now, time.UnixMilli(r.now.Milliseconds()), &r.out)
	for _, call := range r.out.ToQuorum {
		calls = append(calls, r.describe(call))
		if call.Call == Propose {
			r.batches = append(r.batches, call.Batch)
		}
	}
	return calls
}

func (r *rig) want(calls ...string) {
	r.t.Helper()
	stagetest.Want(r.t, r.step(), calls...)
}

// until steps at each deadline up to end, and puts the time before each call.
func (r *rig) until(end scheduler.Instant) (calls []string) {
	for r.Deadline() <= end {
		r.now = r.Deadline()
		for _, call := range r.step() {
			calls = append(calls, fmt.Sprint(r.now, " ", call))
		}
	}
	r.now = end
	return calls
}

func (r *rig) applyAll() {
	for _, batch := range r.batches {
		stagetest.Apply(r.t, r.state, batch)
	}
	r.batches = nil
}

var opNames = map[jute.Op]string{
	jute.OpCreate: "create", jute.OpCreateTTL: "createTTL", jute.OpDelete: "delete", jute.OpDeleteContainer: "reap", jute.OpSetData: "set",
	jute.OpSetACL: "setACL", jute.OpCheck: "check", jute.OpReconfig: "reconfig",
}

// describe shows a proposal as its txns, with a plus between the entries of a multi.
func (r *rig) describe(call ForQuorum) string {
	switch call.Call {
	case Confirm:
		return fmt.Sprint("confirm ", call.Last)
	case AnswerSync:
		return fmt.Sprint("answer the sync of link ", call.Link)
	case AnswerRevalidate:
		return fmt.Sprintf("tell link %d that %v is valid: %t", call.Link, call.Session, call.Valid)
	case Reconfigure:
		return fmt.Sprint("reconfigure to ", call.Members.Voters(), " at ", call.Members.Version)
	case Exhausted:
		return "exhausted"
	}
	var txns []string
	for _, payload := range call.Batch.All() {
		var x txn.Txn
		stagetest.Must(r.t, x.Decode(payload))
		txns = append(txns, describeTxn(&x))
	}
	return strings.Join(txns, ", ")
}

func describeTxn(x *txn.Txn) string {
	switch x.Type {
	case jute.OpCreateSession:
		return fmt.Sprint("open ", x.Session)
	case jute.OpCloseSession:
		return fmt.Sprint("close ", x.Session)
	}
	if x.IsResume() {
		return fmt.Sprint("resume ", x.Session)
	}
	var ops []string
	for _, op := range x.Ops {
		if op.Type == jute.OpError {
			ops = append(ops, op.Code.String())
		} else {
			ops = append(ops, fmt.Sprintf("%s %s", opNames[op.Type], op.Path))
		}
	}
	return strings.Join(ops, " + ")
}

func create(path string) zktest.Request { return zktest.Create(path, nil, jute.Persistent) }
