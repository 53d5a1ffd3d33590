package storage

import (
	"errors"
	"time"

	"rookery/internal/vfs"
)

// maxUnsynced bounds the bytes written to a log between two syncs. Recovery
// relies on it to tell a torn write from damage, so it may grow but never shrink.
const maxUnsynced = 4 << 20

const smallWrite = 4 << 10

var zeros [128 << 10]byte

// logFile is the log being written. It alone decides how the file is extended
// and synced. Recovery needs two things of it: unwritten space reads as zeros,
// and a sync falls either between records or between sectors.
type logFile struct {
	dataFile
	store     *Store
	file      vfs.File
	size      int64 // Of the header and the records.
	allocated int64
	// zeroed is how far the file has been written, with records or with zeros.
	zeroed int64
}

// write appends whole records durably.
func (l *logFile) write(records []byte) error {
	err := l.reserve(l.size + int64(len(records)))
	offset := l.size
	if err == nil {
		err = l.zeroAhead(len(records))
	}
	for len(records) > 0 && err == nil {
		n := int64(len(records))
		if n > maxUnsynced {
			n = maxUnsynced - offset%vfs.SectorSize
		}
		if _, err = l.file.WriteAt(records[:n], offset); err == nil {
			err = l.sync()
		}
		records, offset = records[n:], offset+n
	}
	if err != nil {
		// After a failed sync Linux keeps the pages readable and never writes
		// them. Left in place, they would pass for durable at the next start.
		return errors.Join(err, l.file.Truncate(l.size))
	}
	l.size = offset
	return nil
}

// reserve grows the file in steps, so that most syncs have no new size to record.
func (l *logFile) reserve(size int64) error {
	if size <= l.allocated {
		return nil
	}
	l.allocated = size + max(l.store.options.PreAllocBytes, 0)
	return l.file.Truncate(l.allocated)
}

// zeroAhead writes zeros past a small write. A sync that fills a hole must also
// commit the file system's journal, which now happens once for many small writes.
// Large writes would only pay twice for their bytes.
func (l *logFile) zeroAhead(writing int) error {
	end := l.size + int64(writing)
	if end <= l.zeroed || writing > smallWrite {
		return nil
	}
	l.zeroed = min(end+int64(len(zeros)), l.allocated)
	_, err := l.file.WriteAt(zeros[:l.zeroed-end], end)
	return err
}

func (l *logFile) sync() error {
	options := &l.store.options
	if options.NoSync {
		return nil
	}
	began := time.Now()
	err := l.file.Sync()
	took := time.Since(began)
	if took > options.FsyncWarning {
		l.store.log.Warn("slow sync of the txn log delays every write", "file", l.path, "took", took)
	}
	if options.OnSync != nil {
		options.OnSync(took)
	}
	return err
}

// close drops the padding. That needs no sync, since the file is valid either way.
func (l *logFile) close() error {
	return errors.Join(l.file.Truncate(l.size), l.file.Close())
}
