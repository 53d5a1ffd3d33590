package txnlog

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
)

const mib = 1 << 20

type rig struct {
	*Stage
	t    *testing.T
	disk *disk
	told Out
}

// disk is a Disk of 64 MiB. It is short of space below 16 MiB, and makes the log wait below 4 MiB.
type disk struct {
	free  int64
	err   error
	calls []string
}

func (d *disk) Append(group []*txn.Batch) error {
	d.calls = append(d.calls, fmt.Sprintf("sync %d-%d", group[0].First, group[len(group)-1].Last))
	return d.err
}

func (d *disk) Roll() { d.calls = append(d.calls, "roll") }

func (d *disk) Space() (snapshots, logs vfs.Space) {
	space := vfs.Space{Total: 64 * mib, Free: d.free}
	return space, space
}

func newRig(t *testing.T, free int64) *rig {
	d := &disk{free: free}
	return &rig{Stage: New(stagetest.NewState(t), d), t: t, disk: d}
}

// add appends batches of one txn, each with a value of that size.
func (r *rig) add(sizes ...int) (batches []*txn.Batch) {
	for _, size := range sizes {
		batch := stagetest.Batch(stagetest.Txn(r.state.Watermarks.Appended.Get()+1, 0, 0, stagetest.SetData("/a", strings.Repeat("x", size))))
		r.Append(batch)
		batches = append(batches, batch)
	}
	return batches
}

// want takes a Step, and checks what it asked of the disk and of the snapshot worker.
func (r *rig) want(progress message.Progress, calls ...string) {
	r.t.Helper()
	r.told, r.disk.calls = Out{}, nil
	stagetest.Equal(r.t, "progress", r.Step(&r.told), progress)
	for _, command := range r.told.ToSnapshot {
		r.disk.calls = append(r.disk.calls, strings.TrimPrefix(fmt.Sprintf("%T", command), "message."))
	}
	stagetest.Want(r.t, r.disk.calls, calls...)
}

func TestAllThatHasArrivedSharesOneSync(t *testing.T) {
	r := newRig(t, 64*mib)
	r.Flush()
	r.want(message.Idle)
	stagetest.Equal(t, "flushed", r.told.Flushed, 1)

	batches, marks := r.add(1, 1), &r.state.Watermarks
	r.Flush()
	stagetest.Want(t, []jute.Zxid{marks.Appended.Get(), marks.Durable.Get()}, 2, 0)
	stagetest.Equal(t, "unapplied bytes", marks.Unapplied.Load(), int64(2*batches[0].Weight()))
	r.want(message.Idle, "sync 1-2", "CheckSpace")
	stagetest.Want(t, r.told.Durable, batches...)
	stagetest.Want(t, []int{r.told.Txns, r.told.Flushed, int(marks.Durable.Get())}, 2, 1, 2)
}

func TestAFailedSyncIsNeitherAcknowledgedNorTriedAgain(t *testing.T) {
	r := newRig(t, 64*mib)
	r.disk.err = errors.New("the disk has failed")
	r.add(1)
	r.Flush()
	r.want(message.More, "sync 1-1", "CheckSpace")
	if !errors.Is(r.told.Failure, r.disk.err) || r.told.Flushed > 0 || len(r.told.Durable) > 0 {
		t.Fatalf("got %+v", r.told)
	}
	r.state.Failure.Store(new(r.told.Failure))
	r.disk.err = nil
	r.add(1)
	r.want(message.Idle)
	stagetest.Equal(t, "flushed", r.told.Flushed, 1)
	stagetest.Equal(t, "durable", r.state.Watermarks.Durable.Get(), 0)
}

func TestFreeSpace(t *testing.T) {
	t.Run("is measured again only after a step of log", func(t *testing.T) {
		r := newRig(t, 64*mib)
		r.add(1)
		r.want(message.Idle, "sync 1-1", "CheckSpace")
		r.add(mib / 2)
		r.want(message.Idle, "sync 2-2")
		r.add(mib / 2)
		r.want(message.Idle, "sync 3-3", "CheckSpace")
	})
	t.Run("when it is short, each step gets a file of its own", func(t *testing.T) {
		r := newRig(t, 16*mib)
		r.add(mib/3, mib/3, 2*mib)
		r.Flush()
		r.want(message.More, "roll", "sync 1-2", "CheckSpace")
		stagetest.Equal(t, "flushed", r.told.Flushed, 0)
		r.want(message.Idle, "roll", "sync 3-3", "CheckSpace")
		stagetest.Equal(t, "flushed", r.told.Flushed, 1)
	})
	t.Run("when it is all but gone, the log waits once and then tries", func(t *testing.T) {
		r := newRig(t, 4*mib)
		size := r.add(1)[0].Size()
		r.Flush()
		r.want(message.Blocked, "roll", "CheckSpace", "MakeRoom")
		stagetest.Equal[message.ForSnapshot](t, "request", r.told.ToSnapshot[1], message.MakeRoom{Pending: int64(size)})
		r.add(1)
		r.want(message.Blocked)
		stagetest.Equal(t, "flushed", r.told.Flushed, 0)
		r.RoomMade()
		r.want(message.More, "sync 1-1")
		r.want(message.Idle, "sync 2-2")
		stagetest.Equal(t, "flushed", r.told.Flushed, 1)
		stagetest.Equal(t, "waits", r.Figures().WaitsForSpace, 1)
	})
	t.Run("is not looked at if nothing may be purged", func(t *testing.T) {
		r := newRig(t, 0)
		r.state.Space.NeverPurge = true
		r.add(mib, mib)
		r.want(message.Idle, "sync 1-2")
	})
}
