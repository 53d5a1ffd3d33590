package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"rookery/internal/replication"
)

// Install durably replaces the whole history with snap. After a crash meanwhile,
// Recover finds either the old history or snap.
func (s *Store) Install(snap Snapshot, pace Pace) error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	if err := s.fail(s.install(snap, pace)); err != nil {
		return err
	}
	s.replaceCatalog(catalog{History: replication.History{Base: snap.Zxid()}})
	s.log.Info("installed a snapshot in place of the history", "zxid", snap.Zxid().String())
	return nil
}

func (s *Store) install(snap Snapshot, pace Pace) error {
	if err := s.stopAppending(); err != nil {
		return err
	}
	temp, _, err := s.writeTemp(context.Background(), snap, pace)
	if err != nil {
		return err
	}
	final, last := s.snapshotFile(snap.Zxid()), s.History().Last()
	if final.zxid >= last {
		// It outranks every old file, so its name is the commit, to Java too.
		if err := s.publish(temp, final.path); err != nil {
			return err
		}
		return s.removeHistory(final)
	}
	// Old txns would be replayed over it, so it waits as install.ZXID.LAST until
	// they are gone. That name is the commit, and Recover can finish from there.
	pending := newDataFile(s.snapDir, installPrefix, final.zxid, strings.TrimSuffix(formatHex(last)+"."+final.suffix, "."))
	if err := s.publish(temp, pending.path); err != nil {
		return err
	}
	return s.finishInstall(pending, final)
}

func (s *Store) finishInstall(pending, final dataFile) error {
	if err := s.removeHistory(dataFile{}); err != nil {
		return err
	}
	return s.rename(pending.path, final.path)
}

// removeHistory removes every log, and every snapshot but keep. Snapshots go
// first, so that none is ever left without the logs that it needs.
func (s *Store) removeHistory(keep dataFile) error {
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return err
	}
	snapshots = slices.DeleteFunc(snapshots, func(file dataFile) bool { return file == keep })
	if err := s.removeAll(slices.Concat(snapshots, logs)); err != nil {
		return err
	}
	return s.remove(s.syncMarkPath())
}

// resumeInstall finishes an Install that a crash cut short after its commit.
func (s *Store) resumeInstall() error {
	waiting, err := s.list(s.snapDir, installPrefix)
	if err != nil {
		return err
	}
	for _, pending := range waiting {
		if err := s.resume(pending); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) resume(pending dataFile) error {
	replaced, compression, ok := cutZxid(pending.suffix)
	if !ok {
		return nil
	}
	snapshots, logs, err := s.listHistory()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(slices.Concat(snapshots, logs), func(file dataFile) bool { return file.zxid > replaced }) {
		// Java has run here since, and knew nothing of this file.
		s.log.Warn("dropping an unfinished snapshot install that newer files have overtaken", "file", pending.path)
		return s.remove(pending.path)
	}
	if _, err := s.readSnapshot(pending, nil); err != nil {
		return fmt.Errorf("%s was to replace the history and is unusable: %w", pending.path, err)
	}
	s.log.Warn("finishing an interrupted snapshot install", "file", pending.path)
	if err := s.fs.SyncDir(s.snapDir); err != nil {
		return err
	}
	return s.finishInstall(pending, newDataFile(s.snapDir, snapshotPrefix, pending.zxid, compression))
}
