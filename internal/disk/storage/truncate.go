package storage

import (
	"errors"
	"fmt"
	"slices"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

// Truncate durably drops every txn above zxid. A crash meanwhile leaves a prefix
// of the old history that reaches zxid. If the files cannot rebuild the state at
// zxid, it changes nothing and returns replication.ErrTruncateTooFar.
func (s *Store) Truncate(zxid jute.Zxid) error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if last, err := s.lastDurable(); err != nil || zxid >= last {
		return err
	}
	// Within the history, a zxid that names no txn stands for the txn before it. Below the history's base it is not
	// known which txn that is.
	if held := (catalog{History: s.History()}); zxid >= held.Base {
		held.Spans = held.between(held.Base, zxid)
		zxid = held.Last()
	}
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return err
	}
	w, obsolete, err := s.planTruncate(zxid, snapshots, logs)
	if err != nil {
		return fmt.Errorf("%w: %v: %w", replication.ErrTruncateTooFar, zxid, err)
	}
	if err := s.fail(s.rewind(w.from, zxid, obsolete)); err != nil {
		return err
	}
	s.markSynced(&w.catalog)
	s.replaceCatalog(w.catalog)
	s.log.Info("truncated the history", "zxid", zxid.String(), "snapshotsRemoved", len(obsolete))
	return nil
}

// planTruncate proves that a snapshot and the logs lead exactly to zxid, and
// returns the snapshots newer than that one, newest first.
func (s *Store) planTruncate(zxid jute.Zxid, snapshots, logs []dataFile) (w *walk, obsolete []snapshotInfo, err error) {
	w = &walk{store: s, through: zxid}
	for _, file := range slices.Backward(snapshots) {
		if file.zxid < w.from.zxid {
			break
		}
		info, err := s.inspect(file)
		switch {
		case err != nil:
			obsolete = append(obsolete, snapshotInfo{dataFile: file, end: file.zxid})
			if file.zxid <= zxid {
				w.skip(file)
			}
		case info.end > zxid:
			obsolete = append(obsolete, info)
		default:
			w.from = info
		}
	}
	if w.from.path == "" {
		return nil, nil, errors.New("no usable snapshot is that old")
	}
	if err := w.run(logs); err != nil {
		return nil, nil, err
	}
	if w.last() != zxid {
		return nil, nil, errors.New("the logs do not hold that txn")
	}
	return w, obsolete, nil
}

// rewind removes history from its newest end, so that a crash at any point leaves a state that can be recovered. Each
// snapshot is removed after the txns that follow it and before the txns that it holds, because Java leaves holes in its
// logs that only a snapshot covers.
func (s *Store) rewind(kept snapshotInfo, zxid jute.Zxid, obsolete []snapshotInfo) error {
	if err := errors.Join(s.stopAppending(), s.syncFile(kept.path)); err != nil {
		return err
	}
	if err := s.removeSyncMark(); err != nil {
		return err
	}
	for i, snapshot := range obsolete {
		keep := zxid
		for _, remaining := range obsolete[i:] {
			keep = max(keep, remaining.end)
		}
		if err := s.cutLogs(keep); err != nil {
			return err
		}
		if err := s.remove(snapshot.path); err != nil {
			return err
		}
	}
	return s.cutLogs(zxid)
}

// cutLogs durably removes the records above zxid, newest first.
func (s *Store) cutLogs(zxid jute.Zxid) error {
	logs, err := s.list(s.logDir, logPrefix)
	if err != nil {
		return err
	}
	for _, log := range slices.Backward(logs) {
		if log.zxid <= zxid {
			return s.cutLog(log, zxid)
		}
		if err := s.remove(log.path); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) cutLog(log dataFile, zxid jute.Zxid) error {
	sc, err := s.scan(log.path, 0)
	if err != nil {
		return err
	}
	defer sc.file.Close()
	for payload := sc.next(); payload != nil; payload = sc.next() {
		switch found := txn.ZxidOf(payload); {
		case found == zxid:
			return s.cutFile(log.path, sc.end)
		case found > zxid:
			return s.cutFile(log.path, sc.start)
		}
	}
	if sc.err != nil {
		return sc.err
	}
	return s.cutFile(log.path, sc.end)
}
