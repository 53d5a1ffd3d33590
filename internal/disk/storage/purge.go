package storage

import (
	"fmt"
	"math"
	"slices"

	"rookery/internal/disk/vfs"
)

// Space measures the volumes of the snapshots and of the logs. A volume that cannot be measured counts as unlimited.
func (s *Store) Space() (snapshots, logs vfs.Space) {
	measure := func(dir string) vfs.Space {
		space, err := s.fs.Space(dir)
		if err != nil || space.Total <= 0 {
			space.Free, space.Total = math.MaxInt64, math.MaxInt64
		}
		return space
	}
	return measure(s.snapDir), measure(s.logDir)
}

// Purge keeps the newest keep usable snapshots. It removes the older ones, and the logs that neither the kept snapshots
// nor a running ReadLog need. It first verifies the kept snapshots, since they are about to be the only copy. A failure
// does not stop the store.
func (s *Store) Purge(keep int) error {
	if keep < 1 {
		return fmt.Errorf("a purge must keep at least one snapshot, not %d", keep)
	}
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	oldest, snapshots, logs, err := s.planPurge(keep)
	if err != nil || oldest.path == "" {
		return err
	}
	s.mu.Lock()
	base := oldest.base()
	for reader := range s.readers {
		base = min(base, reader.after)
	}
	s.catalog.raiseBase(base)
	s.mu.Unlock()
	obsolete := slices.DeleteFunc(snapshots, func(file dataFile) bool { return file.zxid >= oldest.zxid })
	obsolete = append(obsolete, logs[:len(logs)-len(s.neededLogs(logs, min(base, oldest.zxid)))]...)
	if err := s.removeAll(obsolete); err != nil || len(obsolete) == 0 {
		return err
	}
	s.log.Info("purged old snapshots and logs", "files", len(obsolete), "oldestKept", oldest.path)
	return nil
}

// Reclaim is the last resort before the disk is full. It removes every log that the newest usable snapshot does not
// need, even if older snapshots or a running ReadLog do. It also removes the damaged files that were set aside.
func (s *Store) Reclaim() error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	newest, _, logs, err := s.planPurge(1)
	if err != nil || newest.path == "" {
		return err
	}
	s.mu.Lock()
	s.catalog.raiseBase(newest.base())
	var behind []vfs.File
	for reader := range s.readers {
		if reader.after < newest.base() && reader.file != nil {
			behind = append(behind, reader.file)
		}
	}
	s.mu.Unlock()
	for _, file := range behind {
		_ = file.Close() // A removed file keeps its space while it is open. Its reader may have closed it already.
	}
	// A later replay from an older snapshot must notice that these logs are missing, also after a crash in the middle
	// of this. So they are removed newest first. And the hole never ends where an epoch starts, since the zxids would
	// show no gap there.
	count := len(logs) - len(s.neededLogs(logs, newest.zxid))
	for count > 0 && logs[count].zxid.Counter() == 1 {
		count--
	}
	slices.Reverse(logs[:count])
	if err := s.removeAll(logs[:count]); err != nil {
		return err
	}
	if count > 0 {
		s.log.Warn("the disk is nearly full; removed the logs that only older snapshots need", "files", count, "newest", newest.path)
	}
	return s.pruneAsides(afterDamage, 0, endOfHistory)
}

// planPurge finds the oldest of the newest keep usable snapshots, and makes those durable. Its path is empty if there are too few.
func (s *Store) planPurge(keep int) (oldest snapshotInfo, snapshots, logs []dataFile, err error) {
	if _, err := s.lastDurable(); err != nil {
		return oldest, nil, nil, err
	}
	snapshots, logs, err = s.listHistory()
	if err != nil || len(snapshots) < keep {
		return oldest, nil, nil, err
	}
	// A SaveSnapshot that failed at its last step may have left a name unsynced.
	return s.oldestKept(snapshots, keep), snapshots, logs, s.fs.SyncDir(s.snapDir)
}

func (s *Store) oldestKept(snapshots []dataFile, keep int) snapshotInfo {
	for _, file := range slices.Backward(snapshots) {
		info, err := s.inspect(file)
		if err == nil {
			err = s.syncFile(file.path)
			if err != nil {
				s.checked[file.path] = snapshotCheck{err: err} // A second sync would falsely succeed.
			}
		}
		if err != nil {
			s.log.Warn("an unusable snapshot does not count as kept", "file", file.path, "reason", err)
			continue
		}
		keep--
		if keep == 0 {
			return info
		}
	}
	return snapshotInfo{}
}
