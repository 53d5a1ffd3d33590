package snapshot

import (
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/replication"
	"rookery/internal/scheduler"
	"rookery/pipeline/shared"
)

const (
	// checkInterval bounds how long it takes to notice that something else fills a volume.
	checkInterval = time.Second
	// snapshotBytesPerZnode is what a snapshot adds to a znode's path and value.
	snapshotBytesPerZnode = 76
	// snapshotsForRoom is how many are tried while the log waits. Apply may have been behind at the first.
	snapshotsForRoom = 2
)

// purges is the worker's state for removing old files: at each autopurge.purgeInterval, and when space runs short.
type purges struct {
	nextPurge, nextCheck scheduler.Instant
	// purgeMayHelp is set by each snapshot. A purge reads the kept ones through, so none is run in vain.
	purgeMayHelp bool
	shortWarning shared.Warning
	// room is nil unless the log waits.
	room *roomWanted
}

type roomWanted struct {
	pending   int64
	snapshots int
}

func (w *Worker) measure() shared.DiskRoom { return w.state.Space.Measured(w.store.Space()) }

// estimateSnapshot allows a quarter more for sessions, ACLs and growth.
func (w *Worker) estimateSnapshot(t *tree.Tree) {
	size := max(t.Totals().Bytes+snapshotBytesPerZnode*int64(t.Len()), w.lastSize)
	w.state.Space.SnapshotSize.Store(size + size/4)
}

// purgeIfDue runs the periodic purge and the check of the free space, each if its time has come.
func (w *Worker) purgeIfDue() {
	if w.stopped {
		return
	}
	if w.now >= w.nextPurge {
		w.purge()
		w.nextPurge = w.now + w.options.PurgeInterval
	}
	if w.now >= w.nextCheck {
		w.checkSpace()
	}
}

// checkSpace purges if space is short.
func (w *Worker) checkSpace() {
	w.nextCheck = w.now + checkInterval
	w.estimateSnapshot(w.state.Tree.Read().Tree)
	w.state.Tree.EndRead()
	room, neverPurge := w.measure(), w.state.Space.NeverPurge
	if !room.IsShort() {
		return
	}
	if w.shortWarning.Allow(w.now) {
		warning := "disk space is short; taking snapshots early, and purging all but the newest with their logs"
		if neverPurge {
			warning = "disk space is short, and autopurge.purgeInterval=0 forbids a purge; the server stops when the disk is full"
		}
		w.state.Logger.Warn(warning, "dataDirFree", room.Snapshots.Free, "dataLogDirFree", room.Logs.Free, "snapRetainCount", w.options.SnapRetainCount)
	}
	if !neverPurge && w.purgeMayHelp {
		w.purgeMayHelp = false
		w.figures.Update(func(f *Figures) { f.PurgesForSpace++ })
		w.purge()
		w.measure()
	}
}

func (w *Worker) purge() { w.reportPurge(w.store.Purge(w.options.SnapRetainCount)) }

// reportPurge says nothing for a member that waits for its first snapshot.
func (w *Worker) reportPurge(err error) {
	if err != nil && w.store.History().Base != replication.NoHistory {
		w.state.Logger.Error("cannot purge old snapshots and logs", "error", err)
	}
}

// makeRoom is one round of a purge and a snapshot. The log goes on when there is room, or when all has been tried: its write may yet fit.
func (w *Worker) makeRoom() {
	wanted := w.room
	isEnough := func() bool { return !w.measure().LogMustWait(wanted.pending) }
	w.checkSpace()
	if wanted.snapshots > 0 && !isEnough() {
		w.reportPurge(w.store.Reclaim())
	}
	if wanted.snapshots == snapshotsForRoom || isEnough() {
		w.room, w.out.RoomMade = nil, true
		return
	}
	wanted.snapshots++
	w.beginSnapshot(w.hasNews)
}
