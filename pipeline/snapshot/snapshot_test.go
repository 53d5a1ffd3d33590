package snapshot

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/scheduler"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

const folder = "/data/version-2"

var errDisk = errors.New("the disk has failed")

// rig is the worker on a disk in memory. The test plays the log and apply.
type rig struct {
	*Worker
	t     *testing.T
	disk  *memfs.FS
	clock scheduler.Instant
	// told gathers the Out of every Step of the last run.
	told Out
}

func open(t *testing.T, disk *memfs.FS, options Options) *rig {
	state := stagetest.NewState(t)
	store, err := storage.Open(storage.Options{FS: disk, DataDir: "/data", LogDir: "/data", Logger: state.Logger, Member: options.Member, PreAllocBytes: 4096})
	stagetest.Must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests have made the disk fail.
	options.Random, options.Rest, options.SnapRetainCount, options.RepairHint = rand.New(rand.NewPCG(1, 1)), func() {}, 1, "the repair command"
	return &rig{Worker: New(state, store, options), t: t, disk: disk}
}

// start recovers, and begins a Service.
func start(t *testing.T, disk *memfs.FS, options Options) (*rig, *message.Reset) {
	r := open(t, disk, options)
	reset, err := r.Recover(0)
	stagetest.Must(t, err)
	r.reset(reset)
	r.state.Service.Store(&message.Service{Writes: message.WritesSequenced})
	r.run()
	return r, reset
}

// withTxns returns a standalone server that has logged and applied three txns.
func withTxns(t *testing.T, options Options) *rig {
	r, _ := start(t, memfs.New(), options)
	r.write(stagetest.Create("/a"), stagetest.Create("/b"), stagetest.CreateSession)
	return r
}

func (r *rig) reset(reset *message.Reset) {
	contents, result := r.state.Tree.Write()
	*contents = shared.Contents{Tree: reset.Tree, LoadedAt: reset.Tree.Zxid(), Logged: reset.Replayed}
	r.state.Watermarks.Applied.Set(reset.Tree.Zxid())
	r.state.Tree.EndWrite(result)
}

func (r *rig) write(ops ...txn.Op) {
	batch := stagetest.Next(r.state, ops...)
	stagetest.Must(r.t, r.store.Append([]*txn.Batch{batch}))
	stagetest.Apply(r.t, r.state, batch)
}

func (r *rig) run(commands ...message.ForSnapshot) {
	for _, command := range commands {
		r.Tell(command)
	}
	r.told = Out{}
	for r.Step(r.clock, &r.told) == message.More {
		continue
	}
}

// runDue takes the trigger and says that a snapshot is due, as apply does. The commands come right behind that.
func (r *rig) runDue(commands ...message.ForSnapshot) {
	r.state.NextSnapshot.Store(nil)
	r.Tell(message.SnapshotDue{})
	r.run(commands...)
}

// change makes a change of history that must succeed.
func (r *rig) change(command message.ForSnapshot) *message.Reset {
	r.run(command)
	stagetest.Must(r.t, r.told.Done[0].Err)
	return r.told.Done[0].Reset
}

func (r *rig) wantSnapshots(zxids ...string) {
	r.t.Helper()
	names, err := r.disk.List(folder)
	stagetest.Must(r.t, err)
	var got []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		if zxid, ok := strings.CutPrefix(name, "snapshot."); ok {
			got = append(got, zxid)
		}
	}
	stagetest.Want(r.t, got, zxids...)
}

func (r *rig) failWrites() {
	r.disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.Write {
			return errDisk
		}
		return nil
	})
}

func TestRecovery(t *testing.T) {
	t.Run("replays the log on the newest snapshot", func(t *testing.T) {
		r := withTxns(t, Options{})
		r.runDue()
		r.write(stagetest.Delete("/a"))
		_, reset := start(t, r.disk.Crash(1), Options{})
		stagetest.Want(t, []int64{int64(reset.Tree.Zxid()), reset.Replayed.Txns}, 4, 1)
		stagetest.Equal(t, "digest", reset.Tree.Digest(), r.tree.Digest())
	})
	damaged := func(t *testing.T) *memfs.FS {
		r := withTxns(t, Options{})
		r.store.Roll()
		r.write(stagetest.Delete("/a"))
		disk := r.disk.Crash(1)
		stagetest.Must(t, disk.Remove(folder+"/log.1"))
		return disk
	}
	t.Run("of damaged files stops a standalone server", func(t *testing.T) {
		_, err := open(t, damaged(t), Options{}).Recover(0)
		if !errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), "the repair command") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("of damaged files leaves a member empty", func(t *testing.T) {
		_, reset := start(t, damaged(t), Options{Member: true})
		stagetest.Equal(t, "zxid", reset.Tree.Zxid(), 0)
	})
}

