// Package snapshot is the one worker for all that the data directory needs beside appending to the
// log: recovery, snapshots, purges, and the changes of history that a TRUNC, a SNAP and a restore make.
// Since it does one thing at a time, none of these can get in another's way.
//
// Step blocks in the file system, and while the driver lets a snapshot rest.
package snapshot

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"rookery/internal/disk/storage"
	"rookery/internal/fifo"
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Options are the settings that bear on the files.
type Options struct {
	Tree tree.Options
	// Member is set for a member of an ensemble, which can get its data from a leader.
	Member bool
	// RepairHint is the command that a standalone server's operator is pointed to when its files are damaged.
	RepairHint string

	// SnapCount is zero if it is not set, and SnapSizeLimitBytes if the log's size never causes a snapshot.
	SnapCount          int
	SnapSizeLimitBytes int64
	// PurgeInterval is zero if old files are kept until space runs short.
	PurgeInterval   time.Duration
	SnapRetainCount int

	// Random keeps the members of an ensemble from all writing their snapshots at once.
	Random *rand.Rand
	// Rest is called after each part of a snapshot that nothing waits for, to leave the disk and the processor to others.
	Rest func()
}

// Out is what one Step has to tell the others.
type Out struct {
	Failure error
	// RoomMade answers message.MakeRoom.
	RoomMade bool
	Done     []message.Done
	Answered []*message.Call
}

// Figures are what the worker publishes. Times are in microseconds.
type Figures struct {
	Snapshots, Loads          figures.Distribution
	FailedSnapshots, LastSize int64
	PurgesForSpace            int64
}

// Worker is the snapshot worker. Any goroutine may call Tell and Figures.
type Worker struct {
	state   *shared.State
	store   *storage.Store
	options Options
	inbox   mpsc.Queue[message.ForSnapshot]
	// urgent counts the commands that have been sent, and for which a snapshot is abandoned.
	urgent  atomic.Int32
	figures shared.Published[Figures]

	taken   []message.ForSnapshot
	waiting fifo.Queue[message.ForSnapshot]
	stopped bool
	// These belong to the Step under way.
	now scheduler.Instant
	out *Out
	// timed is told at the next Step how long the last one took.
	timed func(took time.Duration)

	// tree is the one that matches the files. After a change of history, apply has another for a moment.
	tree *tree.Tree
	snapshots
	purges
}

// New returns a worker on which Recover must be called first.
func New(state *shared.State, store *storage.Store, options Options) *Worker {
	w := &Worker{state: state, store: store, options: options}
	w.purgeMayHelp, w.shortWarning.Interval = true, time.Minute
	if options.PurgeInterval == 0 { // Otherwise the first purge comes at once, as in Java.
		w.nextPurge = scheduler.Never
	}
	return w
}

// Tell queues a command.
func (w *Worker) Tell(command message.ForSnapshot) {
	if isUrgent(command) {
		w.urgent.Add(1)
	}
	w.inbox.Push(command)
}

// isUrgent reports whether someone waits for the command, and it makes the snapshot under way needless or wrong.
func isUrgent(command message.ForSnapshot) bool {
	switch command.(type) {
	case message.SnapshotDue, message.CheckSpace, message.MakeRoom:
		return false
	}
	return true
}

// Figures returns a copy of what the worker has published.
func (w *Worker) Figures() Figures { return w.figures.Read() }

// Deadline returns when Step next has work, if no message comes.
func (w *Worker) Deadline() scheduler.Instant {
	if w.stopped {
		return scheduler.Never
	}
	return min(w.nextPurge, w.nextCheck, w.dueSnapshotStart())
}

// Step does one piece of work, which may be a whole snapshot.
func (w *Worker) Step(now scheduler.Instant, out *Out) message.Progress {
	took := now - w.now
	w.now, w.out = now, out
	w.taken = w.inbox.Drain(w.taken)
	for _, command := range w.taken {
		w.waiting.Push(command)
	}
	switch {
	case w.timed != nil:
		w.timed(took)
		w.timed = nil
	case w.next != nil:
		w.writeSnapshot()
	case !w.waiting.Empty():
		w.obey(w.waiting.Pop())
	case w.stopped:
		return message.Idle
	case w.room != nil:
		w.makeRoom()
	case now >= w.dueSnapshotStart():
		w.beginDueSnapshot()
	case now >= w.Deadline():
		w.purgeIfDue()
	default:
		return message.Idle
	}
	return message.More
}

func (w *Worker) obey(command message.ForSnapshot) {
	if isUrgent(command) {
		w.urgent.Add(-1)
	}
	switch command := command.(type) {
	case message.SnapshotDue:
		w.isDue = true
		w.beginDueSnapshot()
	case message.SaveSnapshot:
		w.beginAskedSnapshot(command)
	case message.CheckSpace:
		w.nextCheck = w.now
	case message.MakeRoom:
		w.room = &roomWanted{pending: command.Pending}
	case message.Truncate:
		w.done(w.truncate(command.Zxid))
	case message.Install:
		w.done(w.install(command.Tree))
	case message.Restore:
		w.done(w.restore(command))
	case message.RecordSync:
		w.recordSync(command.Sync)
		w.done(nil, nil)
	case message.StopSnapshots:
		w.stopped = true
		w.done(nil, nil)
	}
}

func (w *Worker) done(reset *message.Reset, err error) {
	w.out.Done = append(w.out.Done, message.Done{Reset: reset, Err: err})
}
