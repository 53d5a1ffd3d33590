package snapshot

import (
	"errors"
	"fmt"
	"time"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/restore"
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Recover loads the tree from the files. It comes before the first Step, which must follow it at once, since that one times it.
func (w *Worker) Recover(now scheduler.Instant) (*message.Reset, error) {
	w.now = now
	reset, err := w.load()
	if err != nil {
		return nil, err
	}
	w.estimateSnapshot(reset.Tree)
	w.measure()
	return reset, nil
}

func (w *Worker) load() (*message.Reset, error) {
	logger := w.state.Logger
	batched := rebuild.NewBatched(w.options.Tree, func(m rebuild.Mismatch) { w.state.ReportMismatch(w.now, m.Zxid, m.Recorded, m.Computed) })
	err := w.store.Recover(batched)
	rebuilt := batched.Finish()
	switch {
	case errors.Is(err, storage.ErrNoDatabase) && w.options.Member:
		logger.Warn("this server has no data, and will not vote until a leader has sent it some", "reason", err)
	case errors.Is(err, storage.ErrDamaged) && w.options.Member:
		logger.Error("this server will neither vote nor serve until a leader has sent it a snapshot; "+
			"if the others cannot elect one, see 'rookery data repair --help'", "reason", err)
		rebuilt.Reset()
	case errors.Is(err, storage.ErrDamaged):
		return nil, fmt.Errorf("%w; nothing was changed: put back what is damaged, or see what can be saved with '%s'", err, w.options.RepairHint)
	case err != nil:
		return nil, err
	}
	t, replayed := rebuilt.Tree(), rebuilt.Counts()
	logger.Info("loaded the tree", "zxid", t.Zxid(), "znodes", t.Len(), "txns_replayed", replayed.Txns)
	w.timed = func(took time.Duration) { w.figures.Update(func(f *Figures) { f.Loads.Add(took.Microseconds(), 1) }) }

	reset := w.adopt(t)
	reset.Replayed = message.LogVolume{Txns: replayed.Txns, Bytes: replayed.Bytes}
	switch {
	case !w.store.Syncing():
	case w.options.Member:
		reset.Sync = message.SnapSync{UnderWay: true, MaybeAhead: true, Fuzzy: replayed.Txns > 0}
	default: // No leader will end the sync.
		return reset, w.store.EndSync(t.Zxid())
	}
	return reset, nil
}

// adopt makes t the tree that matches the files, and returns the command that gives it to apply.
func (w *Worker) adopt(t *tree.Tree) *message.Reset {
	w.tree, w.loggedAtLast = t, message.LogVolume{}
	w.setTrigger()
	return &message.Reset{Tree: t}
}

func (w *Worker) truncate(zxid jute.Zxid) (*message.Reset, error) {
	if err := w.store.Truncate(zxid); err != nil {
		return nil, err
	}
	if zxid < w.state.Watermarks.Applied.Get() { // A restart applies the whole log, committed or not.
		return w.load()
	}
	return &message.Reset{LastLogged: w.store.History().Last()}, nil
}

func (w *Worker) install(received *tree.Tree) (*message.Reset, error) {
	view := received.View()
	defer view.Close()
	if err := w.store.BeginSync(view.Zxid()); err != nil {
		return nil, err
	}
	if err := w.store.Install(view); err != nil {
		return nil, err
	}
	reset := w.adopt(received)
	reset.Sync = message.SnapSync{UnderWay: true, MaybeAhead: true}
	return reset, nil
}

// recordSync stores how far a fuzzy snapshot reached, and follows it with an exact one for Java, which knows no such record.
func (w *Worker) recordSync(sync message.SnapSync) {
	var exactAt jute.Zxid
	if sync.Fuzzy && w.beginSnapshot(func(*shared.Contents) bool { return true }) {
		w.state.Logger.Info("the leader's snapshot held parts of later txns; writing an exact one")
		exactAt = w.next.view.Zxid()
	}
	if err := w.store.EndSync(exactAt); err != nil {
		w.out.Failure = fmt.Errorf("recording the end of a sync: %w", err)
	}
}

func (w *Worker) restore(backup message.Restore) (*message.Reset, error) {
	backedUp := backup.Tree.Zxid()
	known, err := w.store.LastEpoch()
	if err != nil {
		return nil, err
	}
	if err := restore.Renew(backup.Tree, known, 0, backup.Date); err != nil {
		return nil, err
	}
	view := backup.Tree.View()
	defer view.Close()
	if err := w.store.Restore(view); err != nil {
		w.out.Failure = fmt.Errorf("restoring a snapshot: %w", err)
		return nil, w.out.Failure
	}
	w.state.Logger.Warn("restored a backup and ended every session", "backup", backedUp, "zxid", view.Zxid())
	return w.adopt(backup.Tree), nil
}