func TestADueSnapshot(t *testing.T) {
	for _, tt := range []struct {
		name string
		then func(*rig)
		want []string
	}{
		{"is written", func(r *rig) { r.runDue() }, []string{"0", "3"}},
		{"is skipped if a new trigger has been set", func(r *rig) { r.run(message.SnapshotDue{}) }, []string{"0"}},
		{"is skipped while apply has another tree", func(r *rig) {
			former := tree.New(tree.Options{})
			former.Rebase(2)
			r.reset(&message.Reset{Tree: former, Replayed: message.LogVolume{Txns: 9}})
			r.runDue()
		}, []string{"0"}},
		{"is skipped if a member has applied nothing since it loaded", func(r *rig) {
			restarted, _ := start(r.t, r.disk.Crash(1), Options{Member: true})
			*r = *restarted
			r.runDue()
		}, []string{"0"}},
		{"is abandoned for a stop", func(r *rig) {
			r.write(stagetest.SetData("/a", strings.Repeat("x", 512<<10))) // It looks for a stop only between two parts.
			r.runDue(message.StopSnapshots{})
			stagetest.Equal(r.t, "failed snapshots", r.Figures().FailedSnapshots, 0)
		}, []string{"0"}},
		{"can fail without stopping the server", func(r *rig) {
			r.failWrites()
			r.runDue()
			stagetest.Equal(r.t, "failed snapshots", r.Figures().FailedSnapshots, 1)
		}, []string{"0"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := withTxns(t, Options{})
			tt.then(r)
			r.wantSnapshots(tt.want...)
			stagetest.Equal(t, "failure", r.told.Failure, nil)
			stagetest.Equal(t, "has a trigger", r.state.NextSnapshot.Load() != nil, true)
		})
	}
}

func TestTheNextSnapshotIsDueInTheSecondHalfOfSnapCount(t *testing.T) {
	r := withTxns(t, Options{SnapCount: 100, SnapSizeLimitBytes: 1000})
	r.runDue()
	if next := r.state.NextSnapshot.Load(); next.Since.Txns != 3 || next.After.Txns < 50 || next.After.Txns >= 100 || next.AfterBytes < 500 || next.AfterBytes >= 1000 {
		t.Errorf("the trigger is %+v", next)
	}
}

func TestAnOperatorsSnapshotIsAnsweredOnce(t *testing.T) {
	for _, tt := range []struct {
		name  string
		setUp func(*rig)
		want  error
	}{
		{"with its zxid", func(*rig) {}, nil},
		{"out of service", func(r *rig) { r.state.Service.Store(nil) }, message.ErrNotServing},
		{"in read-only service", func(r *rig) { r.state.Service.Store(&message.Service{Writes: message.WritesRefused}) }, errNoQuorum},
		{"on a failing disk", (*rig).failWrites, errDisk},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r, asked := withTxns(t, Options{}), message.SaveSnapshot{Zxid: new(jute.Zxid), Call: new(message.Call)}
			tt.setUp(r)
			r.run(asked)
			stagetest.Want(t, r.told.Answered, asked.Call)
			if !errors.Is(asked.Call.Err, tt.want) || tt.want == nil && *asked.Zxid != 3 {
				t.Errorf("got %v and %v, want %v", *asked.Zxid, asked.Call.Err, tt.want)
			}
		})
	}
}

