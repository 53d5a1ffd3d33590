package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// Recover rebuilds state from the newest usable snapshot and the logs after it. It repairs a torn last write, and makes
// what it has recovered durable. If it refuses the files it has changed none of them, and state must not be used.
func (s *Store) Recover(state State) error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	if err := s.fail(s.stopAppending()); err != nil {
		return err
	}
	if err := s.checkLayout(); err != nil {
		return err
	}
	if err := s.resumeInstall(); err != nil {
		return s.refuse(err)
	}
	w, err := s.replay(state)
	if err != nil {
		return s.refuse(err)
	}
	if err := s.fail(s.finishRecovery(w, state)); err != nil {
		return err
	}
	s.replaceCatalog(w.catalog)
	s.log.Info("recovered", "snapshot", w.from.path, "logs", len(w.ends), "zxid", w.last().String())
	return nil
}

// replay is the part of recovery that only reads.
func (s *Store) replay(state State) (_ *walk, err error) {
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return nil, err
	}
	mark, onlyCopy, err := s.readSyncMark()
	if err != nil {
		return nil, err
	}
	w := &walk{store: s, through: endOfHistory, mark: mark}
	defer func() {
		// What seems lost may lie whole in a snapshot that could not be read.
		if err != nil {
			err = errors.Join(err, w.unreadable)
		}
	}()
	if !s.loadNewest(w, snapshots, state) {
		state.Reset()
		if err := s.mayStartEmpty(snapshots, logs); err != nil {
			return nil, err
		}
	}
	from := SnapshotInfo{End: w.from.end, Digest: w.from.digest, HasDigest: w.from.hasDigest}
	w.apply = func(payload []byte) error { return from.Replay(state, w.last(), payload) }
	if err := w.run(logs); err != nil {
		return nil, err
	}
	from.Finish(state, w.last())
	return w, s.checkNothingLost(w, snapshots, logs, onlyCopy)
}

// loadNewest sets where w starts, and reports whether any snapshot was usable.
func (s *Store) loadNewest(w *walk, snapshots []dataFile, state State) bool {
	for _, file := range slices.Backward(snapshots) {
		info, err := s.readSnapshot(file, state.Load)
		s.checked[file.path] = snapshotCheck{info, err}
		if err == nil {
			w.from = info
			return true
		}
		s.log.Warn("skipping an unusable snapshot", "file", file.path, "reason", err)
		w.skip(file)
		if isUnreadable(err) {
			w.unreadable = err
		}
	}
	return false
}

// skip notes an unusable snapshot, whose state the logs must then lead to. A file such as Java's snapshot.ff.tmp is
// ignored: it was never finished, so it does not prove that such a state existed.
func (w *walk) skip(file dataFile) {
	if _, finished := codecs[file.suffix]; finished {
		w.skipped = append(w.skipped, file)
	}
}

// mayStartEmpty decides whether history may start from the empty tree.
func (s *Store) mayStartEmpty(snapshots, logs []dataFile) error {
	switch {
	case len(logs) > 0 && s.options.TrustEmpty:
		return nil
	case len(logs) > 0 && len(snapshots) > 0:
		newest := snapshots[len(snapshots)-1].path
		return fmt.Errorf("no snapshot is usable; restore one from a backup; the newest is %s: %w", newest, s.checked[newest].err)
	case len(logs) > 0:
		return fmt.Errorf("%s has txn logs but %s has no snapshot; restore one, or set snapshot.trust.empty=true if the logs go back to the first txn",
			s.logDir, s.snapDir)
	case !s.options.NoAutoCreate:
		return nil
	}
	_, err := s.readSmallFile(s.initializePath())
	if err == nil || unlessMissing(err) != nil {
		return err
	}
	return fmt.Errorf("%w in %s, and db.autocreate is false; create the file %s to allow one empty start",
		ErrNoDatabase, s.snapDir, s.initializePath())
}

func (s *Store) initializePath() string { return filepath.Join(s.options.LogDir, initializeName) }

// finishRecovery is the part of recovery that writes. It syncs all that was read, because a killed process may have
// left any of it only in the page cache.
func (s *Store) finishRecovery(w *walk, state State) error {
	temps, err := s.list(s.snapDir, tempPrefix)
	if err != nil {
		return err
	}
	if err := s.removeAll(temps); err != nil {
		return err
	}
	if !w.reachedMark {
		if err := s.removeSyncMark(); err != nil {
			return err
		}
	}
	if w.repeated > 0 {
		s.log.Warn("passed over txns that were logged twice", "txns", w.repeated)
	}
	for _, end := range w.ends {
		if err := s.repairLog(end); err != nil {
			return err
		}
	}
	if w.from.path != "" {
		s.checked[w.from.path] = snapshotCheck{info: w.from}
		err = s.syncFile(w.from.path)
	} else {
		err = state.Save(s.saveFirst)
		w.catalog.raiseBase(w.last())
	}
	err = errors.Join(err, s.syncDirs())
	if err != nil {
		return err
	}
	if !w.reachedMark || w.mark.last < w.last() {
		s.markSynced(&w.catalog)
	}
	if _, err := s.readSmallFile(s.initializePath()); err != nil {
		return unlessMissing(err)
	}
	return s.remove(s.initializePath())
}

func (s *Store) repairLog(end logEnd) error {
	switch {
	case end.isEmpty():
		s.log.Warn("removing an empty txn log", "file", end.path, "tornBytes", end.dropped)
		return s.remove(end.path)
	case end.dropped > 0:
		s.log.Warn("repairing a torn write at the end of a txn log", "file", end.path, "offset", end.size, "tornBytes", end.dropped)
		return s.cutFile(end.path, end.size)
	default:
		return s.syncFile(end.path)
	}
}
