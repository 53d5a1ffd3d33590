package storage

import (
	"errors"
	"fmt"
	"path/filepath"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// appender belongs to the goroutine that calls Append.
type appender struct {
	log       *logFile // Nil until the next txn names a file.
	mark      vfs.File
	markBytes []byte
	added     catalog // What the records that wait in log add to the store's catalog.
}

// Roll makes the next Append start a new file.
func (s *Store) Roll() { s.roll.Store(true) }

// Append returns once the txns are durable. It does not release the batches. It makes one write and one sync for every
// 4 MiB. After an error the store refuses all writes.
func (s *Store) Append(batches []*txn.Batch) error {
	last, err := s.lastDurable()
	if err != nil {
		return err
	}
	return s.fail(s.append(last, batches))
}

func (s *Store) append(last jute.Zxid, batches []*txn.Batch) error {
	a := &s.appender
	if s.roll.Swap(false) {
		if err := a.closeLog(); err != nil {
			return err
		}
	}
	for _, batch := range batches {
		for packets := batch.Packets(); len(packets) > 0; {
			zxid, payload, rest := txn.Split(packets)
			if !txn.Follows(last, zxid) {
				return fmt.Errorf("%w: cannot log %v after %v", ErrGap, zxid, last)
			}
			if len(payload) < txn.HeaderSize || txn.ZxidOf(payload) != zxid {
				return fmt.Errorf("cannot log %v: its %d bytes are not a txn with that zxid", zxid, len(payload))
			}
			if err := s.makeRoom(zxid, len(payload)); err != nil {
				return err
			}
			a.added.add(zxid, a.log.zxid, a.log.add(payload))
			last, packets = zxid, rest
		}
	}
	return s.flush()
}

// makeRoom opens a log if none is open, and flushes it if the next txn would take it past maxUnsynced.
func (s *Store) makeRoom(zxid jute.Zxid, payloadSize int) error {
	switch a := &s.appender; {
	case a.log == nil:
		return s.startLog(zxid)
	case len(a.log.blocks)+recordPrefix+payloadSize >= maxUnsynced:
		return s.flush()
	}
	return nil
}

func (s *Store) startLog(first jute.Zxid) error {
	a := &s.appender
	var err error
	if a.mark == nil {
		a.mark, err = s.openOrCreate(filepath.Join(s.logDir, syncMarkName))
		if err != nil {
			return err
		}
	}
	a.log, err = s.createLog(newDataFile(s.logDir, logPrefix, first, ""))
	return err
}

// flush makes the waiting records durable, updates the sync mark, and then adds the records to the history.
func (s *Store) flush() error {
	a := &s.appender
	if a.log == nil || a.log.waiting() == 0 {
		return nil
	}
	isNew := a.log.size == 0
	if err := a.log.write(); err != nil {
		return err
	}
	if !s.options.NoSync {
		if isNew {
			if err := s.fs.SyncDir(s.logDir); err != nil {
				return err
			}
		}
		mark := syncMark{log: a.log.zxid, size: a.log.size, last: a.added.Last()}
		a.markBytes = mark.append(a.markBytes[:0])
		if _, err := a.mark.WriteAt(a.markBytes, 0); err != nil {
			return err
		}
		if isNew && s.snapDir != s.logDir {
			_ = s.overwrite(filepath.Join(s.snapDir, syncMarkName), a.markBytes, false) // The log does not depend on that disk.
		}
	}
	s.mu.Lock()
	s.catalog.take(&a.added)
	s.mu.Unlock()
	return nil
}

func (a *appender) closeLog() error {
	log := a.log
	a.log = nil
	if log == nil {
		return nil
	}
	return log.close()
}

// stopAppending closes the appender's files, so that they can be cut or removed.
func (s *Store) stopAppending() error {
	a := &s.appender
	err := a.closeLog()
	if a.mark != nil {
		err = errors.Join(err, a.mark.Close())
	}
	*a = appender{}
	return err
}
