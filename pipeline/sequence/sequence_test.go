package sequence

import (
	"math"
	"testing"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/internal/testing/stagetest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

const sender replication.Sender = 5

var resume = stagetest.Handshake(request.OpResume)

func TestSessionsSyncsAndResumes(t *testing.T) {
	tests := []struct {
		name string
		send func(*rig)
		want []string
	}{
		{"a sync waits for the writes before it, and not for those after", func(r *rig) {
			r.send(zktest.Sync("/"), create("/a"), zktest.Sync("/"), create("/b"))
		}, []string{"confirm 0x1", "confirm 0x100000001", "create /a, create /b"}},
		{"a learner's sync is answered between the proposals around it", func(r *rig) {
			r.forward(1, create("/a"), zktest.Sync("/"), create("/b"))
		}, []string{"create /a", "answer the sync of link 1", "create /b"}},
		{"the first server that writes for a session owns it", func(r *rig) {
			r.forward(1, create("/a"))
			r.forward(2, create("/b"))
			r.send(create("bad path"))
		}, []string{"create /a, SessionMoved, SessionMoved"}},
		{"a resume on a learner takes the session from the leader", func(r *rig) {
			r.send(create("/a"))
			r.forward(1, resume, create("/b"))
			r.send(create("/c"), zktest.Multi(create("/d")))
		}, []string{"create /a, resume 0x7", "tell link 1 that 0x7 is valid: true", "create /b, SessionMoved, SessionMoved"}},
		{"a resume on the leader takes it from a learner", func(r *rig) {
			r.forward(1, create("/a"))
			r.send(resume)
			r.forward(1, create("/b"))
		}, []string{"confirm 0x100000001", "create /a, SessionMoved"}},
		{"a closed session can neither write nor resume", func(r *rig) {
			r.send(zktest.CloseSession())
			r.send(create("bad path"))
			r.forward(1, resume)
		}, []string{"close 0x7, SessionExpired", "tell link 1 that 0x7 is valid: false"}},
		{"a moved session's refusal comes before any other", func(r *rig) {
			r.send(create("/a"))
			r.forward(1, zktest.Multi(), zktest.Check("/", -1), zktest.Reconfig("", "1", "", -1))
		}, []string{"create /a, SessionMoved, SessionMoved, SessionMoved"}},
		{"with tracing, a resume is answered by a txn alone", func(r *rig) {
			r.service.Tracing.Enabled = true
			r.send(resume)
			r.forwardIn(sender.Stream(1), 1, resume, zktest.CloseSession(), resume)
			r.send(resume)
		}, []string{"resume 0x7, resume 0x7, close 0x7, SessionExpired, SessionExpired"}},
		{"a sender keeps its sessions on a new link, and its old stream gets only its syncs answered", func(r *rig) {
			r.forwardIn(sender.Stream(1), 1, create("/a"))
			r.forwardIn(sender.Stream(2), 2, create("/b"))
			r.forwardIn(sender.Stream(1), 1, create("/c"), resume, zktest.CloseSession(), zktest.Sync("/"))
		}, []string{"create /a, create /b", "answer the sync of link 1"}},
		{"two senders on one link are two servers", func(r *rig) {
			r.forwardIn(sender.Stream(1), 1, create("/a"))
			r.forwardIn((sender + 1).Stream(1), 1, create("/b"))
		}, []string{"create /a, SessionMoved"}},
		{"a new session may write before its txn is applied", func(r *rig) {
			r.send(stagetest.Handshake(jute.OpCreateSession)).Conn.Session = 8
			r.send(create("/a")).Conn.Session = 8
		}, []string{"open 0x8, create /a"}},
		{"a local session may write, but owns no ephemeral", func(r *rig) {
			r.state.Local.Enable(time.Second)
			job := r.send(create("/a"), zktest.Create("/e", nil, jute.Ephemeral))
			job.Conn.Session, job.Local = 8, true
		}, []string{"create /a, SessionExpired"}},
		{"a session that has just ended is not taken for a learner's local one", func(r *rig) {
			r.state.Local.Enable(time.Second)
			r.send(zktest.CloseSession())
			r.forward(1, create("/a"))
		}, []string{"close 0x7, SessionExpired"}},
		{"a type that no client may send is refused", func(r *rig) { r.forward(1, zktest.Check("/", -1)) }, []string{"Unimplemented"}},
		{"packets from an earlier Service are ignored", func(r *rig) {
			stale := r.packets(1, create("/a"))
			stale.Service = new(message.Service)
			r.PutForwarded(stale)
		}, nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t).start()
			tt.send(r)
			r.want(tt.want...)
		})
	}
}

