package apply

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/security/audit"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// rig is the stage in service, with an empty tree.
type rig struct {
	*Stage
	t       *testing.T
	marks   *shared.Watermarks
	service *message.Service
	// told gathers the Out of every Step.
	told Out
}

func newRig(t *testing.T) *rig {
	state := stagetest.NewState(t)
	r := &rig{t: t, marks: &state.Watermarks, service: new(message.Service)}
	r.Stage = New(state, Options{MaxBuffer: 1 << 20}, &message.Reset{Tree: tree.New(tree.Options{})})
	state.Service.Store(r.service)
	return r
}

func (r *rig) send(requests ...zktest.Request) *message.Job {
	job := stagetest.Job(requests...)
	job.SentIn = r.service
	r.PutJob(job)
	return job
}

// log does what the log does when it has synced txns.
func (r *rig) log(txns ...[]byte) {
	batch := stagetest.Batch(txns...)
	r.marks.Appended.Set(batch.Last)
	r.marks.Durable.Set(batch.Last)
	r.marks.Unapplied.Add(int64(batch.Weight()))
	r.PutDurable(batch)
}

func (r *rig) commit(txns ...[]byte) {
	r.log(txns...)
	r.marks.Committed.Set(r.marks.Durable.Get())
}

func (r *rig) answer(kind message.AnswerKind, after jute.Zxid) {
	r.PutAnswer(message.Answer{Service: r.service, Kind: kind, After: after})
}

func (r *rig) step(want message.Progress) {
	r.t.Helper()
	stagetest.Equal(r.t, "progress", r.Step(0, &r.told), want)
}

func (r *rig) run() {
	for r.Step(0, &r.told) == message.More {
		continue
	}
}

// want runs the stage, and checks what it has posted to the first frontend.
func (r *rig) want(lines ...string) {
	r.t.Helper()
	r.run()
	stagetest.Want(r.t, stagetest.Posted(r.state, 0), lines...)
}

// wantMarks takes the watermarks in the order of the pipeline.
func (r *rig) wantMarks(appended, durable, committed, applied jute.Zxid) {
	r.t.Helper()
	m := r.marks
	stagetest.Want(r.t, []jute.Zxid{m.Appended.Get(), m.Durable.Get(), m.Committed.Get(), m.Applied.Get()}, appended, durable, committed, applied)
}

func (r *rig) contentsNow() *shared.Contents {
	defer r.state.Tree.EndRead()
	return r.state.Tree.Read()
}

// own is the txn for a request of the test's session, and other one of another server's client.
func own(zxid jute.Zxid, xid jute.Xid, ops ...txn.Op) []byte {
	return stagetest.Txn(zxid, stagetest.Session, xid, ops...)
}

func other(zxid jute.Zxid, op txn.Op) []byte { return stagetest.Txn(zxid, 8, 1, op) }

var createA, madeA, madeB = zktest.Create("/a", nil, jute.Persistent), stagetest.Create("/a"), stagetest.Create("/b")

const end = "end of job"

func TestTxnsAnswerTheOldestRequest(t *testing.T) {
	type requests = []zktest.Request
	existsA, setA := zktest.Exists("/a", false), zktest.SetData("/a", nil, -1)
	tests := []struct {
		name string
		send requests
		txns [][]byte
		want []string
	}{
		{"a read runs after the write before it and before the next txn", requests{existsA, createA, existsA, zktest.Delete("/a", -1), existsA},
			[][]byte{own(1, 2, madeA), other(2, madeB), own(3, 4, stagetest.Delete("/a"))},
			[]string{"1: NoNode at 0", "2: OK at 1", "3: OK at 1", "4: OK at 3", "5: NoNode at 3", end}},
		{"a read behind an unanswered write waits", requests{createA, existsA}, nil, nil},
		{"a watch is set after the change before it and before the next", requests{createA, zktest.GetData("/a", true), setA},
			[][]byte{own(1, 1, madeA), own(2, 3, stagetest.SetData("/a", ""))},
			[]string{"1: OK at 1", "2: OK at 1", "watch /a", "changed /a", "3: OK at 2", end}},
		{"only exists watches a missing node", requests{zktest.GetData("/a", true), zktest.Exists("/b", true)}, nil,
			[]string{"1: NoNode at 0", "2: NoNode at 0", "watch /b", end}},
		{"another session, xid or type is no answer", requests{createA},
			[][]byte{other(1, madeA), own(2, 9, madeB), own(3, 1, stagetest.Delete("/b"))}, nil},
		{"an error txn gives its code", requests{createA}, [][]byte{own(1, 1, stagetest.Refusal(jute.NoAuth))}, []string{"1: NoAuth at 1", end}},
		{"a failed multi has its codes in the body", requests{zktest.Multi(createA, setA), existsA},
			[][]byte{own(1, 1, madeA, stagetest.Refusal(jute.NoAuth))}, []string{"1: OK at 1", "2: NoNode at 1", end}},
		{"a moved session gets no reply", requests{createA}, [][]byte{own(1, 1, stagetest.Refusal(jute.SessionMoved))}, []string{"session moved", end}},
		{"a new session is accepted", requests{stagetest.Handshake(jute.OpCreateSession)}, [][]byte{own(1, 1, stagetest.CreateSession)}, []string{"accept", end}},
		{"a new session is refused", requests{stagetest.Handshake(jute.OpCreateSession)}, [][]byte{own(1, 1, stagetest.Refusal(jute.SystemError))}, []string{"refuse", end}},
		{"closeSession is answered before the connection ends", requests{zktest.CloseSession()}, [][]byte{own(1, 1, stagetest.CloseSession)},
			[]string{"1: OK at 1", end, "session ended"}},
		{"an expiry ends the connection", requests{createA}, [][]byte{own(1, 0, stagetest.CloseSession)}, []string{"session ended"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.state.Connections.Attach(r.send(tt.send...).Conn)
			if tt.txns != nil {
				r.commit(tt.txns...)
			}
			r.want(tt.want...)
			stagetest.Equal(t, "unapplied bytes", r.marks.Unapplied.Load(), 0)
		})
	}
}

