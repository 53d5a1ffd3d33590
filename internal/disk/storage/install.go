package storage

import (
	"fmt"
	"slices"
	"strings"

	"rookery/internal/replication"
	"rookery/jute"
)

// Install durably replaces the whole history with a leader's snapshot, at full speed. After a crash in the middle of
// it, Recover finds either the old files or snap. The old files are deleted, unless they are damaged, were written by
// a standalone server, or SetAsideAtInstall was called: those are set aside.
func (s *Store) Install(snap Snapshot) error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	asked := s.setAsideNext.Swap(false)
	if s.damaged.Load() {
		return s.replace(snap, afterDamage)
	}
	// A standalone server's txns are of epoch 0. An ensemble that began without it has no other copy of them.
	if last := s.History().Last(); asked || (last > 0 && last.Epoch() == 0) {
		return s.replace(snap, byRestore)
	}
	return s.replace(snap, byLeader)
}

// SetAsideAtInstall makes the next Install set the old files aside.
func (s *Store) SetAsideAtInstall() { s.setAsideNext.Store(true) }

func (s *Store) replace(snap Snapshot, how replacement) error {
	if err := s.failed(); err != nil {
		return err
	}
	if err := s.fail(s.install(snap, how)); err != nil {
		return err
	}
	installed := catalog{History: replication.History{Base: snap.Zxid()}}
	s.markSynced(&installed)
	s.replaceCatalog(installed)
	s.log.Info("installed a snapshot in place of the history", "zxid", snap.Zxid().String())
	return nil
}

func (s *Store) install(snap Snapshot, how replacement) error {
	if err := s.stopAppending(); err != nil {
		return err
	}
	last, err := s.lastNamed()
	if err != nil {
		return err
	}
	temp, _, err := s.writeTemp(snap, nil)
	if err != nil {
		return err
	}
	final := s.snapshotFile(snap.Zxid())
	if how == byLeader && final.zxid >= last {
		// The snapshot is newer than every old file, so recovery, Java's too, starts from it as soon as it has its
		// name.
		if err := s.publish(temp, final.path); err != nil {
			return err
		}
		return s.discardHistory(final, how)
	}
	// Some old txns are above the snapshot's zxid and would be replayed over it. So it is named PREFIX.ZXID.LAST until
	// the old files are gone. Once it has that name the install is decided, and Recover finishes it after a crash.
	pending := newDataFile(s.snapDir, how.pendingPrefix, final.zxid, strings.TrimSuffix(formatHex(last)+"."+final.suffix, "."))
	if err := s.publish(temp, pending.path); err != nil {
		return err
	}
	return s.finishInstall(pendingInstall{pending, how}, final)
}

// lastNamed returns the highest zxid in the history or in the name of one of its files.
func (s *Store) lastNamed() (jute.Zxid, error) {
	last := max(s.History().Last(), 0)
	snapshots, logs, err := s.listHistory()
	for _, file := range slices.Concat(snapshots, logs) {
		last = max(last, file.zxid)
	}
	return last, err
}

// pendingInstall is a snapshot that is to replace the history.
type pendingInstall struct {
	dataFile
	how replacement
}

func (s *Store) listPending() (all []pendingInstall, err error) {
	for _, how := range replacements {
		files, err := s.list(s.snapDir, how.pendingPrefix)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if _, _, ours := cutZxid(file.suffix); ours {
				all = append(all, pendingInstall{file, how})
			}
		}
	}
	return all, nil
}

func (s *Store) finishInstall(pending pendingInstall, final dataFile) error {
	how := pending.how
	if err := s.discardHistory(pending.dataFile, how); err != nil {
		return err
	}
	if err := s.rename(pending.path, final.path); err != nil || how.asidePrefix == "" {
		return err
	}
	s.log.Warn("the old snapshots and logs were set aside", "folder", newDataFile(s.snapDir, how.asidePrefix, final.zxid, "").path)
	if err := s.pruneAsides(how, how.asidesKept, final.zxid); err != nil {
		s.log.Error("cannot remove files that were set aside earlier", "error", err)
	}
	return nil
}

// discardHistory takes away every log, and every snapshot but successor. Snapshots
// go first, so that none is ever left without the logs that it needs.
func (s *Store) discardHistory(successor dataFile, how replacement) error {
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return err
	}
	unusable, err := s.listPending()
	if err != nil {
		return err
	}
	var paths []string
	for _, pending := range unusable {
		paths = append(paths, pending.path)
	}
	for _, file := range snapshots {
		paths = append(paths, file.path)
	}
	paths = append(paths, s.syncMarkPaths()...)
	for _, file := range logs {
		paths = append(paths, file.path)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == successor.path }) {
		if err := s.discard(path, how, successor.zxid); err != nil {
			return err
		}
	}
	return nil
}

// resumeInstall finishes an Install or a Restore that a crash cut short after its commit.
func (s *Store) resumeInstall() error {
	waiting, err := s.listPending()
	if err != nil {
		return err
	}
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return err
	}
	var unusable error
	for _, pending := range waiting {
		replaced, compression, _ := cutZxid(pending.suffix)
		if slices.ContainsFunc(slices.Concat(snapshots, logs), func(file dataFile) bool { return file.zxid > replaced }) {
			// Java has run here since, and knew nothing of this file.
			s.log.Warn("dropping an unfinished snapshot install that newer files have overtaken", "file", pending.path)
			if err := s.remove(pending.path); err != nil {
				return err
			}
			continue
		}
		if _, err := s.readSnapshot(pending.dataFile, nil); err != nil {
			unusable = fmt.Errorf("%s was to replace the history and is unusable: %w", pending.path, err)
			continue
		}
		s.log.Warn("finishing an interrupted snapshot install", "file", pending.path)
		if err := s.syncDirs(); err != nil {
			return err
		}
		return s.finishInstall(pending, newDataFile(s.snapDir, snapshotPrefix, pending.zxid, compression))
	}
	return unusable
}