func TestApplyGetsEveryJobAndEveryVerdictInOrder(t *testing.T) {
	r := newRig(t).start()
	superseded, live, unknown, local := r.send(create("/a"), zktest.Sync("/")), r.send(resume), r.send(resume), r.send(stagetest.Handshake(request.OpResumeLocal))
	superseded.Conn.Superseded.Store(true)
	unknown.Conn.Session = 8
	r.want("confirm 0x1", "confirm 0x1", "confirm 0x1")
	stagetest.Want(t, r.out.Jobs, superseded, live, unknown, local)
	stagetest.Want(t, []bool{superseded.Dropped, live.Dropped, unknown.Dropped}, true, false, false)
	stagetest.Want(t, r.out.Verdicts, message.Verdict(r.service, true), message.Verdict(r.service, false))
}

func TestABatchEndsAtItsLimit(t *testing.T) {
	r := newRig(t).start()
	r.state.Limits.BatchJobs = 2
	for _, path := range []string{"/a", "/b", "/c", "/d"} {
		r.send(create(path))
	}
	r.want("create /a, create /b")
	stagetest.Equal(t, "progress", r.progress, message.More)
	r.state.Limits.BatchBytes = 1
	r.want("create /c")
	r.want("create /d")
	stagetest.Equal(t, "progress", r.progress, message.Idle)
}

func TestTheEndOfAnEpoch(t *testing.T) {
	const lastCounter = math.MaxUint32 - 1
	start := func(t *testing.T, alone bool) *rig {
		r := newRig(t)
		r.service.Alone, r.service.First = alone, jute.NewZxid(1, lastCounter-1)
		r.start().send(create("/a"), create("/b"), create("/c"))
		return r
	}
	t.Run("a standalone server goes on in the next", func(t *testing.T) {
		r := start(t, true)
		r.want("create /a, create /b, create /c")
		stagetest.Equal(t, "last zxid", r.batches[0].Last, jute.NewZxid(2, 1))
	})
	t.Run("a leader proposes its last zxid, steps down once and leaves the rest", func(t *testing.T) {
		r := start(t, false)
		r.want("create /a, create /b", "exhausted")
		stagetest.Equal(t, "last zxid", r.batches[0].Last, jute.NewZxid(1, lastCounter))
		r.send(create("/d"))
		r.forward(1, zktest.Sync("/"))
		r.want()
		stagetest.Equal(t, "jobs for apply", len(r.out.Jobs), 0)
		stagetest.Equal(t, "packets given back", len(r.out.Sequenced), 1)
	})
	t.Run("EpochLength brings it forward", func(t *testing.T) {
		r := newRig(t)
		r.options.EpochLength = 1
		r.start().send(create("/a"), create("/b"))
		r.want("create /a", "exhausted")
	})
}

func TestItIsBlockedUntilApplyCatchesUp(t *testing.T) {
	r := newRig(t).start()
	r.send(create("/a"))
	r.want("create /a")
	r.state.Limits.Unapplied = r.batches[0].Weight()
	r.send(create("/a"))
	r.want()
	stagetest.Equal(t, "progress", r.progress, message.Blocked)
	stagetest.Equal(t, "deadline", r.Deadline(), scheduler.Never)
	r.applyAll()
	r.want("NodeExists")
	stagetest.Equal(t, "deadline", r.Deadline(), slot)
}

func TestDrainingEndsWhenTheEarlierWritesAreApplied(t *testing.T) {
	r := newRig(t).start()
	early := r.send(create("/a"))
	r.Tell(message.DrainWrites{})
	r.send(create("/b"))
	r.want("create /a")
	stagetest.Want(t, r.out.Jobs, early)
	stagetest.Equal(t, "drained", r.out.Drained, false)
	stagetest.Equal(t, "progress", r.progress, message.Blocked)
	r.applyAll()
	for _, reported := range []bool{true, false} {
		r.want()
		stagetest.Equal(t, "drained", r.out.Drained, reported)
	}
}

func TestANewServiceForgetsWhatTheLastHadInFlight(t *testing.T) {
	r := newRig(t).start()
	r.send(create("/a"))
	r.want("create /a")
	r.send(create("/b"))
	r.Tell(message.StopWrites{})
	r.want()
	stagetest.Want(t, []int{r.out.Done, len(r.out.Jobs)}, 1, 0)
	stagetest.Equal(t, "deadline", r.Deadline(), scheduler.Never)

	r.Tell(message.StartWrites{Service: &message.Service{First: jute.NewZxid(2, 1)}})
	r.send(create("/a"))
	r.want("create /a")
	stagetest.Equal(t, "zxid", r.batches[1].First, jute.NewZxid(2, 1))
}