func TestChangesOfHistory(t *testing.T) {
	wantAfterPowerCut := func(r *rig, zxid jute.Zxid, sync message.SnapSync) {
		r.t.Helper()
		_, reset := start(r.t, r.disk.Crash(1), Options{Member: true})
		stagetest.Equal(r.t, "zxid after a power cut", reset.Tree.Zxid(), zxid)
		stagetest.Equal(r.t, "sync after a power cut", reset.Sync, sync)
	}
	t.Run("a cut at the tree keeps the tree", func(t *testing.T) {
		r := withTxns(t, Options{})
		stagetest.Must(t, r.store.Append([]*txn.Batch{stagetest.Next(r.state, stagetest.Delete("/a"))}))
		stagetest.Equal(t, "reset", *r.change(message.Truncate{Zxid: 3}), message.Reset{LastLogged: 3})
		wantAfterPowerCut(r, 3, message.SnapSync{})
	})
	t.Run("a cut below the tree loads it again, and removes later snapshots", func(t *testing.T) {
		r := withTxns(t, Options{})
		r.runDue()
		stagetest.Equal(t, "zxid", r.change(message.Truncate{Zxid: 2}).Tree.Zxid(), 2)
		r.wantSnapshots("0")
		wantAfterPowerCut(r, 2, message.SnapSync{})
	})
	for name, fuzzy := range map[string]bool{"an exact snapshot from a leader is kept": false, "a fuzzy one is followed by an exact one": true} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, memfs.New(), Options{Member: true})
			received, ahead := tree.New(tree.Options{}), message.SnapSync{UnderWay: true, MaybeAhead: true}
			received.Rebase(5)
			reset := r.change(message.Install{Tree: received})
			stagetest.Equal(t, "reset", *reset, message.Reset{Tree: received, Sync: ahead})
			wantAfterPowerCut(r, 5, ahead)

			r.reset(reset)
			r.write(stagetest.Create("/a"))
			r.change(message.RecordSync{Sync: message.SnapSync{UnderWay: true, Fuzzy: fuzzy}})
			stagetest.Equal(t, "snapshots written", r.Figures().Snapshots.Count == 1, fuzzy)
			wantAfterPowerCut(r, 6, message.SnapSync{})
		})
	}
	t.Run("a restore ends every session and begins an epoch", func(t *testing.T) {
		r, backup := withTxns(t, Options{}), withTxns(t, Options{}).tree
		restored := r.change(message.Restore{Tree: backup, Date: time.UnixMilli(1e12)}).Tree
		if restored.NumSessions() != 0 || restored.Zxid().Epoch() == 0 || restored.Find([]byte("/a")) == 0 {
			t.Errorf("the tree is at %v, with %d sessions and %d znodes", restored.Zxid(), restored.NumSessions(), restored.Len())
		}
		wantAfterPowerCut(r, restored.Zxid(), message.SnapSync{})
	})
	t.Run("a restore that fails on disk stops the server", func(t *testing.T) {
		r := withTxns(t, Options{})
		r.failWrites()
		r.run(message.Restore{Tree: tree.New(tree.Options{}), Date: time.UnixMilli(1e12)})
		if !errors.Is(r.told.Failure, errDisk) || !errors.Is(r.told.Done[0].Err, errDisk) {
			t.Errorf("got %+v", r.told)
		}
	})
}

func TestPurges(t *testing.T) {
	withSnapshots := func(t *testing.T, options Options) *rig {
		r := withTxns(t, options)
		r.runDue()
		r.write(stagetest.Delete("/a"))
		r.runDue()
		return r
	}
	t.Run("come at purgeInterval", func(t *testing.T) {
		r := withSnapshots(t, Options{PurgeInterval: time.Hour})
		r.clock = time.Hour - 1
		r.run()
		r.wantSnapshots("0", "3", "4")
		r.clock = r.Deadline()
		r.run()
		r.wantSnapshots("4")
	})
	for name, never := range map[string]bool{"come when space is short": false, "unless they are forbidden": true} {
		t.Run(name, func(t *testing.T) {
			r := withSnapshots(t, Options{})
			r.state.Space.NeverPurge = never
			r.disk.SetCapacity(r.disk.Used())
			r.run(message.CheckSpace{})
			if never {
				r.wantSnapshots("0", "3", "4")
			} else {
				r.wantSnapshots("4")
			}
		})
	}
	t.Run("a log that waits gets a snapshot and a purge", func(t *testing.T) {
		r := withTxns(t, Options{})
		r.write(stagetest.SetData("/a", strings.Repeat("x", 900<<10)), stagetest.Delete("/a"))
		r.store.Roll()
		r.write(stagetest.Delete("/b"))
		r.disk.SetCapacity(1 << 20)
		r.run(message.MakeRoom{Pending: 200 << 10})
		r.wantSnapshots("6")
		stagetest.Want(t, []bool{r.told.RoomMade, r.disk.Used() < 100<<10}, true, true)
	})
	t.Run("and goes on even if they free too little", func(t *testing.T) {
		r := withTxns(t, Options{})
		r.disk.SetCapacity(1 << 20)
		r.run(message.MakeRoom{Pending: 2 << 20})
		stagetest.Equal(t, "RoomMade", r.told.RoomMade, true)
	})
	t.Run("end with a stop", func(t *testing.T) {
		r := withSnapshots(t, Options{PurgeInterval: time.Hour})
		r.clock = time.Hour
		r.run(message.StopSnapshots{})
		r.wantSnapshots("0", "3", "4")
		stagetest.Equal(t, "deadline", r.Deadline(), scheduler.Never)
	})
}