func TestATxnMustBeBothDurableAndCommitted(t *testing.T) {
	r := newRig(t)
	job := r.send(createA, createA, createA)
	r.log(own(1, 1, madeA), own(2, 2, madeB))
	r.want()
	r.marks.Committed.Set(1)
	r.want("1: OK at 1")
	r.marks.Committed.Set(3)
	r.want("2: OK at 2")
	r.wantMarks(2, 2, 3, 2)
	left, _ := request.Next(job.Unanswered)
	stagetest.Equal(t, "first unanswered xid", left.Xid, 3)
}

func TestChangesGoOnlyToFrontendsThatWatch(t *testing.T) {
	r := newRig(t)
	r.state.Frontends[1].Watches.Store(1)
	r.commit(other(1, madeA))
	r.want()
	stagetest.Want(t, stagetest.Posted(r.state, 1), "created /a", "children of /")
}

func TestJobsThatNobodyWaitsForComeBackUnanswered(t *testing.T) {
	r := newRig(t)
	r.send(createA, zktest.Sync("/")).Dropped = true
	r.send(zktest.Exists("/", true)).Conn.IsClosed.Store(true)
	r.want(end, end)
	stagetest.Equal(t, "watches", r.state.Frontends[0].Watches.Load(), 0)
}

func TestOnlyAJobThatStartsWithAWriteNeedsNoStep(t *testing.T) {
	r, dropped := newRig(t), stagetest.Job(createA)
	dropped.Dropped = true
	stagetest.Want(t, []bool{r.PutJob(stagetest.Job(createA, zktest.Ping())), r.PutJob(stagetest.Job(zktest.Ping(), createA)), r.PutJob(dropped)}, false, true, true)
}

func TestASyncIsAnsweredAtItsPlaceInTheHistory(t *testing.T) {
	r := newRig(t)
	r.send(zktest.Sync("/"))
	r.PutAnswer(message.Answer{Service: new(message.Service), Kind: message.Synced}) // That Service has ended.
	r.want()
	r.answer(message.Synced, 2)
	r.commit(other(1, madeA))
	r.want()
	r.commit(other(2, madeB), other(3, stagetest.Delete("/b")))
	r.want("1: OK at 2", end)
}

func TestAResumeWaitsForItsVerdictAndItsSync(t *testing.T) {
	for _, tt := range []struct {
		name    string
		verdict message.AnswerKind
		last    txn.Op
		want    string
	}{
		{"a live session is accepted", message.SessionValid, madeA, "accept"},
		{"the leader does not know it", message.SessionInvalid, madeA, "refuse"},
		{"it is closed before the sync", message.SessionValid, stagetest.CloseSession, "refuse"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.send(stagetest.Handshake(request.OpResume))
			r.answer(message.Synced, 2)
			r.commit(own(1, 0, stagetest.CreateSession), own(2, 0, tt.last))
			r.PutAnswer(message.Verdict(new(message.Service), true))
			r.want()
			r.answer(tt.verdict, 0)
			r.want(tt.want, end)
		})
	}
}

func TestItIsBlockedWhileAnyFrontendIsBehind(t *testing.T) {
	r := newRig(t)
	undelivered := &r.state.Frontends[1].Undelivered
	undelivered.Store(int64(r.state.Limits.Undelivered) + 1)
	r.step(message.Idle)
	r.commit(other(1, madeA))
	r.step(message.Blocked)
	r.wantMarks(1, 1, 1, 0)
	undelivered.Add(-1)
	r.step(message.Idle)
	r.wantMarks(1, 1, 1, 1)
}

