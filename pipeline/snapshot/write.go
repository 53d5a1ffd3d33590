package snapshot

import (
	"errors"
	"math"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/scheduler"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

const (
	defaultSnapCount = 100_000
	// leastLogPerSnapshot is replayed in a fraction of a second.
	leastLogPerSnapshot = 64 << 20
	// After a snapshot, the next one that the log makes due waits pausePerSnapshot times as long as that one took. So
	// snapshots are under way for a quarter of the time at most, whatever the settings and the load.
	pausePerSnapshot = 3
	// longestPause keeps one stall of the disk from putting off snapshots for hours.
	longestPause = 15 * time.Minute
)

var (
	errAbandoned = errors.New("the snapshot was abandoned for a newer one, a change of history or a stop")
	errNoQuorum  = errors.New("without a quorum the tree may hold txns that were never committed, so it is not saved")
)

// snapshots is the worker's state between two snapshots.
type snapshots struct {
	// next is written in the next Step.
	next *pendingSnapshot
	// loggedAtLast is Contents.Logged as it was at the last snapshot.
	loggedAtLast message.LogVolume
	lastSize     int64
	// isDue is set from the time that apply takes the trigger until a snapshot begins or is found needless.
	isDue    bool
	pauseEnd scheduler.Instant
}

type pendingSnapshot struct {
	view   *tree.View
	logged message.LogVolume
	// mayRest is false if something waits for it. asked is nil unless an operator does.
	mayRest bool
	asked   *message.SaveSnapshot
}

// beginSnapshot takes a view of the tree, if that is the tree of the files and wanted agrees. It reports whether it has.
func (w *Worker) beginSnapshot(wanted func(*shared.Contents) bool) bool {
	var logged message.LogVolume
	view := w.state.Tree.View(func(c *shared.Contents) bool {
		logged = c.Logged
		return !w.stopped && c.Tree == w.tree && wanted(c)
	})
	if view != nil {
		w.state.NextSnapshot.Store(nil)
		w.isDue = false
		w.next = &pendingSnapshot{view: view, logged: logged}
	}
	return view != nil
}

// hasNews reports whether a snapshot would spare any log. What a member has loaded may hold
// txns that were never committed; only one that has been applied since proves that it does not.
func (w *Worker) hasNews(c *shared.Contents) bool {
	return c.Logged.Txns > w.loggedAtLast.Txns && (!w.options.Member || c.Zxid() != c.LoadedAt)
}

// dueSnapshotStart returns when the snapshot that is due may begin. It does not wait while the log is filling its volume.
func (w *Worker) dueSnapshotStart() scheduler.Instant {
	switch {
	case !w.isDue:
		return scheduler.Never
	case w.state.Space.SnapshotAfter.Load() != math.MaxInt64:
		return w.now
	}
	return w.pauseEnd
}

func (w *Worker) beginDueSnapshot() {
	if w.now < w.dueSnapshotStart() {
		return
	}
	w.isDue = false
	w.purgeIfDue()                          // While space is short a snapshot may always be due, and would leave no Step for that.
	if w.state.NextSnapshot.Load() != nil { // Another snapshot or a change of history has come between.
		return
	}
	if !w.state.Space.SnapshotWouldStopLog.Load() && w.beginSnapshot(w.hasNews) {
		w.next.mayRest = true
	} else {
		w.setTrigger()
	}
}

func (w *Worker) pauseAfter(took time.Duration) {
	w.pauseEnd = w.now + min(pausePerSnapshot*took, longestPause)
}

func (w *Worker) beginAskedSnapshot(asked message.SaveSnapshot) {
	var service *message.Service
	begun := w.beginSnapshot(func(*shared.Contents) bool {
		service = w.state.Service.Load()
		return service != nil && service.Writes != message.WritesRefused
	})
	switch {
	case begun:
		w.next.asked, *asked.Zxid = &asked, w.next.view.Zxid()
	case service != nil:
		w.answer(&asked, errNoQuorum)
	default:
		w.answer(&asked, message.ErrNotServing)
	}
}

func (w *Worker) answer(asked *message.SaveSnapshot, err error) {
	if asked != nil {
		asked.Call.Err = err
		w.out.Answered = append(w.out.Answered, asked.Call)
	}
}

// writeSnapshot loses nothing by a failure, since the log is whole, so the server carries on.
func (w *Worker) writeSnapshot() {
	next := w.next
	w.next = nil
	defer next.view.Close()
	defer w.setTrigger()
	zxid := next.view.Zxid()

	w.store.Roll()
	size, err := w.store.SaveSnapshot(next.view, func() error {
		if w.urgent.Load() > 0 {
			return errAbandoned
		}
		if next.mayRest && !w.state.Space.Short.Load() && !next.view.IsBehind() {
			w.options.Rest()
		}
		return nil
	})
	if errors.Is(err, errAbandoned) {
		w.answer(next.asked, err)
		return
	}
	w.loggedAtLast = next.logged
	if err != nil {
		w.figures.Update(func(f *Figures) { f.FailedSnapshots++ })
		w.state.Logger.Error("cannot write a snapshot; the log still holds everything", "zxid", zxid, "error", err)
		w.answer(next.asked, err)
		w.timed = w.pauseAfter
		return
	}
	w.lastSize, w.purgeMayHelp, w.nextCheck = size, true, w.now
	w.timed = func(took time.Duration) {
		w.pauseAfter(took)
		w.figures.Update(func(f *Figures) {
			f.Snapshots.Add(took.Microseconds(), 1)
			f.LastSize = size
		})
		w.state.Logger.Info("wrote a snapshot", "zxid", zxid, "bytes", size, "took", took.Round(time.Millisecond))
		w.answer(next.asked, nil)
	}
}

// setTrigger follows snapCount if that is set. Otherwise the log must also have grown by about
// a snapshot's size: counting txns alone would, at this server's speed, write snapshots without pause.
func (w *Worker) setTrigger() {
	share := (1 + w.options.Random.Float64()) / 2
	shareOf := func(limit int64) int64 { return int64(share * float64(limit)) }
	trigger := &shared.SnapshotTrigger{
		Since: w.loggedAtLast, AfterBytes: math.MaxInt64,
		After: message.LogVolume{Txns: shareOf(defaultSnapCount), Bytes: shareOf(max(leastLogPerSnapshot, 2*w.lastSize))},
	}
	if count := w.options.SnapCount; count > 0 {
		trigger.After = message.LogVolume{Txns: shareOf(int64(count))}
	}
	if limit := w.options.SnapSizeLimitBytes; limit > 0 {
		trigger.AfterBytes = shareOf(limit)
	}
	w.state.NextSnapshot.Store(trigger)
}
