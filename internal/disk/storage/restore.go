package storage

import (
	"path/filepath"
	"slices"

	"rookery/jute"
)

// LastEpoch returns the highest epoch that the files mention. It needs no Recover, and ignores damaged files.
func (s *Store) LastEpoch() (jute.Epoch, error) {
	last, err := s.lastNamed()
	mark, _, _ := s.readSyncMark()
	accepted, _, _ := s.readEpoch(acceptedEpochName, 0)
	current, _, _ := s.readEpoch(currentEpochName, 0)
	return max(last.Epoch(), mark.last.Epoch(), accepted, current), err
}

// Restore replaces the history with a backup, whose epoch must be above LastEpoch. It needs no Recover. It sets the old
// files aside, and on a member makes that epoch the accepted and current one.
func (s *Store) Restore(snap Snapshot) error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if err := s.resumeInstall(); isUnreadable(err) {
		return err
	}
	if s.options.Member {
		// Members are restored one by one, and none may lead before it has heard from all.
		if err := s.SetIncomplete(true); err != nil {
			return err
		}
	}
	if err := s.replace(snap, byRestore); err != nil {
		return err
	}
	if err := s.EndSync(0); err != nil {
		return err
	}
	// A former member's epochs must not fall behind its history either, or Java refuses the files.
	if _, err := s.readSmallFile(filepath.Join(s.snapDir, currentEpochName)); err != nil && !s.options.Member {
		return unlessMissing(err)
	}
	if err := s.SetAcceptedEpoch(snap.Zxid().Epoch()); err != nil {
		return err
	}
	return s.SetCurrentEpoch(snap.Zxid().Epoch())
}

// FinishRestore completes a Restore that was cut short, as a start would, and returns its zxid. That is zero if there was none.
func (s *Store) FinishRestore() (jute.Zxid, error) {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	waiting, err := s.listPending()
	index := slices.IndexFunc(waiting, func(p pendingInstall) bool { return p.how == byRestore })
	if err != nil || index < 0 {
		return 0, err
	}
	if err := s.resumeInstall(); isUnreadable(err) {
		return 0, err
	}
	snapshots, _, err := s.listHistory()
	if zxid := waiting[index].zxid; slices.ContainsFunc(snapshots, func(file dataFile) bool { return file.zxid == zxid }) {
		return zxid, err
	}
	return 0, err // It was unusable or overtaken.
}

// SetAsideBy returns the folder, in a dataDir or a dataLogDir, that took the old files at the Restore of a zxid.
func SetAsideBy(dir string, restored jute.Zxid) string {
	return newDataFile(filepath.Join(dir, versionDir), byRestore.asidePrefix, restored, "").path
}

// SetAsideWith returns where a dataLogDir has the logs that belong to a folder of snapshots that were set aside, and "" for any other folder.
func SetAsideWith(folder, logDir string) string {
	folder, _ = filepath.Abs(folder)
	if name := filepath.Base(folder); isAside(name) {
		return filepath.Join(logDir, versionDir, name)
	}
	return ""
}