// writerFunc lets a test act in the middle of a Step, when the stage logs a digest mismatch.
type writerFunc func()

func (f writerFunc) Write(b []byte) (int, error) {
	f()
	return len(b), nil
}

func TestACommitDuringAStepWaitsForTheJobThatWasSentBeforeIt(t *testing.T) {
	r := newRig(t)
	r.state.Logger = slog.New(slog.NewTextHandler(writerFunc(func() {
		r.send(createA)
		r.marks.Committed.Set(2)
	}), nil))
	r.log(txn.AppendDigest(other(1, madeB), 1), own(2, 1, madeA))
	r.marks.Committed.Set(1)
	r.step(message.More)
	r.wantMarks(2, 2, 2, 1)
	r.want("1: OK at 2", end)
}

// Only another goroutine can get between the reading of the watermark and the emptying
// of the inbox. If they were the other way round, some txn would be applied without its job,
// provided that the two goroutines do run at once.
func TestATxnThatIsCommittedAfterItsJobWasSentAlwaysAnswersIt(t *testing.T) {
	const count = 20_000
	r := newRig(t)
	r.state.Limits.ApplySteps = count // Each Step goes as far as the watermark that it has read.
	var jobs []*message.Job
	var txns [][]byte
	for i := range count {
		write := createA
		write.Xid = jute.Xid(i + 1)
		jobs, txns = append(jobs, stagetest.Job(write)), append(txns, own(jute.Zxid(i+1), write.Xid, stagetest.Refusal(jute.NoAuth)))
	}
	r.log(txns...)
	go func() {
		for i, job := range jobs {
			r.PutJob(job)
			r.marks.Committed.Set(jute.Zxid(i + 1))
		}
	}()
	for r.marks.Applied.Get() < count {
		if r.Step(0, &r.told) == message.Idle {
			runtime.Gosched()
		}
		stagetest.Posted(r.state, 0)
	}
	for i, job := range jobs {
		if len(job.Unanswered) > 0 {
			t.Fatalf("job %d has no answer", i+1)
		}
	}
}

func TestACommandIsDoneAStepLateAndAfterAllThatIsCommitted(t *testing.T) {
	r := newRig(t)
	r.Tell(message.CatchUp{})
	r.step(message.More)
	stagetest.Want(t, r.told.Done)

	r.state.Limits.ApplySteps = 1
	r.commit(other(1, madeA), other(2, madeB))
	r.step(message.More)
	stagetest.Want(t, r.told.Done)
	r.step(message.Idle)
	stagetest.Want(t, r.told.Done, message.Done{})
	r.wantMarks(2, 2, 2, 2)
}

func TestStopAnsweringAnswersWhatItCanAndLeavesTheRestInTheJob(t *testing.T) {
	r := newRig(t)
	job := r.send(createA, createA)
	r.answer(message.Synced, 0)
	r.commit(own(1, 1, madeA))
	r.Tell(message.StopAnswering{})
	r.want("1: OK at 1")
	stagetest.Want(t, r.told.Done, message.Done{})

	r.commit(own(2, 2, madeB))
	r.send(zktest.Sync("/")) // The answer from before the stop is not for this one.
	r.want()
	left, rest := request.Next(job.Unanswered)
	stagetest.Want(t, []int{int(left.Xid), len(rest)}, 2, 0)
}

func TestReset(t *testing.T) {
	start := func(t *testing.T) *rig {
		r := newRig(t)
		r.Tell(message.SetConfig{Text: []byte("members")})
		r.commit(other(1, madeA))
		r.log(other(2, madeB), other(3, stagetest.Delete("/a")))
		r.run()
		return r
	}
	t.Run("with no tree it drops the txns above the cut", func(t *testing.T) {
		r := start(t)
		r.Tell(&message.Reset{LastLogged: 2})
		r.run()
		r.wantMarks(2, 2, 1, 1)
		r.marks.Committed.Set(3)
		r.run()
		r.wantMarks(2, 2, 3, 2)
		stagetest.Equal(t, "unapplied bytes", r.marks.Unapplied.Load(), 0)
		stagetest.Equal(t, "generation", r.contentsNow().Generation, 1)
	})
	t.Run("with a tree it drops them all and keeps the membership", func(t *testing.T) {
		r, received := start(t), tree.New(tree.Options{})
		received.Rebase(9)
		r.Tell(&message.Reset{Tree: received, Replayed: message.LogVolume{Txns: 4}})
		r.run()
		r.wantMarks(9, 9, 9, 9)
		c := r.contentsNow()
		if c.Tree != received || c.Generation != 2 || c.LoadedAt != 9 || c.Logged.Txns != 4 || c.Find([]byte("/b")) != 0 {
			t.Errorf("the contents are %+v", c)
		}
		stagetest.Equal(t, "config", string(c.Data(c.Find([]byte(tree.ConfigPath)))), "members")
		stagetest.Equal(t, "unapplied bytes", r.marks.Unapplied.Load(), 0)
	})
}

