package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Java takes any name that starts with "log" or "snapshot" for one of those, so
// our own files start otherwise.
const (
	versionDir     = "version-2"
	logPrefix      = "log."
	snapshotPrefix = "snapshot."
	tempPrefix     = "unfinished."
	initializeName = "initialize"
	syncMarkName   = "synced"
)

// dataFile is a file named PREFIX.ZXID or PREFIX.ZXID.SUFFIX.
type dataFile struct {
	path   string
	zxid   jute.Zxid
	suffix string
}

func newDataFile(dir, prefix string, zxid jute.Zxid, suffix string) dataFile {
	name := prefix + formatHex(zxid)
	if suffix != "" {
		name += "." + suffix
	}
	return dataFile{path: filepath.Join(dir, name), zxid: zxid, suffix: suffix}
}

func formatHex(zxid jute.Zxid) string { return strconv.FormatInt(int64(zxid), 16) }

// cutZxid parses ZXID or ZXID.SUFFIX.
func cutZxid(text string) (zxid jute.Zxid, suffix string, ok bool) {
	digits, suffix, _ := strings.Cut(text, ".")
	n, err := strconv.ParseUint(digits, 16, 63)
	return jute.Zxid(n), suffix, err == nil
}

// list returns the files of one kind, oldest first.
func (s *Store) list(dir, prefix string) ([]dataFile, error) {
	names, err := s.fs.List(dir)
	var files []dataFile
	for _, name := range names {
		rest, matches := strings.CutPrefix(name, prefix)
		if zxid, suffix, ok := cutZxid(rest); matches && ok {
			files = append(files, dataFile{path: filepath.Join(dir, name), zxid: zxid, suffix: suffix})
		}
	}
	slices.SortStableFunc(files, func(a, b dataFile) int { return cmp.Compare(a.zxid, b.zxid) })
	return files, err
}

// listHistory returns the snapshots and the logs, oldest first.
func (s *Store) listHistory() (snapshots, logs []dataFile, err error) {
	snapshots, err = s.list(s.snapDir, snapshotPrefix)
	if err != nil {
		return nil, nil, err
	}
	logs, err = s.list(s.logDir, logPrefix)
	return snapshots, logs, err
}

// neededLogs drops the logs that hold nothing above zxid. Names decide, except that
// a log named zxid+1 is opened, since its name may be borrowed.
func (s *Store) neededLogs(logs []dataFile, zxid jute.Zxid) []dataFile {
	for len(logs) > 1 && (logs[1].zxid <= zxid || (logs[1].zxid-1 == zxid && !s.mayBorrowName(logs[1]))) {
		logs = logs[1:]
	}
	return logs
}

// mayBorrowName reports whether the txn that a log is named after may be the last of the log before it.
// See txn.MayBorrowZxid.
func (s *Store) mayBorrowName(log dataFile) bool {
	sc, err := s.scan(log.path, 0)
	if err != nil {
		return true // In doubt, the log before is neither skipped nor purged.
	}
	defer sc.file.Close()
	first := sc.next()
	return sc.err != nil || txn.MayBorrowZxid(first)
}

// checkLayout refuses files that may hold history and that recovery would not read.
func (s *Store) checkLayout() error {
	logs, err := s.list(s.logDir, logPrefix)
	if err != nil {
		return err
	}
	for _, log := range logs {
		if log.suffix != "" {
			return fmt.Errorf("%s is named like a txn log but has a suffix; rename it or move it away", log.path)
		}
	}
	if s.snapDir == s.logDir {
		return nil
	}
	strayLogs, logErr := s.list(s.snapDir, logPrefix)
	straySnapshots, snapErr := s.list(s.logDir, snapshotPrefix)
	if strays := slices.Concat(strayLogs, straySnapshots); len(strays) > 0 {
		return fmt.Errorf("%s is in the wrong directory: snapshots belong in %s (dataDir) and logs in %s (dataLogDir)",
			strays[0].path, s.snapDir, s.logDir)
	}
	return errors.Join(logErr, snapErr)
}

func (s *Store) dirs() []string { return slices.Compact([]string{s.snapDir, s.logDir}) }

// makeDir durably creates dir and its parents.
func (s *Store) makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	if err := s.makeDir(parent); err != nil {
		return err
	}
	if err := s.fs.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		if err != nil {
			return err
		}
		return s.fs.SyncDir(parent)
	}
	// A killed process may have made it and not synced. Any other parent may
	// be one that we cannot read or sync, and has no need of it.
	_ = s.fs.SyncDir(parent)
	return nil
}

func (s *Store) syncDirs() error {
	for _, dir := range s.dirs() {
		if err := s.fs.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

// remove durably removes a file, if it exists.
func (s *Store) remove(path string) error {
	delete(s.checked, path)
	if err := s.fs.Remove(path); err != nil {
		return unlessMissing(err)
	}
	return s.fs.SyncDir(filepath.Dir(path))
}

// removeAll removes files in order, each durably before the next.
func (s *Store) removeAll(files []dataFile) error {
	for _, file := range files {
		if err := s.remove(file.path); err != nil {
			return err
		}
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Store) rename(from, to string) error {
	if err := s.fs.Rename(from, to); err != nil {
		return err
	}
	return s.fs.SyncDir(filepath.Dir(to))
}

func (s *Store) syncFile(path string) error {
	f, err := s.fs.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// cutFile durably shortens a file.
func (s *Store) cutFile(path string, size int64) error {
	f, err := s.fs.OpenWrite(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Truncate(size); err != nil {
		return err
	}
	return f.Sync()
}

// readSmallFile returns up to the first 256 bytes of a file.
func (s *Store) readSmallFile(path string) ([]byte, error) {
	f, err := s.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, 256))
}