// withSessions starts a leader that also has count sessions, from 0x10 on, with a timeout of a second.
func withSessions(t *testing.T, count int) *rig {
	r := newRig(t)
	for i := range count {
		open := txn.Op{Type: jute.OpCreateSession, TimeoutMillis: 1000}
		stagetest.Apply(t, r.state, stagetest.Batch(stagetest.Txn(jute.Zxid(i+1), jute.SessionID(0x10+i), 0, open)))
	}
	return r.start()
}

func TestASessionExpiresATimeoutAfterItWasLastHeard(t *testing.T) {
	touches := []replication.Touch{{Session: 0x10, TimeoutMillis: 1000}}
	for _, tt := range []struct {
		name  string
		after func(*rig)
		want  string
	}{
		{"never heard", func(*rig) {}, "1.2s close 0x10"},
		{"heard here", func(r *rig) { r.state.Touch(&message.Conn{Session: 0x10, TimeoutMillis: 1000}) }, "1.7s close 0x10"},
		{"heard by a learner", func(r *rig) { r.Tell(message.Touches{Service: r.service, Sessions: touches}) }, "1.7s close 0x10"},
		{"heard in an earlier Service", func(r *rig) { r.Tell(message.Touches{Service: new(message.Service), Sessions: touches}) }, "1.2s close 0x10"},
		{"a stall of the server counts for two slots", func(r *rig) {
			r.now += 2 * time.Second
			r.want()
		}, "3s close 0x10"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := withSessions(t, 1)
			r.until(5 * slot)
			tt.after(r)
			stagetest.Want(t, r.until(5*time.Second), tt.want)
			stagetest.Equal(t, "expired sessions", r.Figures().ExpiredSessions, 1)
		})
	}
}

func TestAMassExpiryGoesInGroupsAndLetsWritesBetween(t *testing.T) {
	r := withSessions(t, 130)
	r.until(12 * slot)
	r.send(create("/a"))
	r.send(create("/b")).Conn.Session = 0x10 + 129 // It has expired, though its closeSession is still to come.
	r.want("create /a, SessionExpired")
	r.until(13 * slot)
	var sizes []int
	for _, batch := range r.batches {
		sizes = append(sizes, batch.Count)
	}
	stagetest.Want(t, sizes, 64, 2, 64, 2)
}

func TestReaping(t *testing.T) {
	container := func(path string) txn.Op {
		op := stagetest.Create(path)
		op.Type = jute.OpCreateContainer
		return op
	}
	emptied := func(paths ...string) (ops []txn.Op) {
		for _, path := range paths {
			ops = append(ops, container(path), stagetest.Create(path+"/x"), stagetest.Delete(path+"/x"))
		}
		return ops
	}
	withTTL := stagetest.Create("/t")
	withTTL.Type, withTTL.TTLMillis = jute.OpCreateTTL, 10_000
	for _, tt := range []struct {
		name         string
		maxNeverUsed time.Duration
		tree         []txn.Op
		want         []string
	}{
		{"an emptied container goes at the next check", 0, emptied("/c"), []string{"10s reap /c"}},
		{"one with a child stays", time.Second, []txn.Op{container("/c"), stagetest.Create("/c/x")}, nil},
		{"one that never had a child stays", 0, []txn.Op{container("/c")}, nil},
		{"unless it is older than maxNeverUsed", 10 * time.Second, []txn.Op{container("/c")}, []string{"20s reap /c"}},
		{"a TTL node goes once it is older than its TTL", 0, []txn.Op{withTTL}, []string{"20s reap /t"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			contents, result := r.state.Tree.Write()
			contents.Tree = tree.New(tree.Options{ExtendedTypes: true})
			r.state.Tree.EndWrite(result)
			r.options.Containers.MaxNeverUsed = tt.maxNeverUsed
			stagetest.Want(t, r.start(tt.tree...).until(25*time.Second), tt.want...)
		})
	}
	t.Run("they go at maxPerMinute, and a child that is in flight saves one", func(t *testing.T) {
		r := newRig(t).start(emptied("/c", "/d", "/e")...)
		stagetest.Want(t, r.until(10*time.Second), "10s reap /c")
		r.send(create("/d/y"))
		r.want("create /d/y")
		stagetest.Want(t, r.until(25*time.Second), "12s reap /e")
	})
}
