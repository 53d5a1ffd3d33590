package apply

import (
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

const resumer, otherResumer jute.Xid = -2000, -3000

var resumed = stagetest.Refusal(txn.ResumeCode)

func tracedRig(t *testing.T) *rig {
	r := newRig(t)
	r.service.Tracing.Enabled = true
	return r
}

// sendOn sends requests on a connection that has had its handshake.
func (r *rig) sendOn(session jute.SessionID, requests ...zktest.Request) {
	job := r.send(requests...)
	job.Conn.Session, job.Conn.HasSession = session, true
	r.state.Connections.Attach(job.Conn)
}

func TestATracedResumeIsAnsweredByItsTxn(t *testing.T) {
	resume := stagetest.Handshake(request.OpResume)
	resume.Xid = resumer
	for _, tt := range []struct {
		name string
		txns [][]byte
		want []string
	}{
		{"its own accepts it", [][]byte{own(1, resumer, resumed)}, []string{"accept", end}},
		{"an error refuses it", [][]byte{own(1, resumer, stagetest.Refusal(jute.SessionExpired))}, []string{"refuse", end}},
		{"an earlier resume elsewhere changes nothing", [][]byte{own(1, otherResumer, resumed), own(2, resumer, resumed)}, []string{"accept", end}},
		{"a later one closes it", [][]byte{own(1, resumer, resumed), own(2, otherResumer, resumed)}, []string{"accept", end, "session moved"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := tracedRig(t)
			r.state.Connections.Attach(r.send(resume).Conn)
			r.commit(tt.txns...)
			r.want(tt.want...)
		})
	}
}

func TestARefusalForAnOlderConnectionIsNoAnswer(t *testing.T) {
	r := tracedRig(t)
	r.sendOn(stagetest.Session, createA)
	r.commit(own(1, 1, stagetest.Refusal(jute.SessionMoved)), own(2, 1, madeA))
	r.want("1: OK at 2", end)
}

func TestTheSyncAnswersWhatTheHistoryHolds(t *testing.T) {
	const second jute.SessionID = 9
	sync, existsB := zktest.Sync("/"), zktest.Exists("/b", false)
	nextEpoch := jute.NewZxid(1, 1)
	for _, tt := range []struct {
		name string
		send func(*rig)
		txns [][]byte
		want []string
	}{
		{"writes and the reads between them", func(r *rig) { r.sendOn(stagetest.Session, createA, existsB, createA, createA) },
			[][]byte{own(1, 1, madeA), other(2, madeB), own(3, 3, stagetest.Refusal(jute.NodeExists))},
			[]string{"1: OK at 1", "2: NoNode at 1", "3: NodeExists at 3"}},
		{"a sync, just before the txn of a later write", func(r *rig) {
			r.sendOn(stagetest.Session, sync, existsB)
			r.sendOn(second, createA)
		}, [][]byte{other(1, madeB), stagetest.Txn(2, second, 1, madeA)}, []string{"1: OK at 1", "2: OK at 1", end, "1: OK at 2", end}},
		{"no sync that no txn follows", func(r *rig) { r.sendOn(stagetest.Session, sync, createA) }, [][]byte{other(1, madeB)}, nil},
		{"nothing from a later epoch", func(r *rig) { r.sendOn(stagetest.Session, createA) }, [][]byte{own(nextEpoch, 1, madeA)}, nil},
		{"nothing for a session that has moved, and it holds up no other", func(r *rig) {
			r.sendOn(stagetest.Session, createA)
			r.sendOn(second, createA)
		}, [][]byte{own(1, otherResumer, resumed), own(2, 1, madeB), stagetest.Txn(3, second, 1, madeA)},
			[]string{"session moved", end, "1: OK at 3", end}},
		{"no sync by a txn that an expired session's older connection may have caused", func(r *rig) {
			r.sendOn(second, sync)
			r.sendOn(stagetest.Session, createA)
		}, [][]byte{own(1, 1, stagetest.Refusal(jute.SessionExpired))}, nil},
		{"no sync by the txn of a session that has moved", func(r *rig) {
			r.sendOn(second, sync)
			r.sendOn(stagetest.Session, createA)
		}, [][]byte{own(1, otherResumer, resumed), own(2, 1, madeB)}, []string{"session moved"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := tracedRig(t)
			tt.send(r)
			r.want()
			r.state.Service.Store(nil)
			r.commit(tt.txns...)
			r.want(tt.want...)
		})
	}
}

func TestItLetsGoOfTheJobs(t *testing.T) {
	for name, command := range map[string]message.ForApply{
		"at the end of the sync":    message.EndSync{},
		"when the tree is replaced": &message.Reset{Tree: tree.New(tree.Options{})},
	} {
		t.Run(name, func(t *testing.T) {
			r := tracedRig(t)
			r.sendOn(stagetest.Session, createA)
			r.state.Service.Store(nil)
			r.Tell(command)
			r.run()
			r.commit(own(1, 1, madeA))
			r.want()
		})
	}
}