func TestAWrongDigestIsExcusedOnlyWhileASnapshotMayBeAhead(t *testing.T) {
	ahead := message.SnapSync{UnderWay: true, MaybeAhead: true}
	for _, tt := range []struct {
		name       string
		from, want message.SnapSync
		agrees     []bool
		mismatches int64
	}{
		{"outside a sync it is reported", message.SnapSync{}, message.SnapSync{}, []bool{false, true}, 1},
		{"an exact snapshot agrees at once", ahead, message.SnapSync{UnderWay: true}, []bool{true}, 0},
		{"a fuzzy one is excused", ahead, message.SnapSync{UnderWay: true, MaybeAhead: true, Fuzzy: true}, []bool{false, false}, 0},
		{"but not once a digest has agreed", ahead, message.SnapSync{UnderWay: true, Fuzzy: true}, []bool{false, true, false}, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.Tell(&message.Reset{Tree: tree.New(tree.Options{}), Sync: tt.from})
			r.run()
			for i, agrees := range tt.agrees {
				digest := r.contentsNow().Digest() // A new session leaves it as it is.
				if !agrees {
					digest++
				}
				r.commit(txn.AppendDigest(other(jute.Zxid(i+1), stagetest.CreateSession), digest))
			}
			r.Tell(message.EndSync{})
			r.Tell(message.EndSync{})
			r.run()
			stagetest.Want(t, r.told.Done[1:], message.Done{Sync: tt.want}, message.Done{})
			stagetest.Equal(t, "mismatches", r.state.DigestMismatches.Load(), tt.mismatches)
		})
	}
}

func TestATxnThatCannotBeDecodedIsAFailure(t *testing.T) {
	r := newRig(t)
	r.commit(other(1, madeA)[:txn.HeaderSize+1], other(2, madeB))
	r.run()
	stagetest.Equal(t, "failed", r.told.Failure != nil, true)
	r.wantMarks(2, 2, 2, 0)
}

func TestASnapshotIsDueWhenTheLogPassesTheTrigger(t *testing.T) {
	r := newRig(t)
	r.state.NextSnapshot.Store(&shared.SnapshotTrigger{After: message.LogVolume{Txns: 1}, AfterBytes: 1 << 20})
	for i, due := range []bool{false, true, false} {
		r.commit(other(jute.Zxid(i+1), stagetest.CreateSession))
		r.run()
		stagetest.Equal(t, "due", r.told.SnapshotDue, due)
	}
}

func TestAuditEvents(t *testing.T) {
	both := zktest.Multi(createA, zktest.Check("/a", -1), zktest.Delete("/a", -1))
	check := txn.Op{Type: jute.OpCheck, Path: []byte("/a")}
	for _, tt := range []struct {
		name string
		send zktest.Request
		txn  []byte
		want []string
	}{
		{"a sequential node has its suffix", zktest.Create("/n", nil, jute.PersistentSequential), own(3, 1, stagetest.Create("/n0000000001")),
			[]string{"192.0.2.1 create /n0000000001 failed=false"}},
		{"a refusal has the request's path", zktest.Delete("/a", 0), own(3, 1, stagetest.Refusal(jute.NoNode)), []string{"192.0.2.1 delete /a failed=true"}},
		{"a multi has one for each change", both, own(3, 1, madeA, check, stagetest.Delete("/a")),
			[]string{"192.0.2.1 create /a failed=false", "192.0.2.1 delete /a failed=false"}},
		{"a failed multi has one", both, own(3, 1, madeA, check, stagetest.Refusal(jute.NoAuth)), []string{"192.0.2.1 multiOperation  failed=true"}},
		{"another server's write has none", createA, other(3, madeA), nil},
		{"the server deletes a session's ephemerals", zktest.CloseSession(), own(3, 1, stagetest.CloseSession),
			[]string{"server " + string(audit.DeleteEphemeral) + " /e failed=false"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.options.Audit, r.options.ServerUser = true, "server"
			r.send(tt.send).From = netip.MustParseAddr("192.0.2.1")
			r.commit(own(1, 0, stagetest.CreateSession), own(2, 0, stagetest.Ephemeral("/e")), tt.txn)
			r.run()
			var got []string
			for _, e := range r.told.Audit {
				stagetest.Equal(t, "session", e.Session, stagetest.Session)
				got = append(got, fmt.Sprintf("%s %s %s failed=%t", cmp.Or(e.User, e.IP.String()), e.Operation, e.Path, e.Failed))
			}
			stagetest.Want(t, got, tt.want...)
		})
	}
}
