package storage

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"rookery/internal/disk/vfs"
)

// maxUnsynced bounds the bytes written to a log between two syncs. Recovery
// relies on it to tell a torn write from damage, so it may grow but never shrink.
const maxUnsynced = 4 << 20

// A sync that fills a hole in a file is slower, because the file system must also record the new blocks. So a write of up
// to smallWrite bytes also writes zeros after itself, and that then happens once for many writes. A larger one gets none,
// since its bytes would only be written twice. A disk that is short of bandwidth gets large writes, and so no zeros.
const (
	smallWrite             = 64 << 10
	leastZeros, mostZeros  = 128 << 10, 1 << 20
	writesBetweenTwoFills  = 32
	logBytesPerZeroInFront = 8 // So a small volume is not filled by zeros.
)

// zeros is never written to, so it takes no memory.
var zeros = sync.OnceValue(func() []byte { return vfs.AlignedBuffer(mostZeros)[:mostZeros] })

// logFile is the log being written. It alone decides how the file is extended
// and synced. Recovery needs two things of it: unwritten space reads as zeros,
// and a sync falls either between records or between sectors.
//
// It always writes whole blocks, so that it can bypass the page cache.
type logFile struct {
	dataFile
	store     *Store
	file      vfs.File
	size      int64 // Of the header and the records that have been written.
	allocated int64
	// zeroed is how far the file has been written, with records or with zeros.
	zeroed int64
	// blocks holds the part of the last block that is already written, followed by the records that wait. Those are at
	// most maxUnsynced bytes and one more record.
	blocks []byte
}

func (s *Store) createLog(name dataFile) (*logFile, error) {
	file, err := s.fs.Create(name.path)
	if err != nil {
		return nil, err
	}
	if !s.options.NoSync {
		file.BypassCache()
	}
	l := &logFile{dataFile: name, store: s, file: file}
	l.grow(len(logHeader))
	l.blocks = append(l.blocks, logHeader...)
	return l, nil
}

// waiting returns how many bytes have been added and not written.
func (l *logFile) waiting() int { return len(l.blocks) - int(l.size%vfs.BlockSize) }

// add queues a record and returns its offset.
func (l *logFile) add(payload []byte) int64 {
	offset := l.size + int64(l.waiting())
	l.grow(recordPrefix + len(payload) + 1)
	l.blocks = appendRecord(l.blocks, payload)
	return offset
}

// grow makes room for more bytes. Unlike append, it keeps the buffer aligned.
func (l *logFile) grow(more int) {
	if need := len(l.blocks) + more; need > cap(l.blocks) {
		l.blocks = append(vfs.AlignedBuffer(need+need/4), l.blocks...)
	}
}

func wholeBlocks(size int64) int64 { return (size + vfs.BlockSize - 1) / vfs.BlockSize * vfs.BlockSize }

// write makes the waiting records durable.
func (l *logFile) write() error {
	start, end := l.size-l.size%vfs.BlockSize, l.size+int64(l.waiting())
	if err := l.writeBlocks(start, end); err != nil {
		// After a failed sync, Linux keeps the pages readable but never writes them. They are cut off, or the next
		// start would take them for durable.
		return errors.Join(err, l.file.Truncate(l.size))
	}
	last := l.blocks[end-end%vfs.BlockSize-start:]
	if cap(l.blocks) > 2*maxUnsynced {
		l.blocks = vfs.AlignedBuffer(vfs.BlockSize)
	}
	l.size, l.blocks = end, append(l.blocks[:0], last...)
	return nil
}

func (l *logFile) writeBlocks(start, end int64) error {
	padded := wholeBlocks(end)
	if err := l.reserve(padded); err != nil {
		return err
	}
	l.grow(int(padded - end))
	blocks := l.blocks[:padded-start]
	clear(blocks[len(l.blocks):])
	for piece := range slices.Chunk(blocks, maxUnsynced) {
		if err := l.writeAndSync(piece, start); err != nil {
			return err
		}
		start += int64(len(piece))
	}
	return nil
}

// fillAhead may write zeros from an offset that lies past every record. The next sync covers them.
func (l *logFile) fillAhead(from int64) error {
	if from <= l.zeroed || from == l.allocated || l.waiting() > smallWrite {
		return nil
	}
	wanted := wholeBlocks(min(int64(l.waiting())*writesBetweenTwoFills, l.size/logBytesPerZeroInFront, mostZeros))
	l.zeroed = min(from+max(wanted, leastZeros), l.allocated)
	_, err := l.file.WriteAt(zeros()[:l.zeroed-from], from)
	if errors.Is(err, syscall.ENOSPC) { // The records have their blocks already, and other files need what is left.
		l.allocated = from
		return l.file.Truncate(from)
	}
	return err
}

// reserve grows the file in steps, so that most syncs have no new size to record.
func (l *logFile) reserve(size int64) error {
	if size <= l.allocated {
		return nil
	}
	l.allocated = wholeBlocks(size + max(l.store.options.PreAllocBytes, 0))
	return l.file.Truncate(l.allocated)
}

// writeAndSync reports the time of both calls as the sync time, since a write that bypasses the cache waits for the
// disk too.
func (l *logFile) writeAndSync(blocks []byte, offset int64) error {
	options, began := &l.store.options, time.Now()
	if _, err := l.file.WriteAt(blocks, offset); err != nil {
		return err
	}
	if err := l.fillAhead(offset + int64(len(blocks))); err != nil || options.NoSync {
		return err
	}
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
