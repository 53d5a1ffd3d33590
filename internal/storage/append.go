package storage

import (
	"errors"
	"fmt"

	"rookery/internal/txn"
	"rookery/internal/vfs"
	"rookery/jute"
)

// appender belongs to the goroutine that calls Append.
type appender struct {
	log    *logFile // Nil until the next txn names a file.
	mark   vfs.File
	buffer []byte  // Records not yet written: at most maxUnsynced, and one more.
	added  catalog // What buffer adds to the store's catalog.
}

// Roll makes the next Append start a new file.
func (s *Store) Roll() { s.roll.Store(true) }

// Append returns once the txns are durable. It borrows the batches, and takes one
// write and one sync for every 4 MiB. After an error the store refuses all writes.
func (s *Store) Append(batches []*txn.Batch) error {
	last, err := s.tip()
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
			a.added.add(zxid, a.log.zxid, a.log.size+int64(len(a.buffer)))
			a.buffer = appendRecord(a.buffer, payload)
			last, packets = zxid, rest
		}
	}
	return s.flush()
}

// makeRoom sees to it that a log is open and that the buffer can take a txn.
func (s *Store) makeRoom(zxid jute.Zxid, payloadSize int) error {
	switch a := &s.appender; {
	case a.log == nil:
		return s.startLog(zxid)
	case len(a.buffer)+recordPrefix+payloadSize >= maxUnsynced:
		return s.flush()
	}
	return nil
}

func (s *Store) startLog(first jute.Zxid) error {
	a := &s.appender
	if a.mark == nil {
		var err error
		if a.mark, err = s.openSyncMark(first); err != nil {
			return err
		}
	}
	name := newDataFile(s.logDir, logPrefix, first, "")
	file, err := s.fs.Create(name.path)
	if err != nil {
		return err
	}
	a.log = &logFile{dataFile: name, store: s, file: file}
	a.buffer = append(a.buffer[:0], logHeader...)
	return nil
}

func (s *Store) flush() error {
	a := &s.appender
	if len(a.buffer) == 0 {
		return nil
	}
	isNew := a.log.size == 0
	if err := a.log.write(a.buffer); err != nil {
		return err
	}
	if !s.options.NoSync {
		if isNew {
			if err := s.fs.SyncDir(s.logDir); err != nil {
				return err
			}
		}
		mark := syncMark{log: a.log.zxid, size: a.log.size, last: a.added.Last()}
		if _, err := a.mark.WriteAt(mark.append(a.buffer[:0]), 0); err != nil {
			return err
		}
	}
	a.buffer = a.buffer[:0]
	if cap(a.buffer) > 2*maxUnsynced {
		a.buffer = nil
	}
	s.mu.Lock()
	s.catalog.take(&a.added)
	s.mu.Unlock()
	return nil
}

func (a *appender) closeLog() error {
	log := a.log
	if a.log = nil; log == nil {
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
	*a = appender{buffer: a.buffer[:0]}
	return err
}
