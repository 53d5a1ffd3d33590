package storage

import (
	"fmt"
	"slices"
)

// Purge removes the snapshots older than the newest keep usable ones, and the
// logs that those do not need. It reads the kept ones through first, since they
// are about to be the only copy. A failure does not stop the store.
func (s *Store) Purge(keep int) error {
	if keep < 1 {
		return fmt.Errorf("a purge must keep at least one snapshot, not %d", keep)
	}
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if _, err := s.tip(); err != nil {
		return err
	}
	snapshots, logs, err := s.listHistory()
	if err != nil || len(snapshots) < keep {
		return err
	}
	oldest, found := s.oldestKept(snapshots, keep)
	if !found {
		return nil
	}
	doomed := slices.DeleteFunc(snapshots, func(file dataFile) bool { return file.zxid >= oldest.zxid })
	doomed = append(doomed, logs[:len(logs)-len(s.neededLogs(logs, oldest.zxid))]...)
	if len(doomed) == 0 {
		return nil
	}
	// A SaveSnapshot that failed at its last step may have left a name unsynced.
	if err := s.fs.SyncDir(s.snapDir); err != nil {
		return err
	}
	base := oldest.end
	if base == unknownEnd { // If it is fuzzy, recovery has raised the base past it already.
		base = oldest.zxid
	}
	s.mu.Lock()
	s.catalog.raiseBase(base)
	s.mu.Unlock()
	if err := s.removeAll(doomed); err != nil {
		return err
	}
	s.log.Info("purged old snapshots and logs", "files", len(doomed), "oldestKept", oldest.path)
	return nil
}

func (s *Store) oldestKept(snapshots []dataFile, keep int) (oldest snapshotInfo, found bool) {
	for _, file := range slices.Backward(snapshots) {
		info, err := s.inspect(file)
		if err == nil {
			if err = s.syncFile(file.path); err != nil {
				s.verdicts[file.path] = verdict{err: err} // A second sync would falsely succeed.
			}
		}
		if err != nil {
			s.log.Warn("an unusable snapshot does not count as kept", "file", file.path, "reason", err)
		} else if keep--; keep == 0 {
			return info, true
		}
	}
	return snapshotInfo{}, false
}
