package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"rookery/internal/replication"
)

// checkNothingLost refuses a history that is sound as far as it goes, if the other files show that it once went further.
func (s *Store) checkNothingLost(w *walk, snapshots, logs []dataFile, onlyCopy bool) error {
	if w.from.path == "" && len(logs) == 0 {
		return s.checkNeverUsed(w.mark)
	}
	marked := newDataFile(s.logDir, logPrefix, w.mark.log, "")
	end := slices.IndexFunc(w.ends, func(end logEnd) bool { return end.dataFile == marked })
	// An older Rookery that does not know of the mark's copy leaves it behind when it installs a snapshot. That shows
	// as a single snapshot which covers the mark.
	installed := len(snapshots) == 1 && w.reachedMark
	switch {
	case onlyCopy && w.mark.log != 0 && len(logs) == 0 && !installed:
		return fmt.Errorf("%w: %s has lost its txn logs; the newest was %s", ErrGap, s.logDir, marked.path)
	case w.reachedMark:
		return nil
	case (end < 0 || w.ends[end].dropped == 0) && s.javaMayHaveTruncated(w.mark.last.Epoch()):
		return nil // A leader's TRUNC removes whole records and files.
	case end >= 0:
		return &DamageError{Path: marked.path, Offset: w.ends[end].size,
			Err: fmt.Errorf("%w: the log ends here, but once held synced txns through %v", ErrGap, w.mark.last)}
	case w.mark.log == 0:
		marked = s.snapshotFile(w.mark.last)
	}
	return fmt.Errorf("%w: %s is missing; it held txns through %v, and the rest ends at %v", ErrGap, marked.path, w.mark.last, w.last())
}

// checkNeverUsed refuses directories with no snapshot and no log, if other files show that they once had some.
func (s *Store) checkNeverUsed(mark syncMark) error {
	var traces []string
	if mark.last > 0 {
		traces = s.syncMarkPaths()
	}
	if current, _, _ := s.readEpoch(currentEpochName, 0); current > 0 && s.options.Member {
		traces = append(traces, filepath.Join(s.snapDir, currentEpochName))
	}
	if len(traces) == 0 || s.initialized {
		return nil
	}
	return fmt.Errorf("%w: every snapshot and txn log is gone, but there once were some, as shown by %s; to start empty, create the file %s",
		ErrGap, strings.Join(traces, " and "), s.initializePath())
}

// isUnreadable tells a file that cannot be read from one whose content is wrong.
func isUnreadable(err error) bool {
	_, is := errors.AsType[*fs.PathError](err)
	return is
}

// refuse returns Recover's answer for files that yield no history, and readies the store for an Install.
func (s *Store) refuse(cause error) error {
	if isUnreadable(cause) {
		return cause
	}
	s.replaceCatalog(catalog{History: replication.History{Base: replication.NoHistory}})
	if errors.Is(cause, ErrNoDatabase) {
		return cause
	}
	s.damaged.Store(true)
	return fmt.Errorf("%w: %w", ErrDamaged, cause)
}
