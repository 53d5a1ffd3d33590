package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"

	"rookery/jute"
)

const writeBufferSize = 32 << 10

// SaveSnapshot durably writes snap, whose zxid must be in the history, and returns
// the file's size. A failure leaves no partial file and does not stop the store.
func (s *Store) SaveSnapshot(snap Snapshot, pace Pace) (size int64, err error) {
	last, err := s.lastDurable()
	if err != nil {
		return 0, err
	}
	if snap.Zxid() > last {
		return 0, fmt.Errorf("%w: a snapshot at %v is ahead of the log, which ends at %v", ErrGap, snap.Zxid(), last)
	}
	temp, size, err := s.writeTemp(snap, pace)
	if err != nil {
		return 0, err
	}
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if err := s.publish(temp, s.snapshotFile(snap.Zxid()).path); err != nil {
		return 0, err
	}
	return size, nil
}

// saveFirst writes the snapshot that a directory without one needs.
func (s *Store) saveFirst(snap Snapshot) error {
	temp, _, err := s.writeTemp(snap, nil)
	if err != nil {
		return err
	}
	return s.publish(temp, s.snapshotFile(snap.Zxid()).path)
}

func (s *Store) snapshotFile(zxid jute.Zxid) dataFile {
	return newDataFile(s.snapDir, snapshotPrefix, zxid, s.options.Compression)
}

// publish gives a finished file its name.
func (s *Store) publish(temp, path string) error {
	delete(s.checked, path)
	err := s.failed()
	if err == nil {
		err = s.rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, unlessMissing(s.fs.Remove(temp)))
	}
	return nil
}

// writeTemp writes and syncs a snapshot under a name that no reader takes for one.
func (s *Store) writeTemp(snap Snapshot, pace Pace) (path string, size int64, err error) {
	path = newDataFile(s.snapDir, tempPrefix, snap.Zxid(), strconv.FormatUint(s.temps.Add(1), 10)).path
	if err := unlessMissing(s.fs.Remove(path)); err != nil {
		return "", 0, err
	}
	file, err := s.fs.Create(path)
	if err != nil {
		return "", 0, err
	}
	out := &pacedWriter{file: file, pace: pace}
	out.live, _ = snap.(liveSnapshot)
	buffered := bufio.NewWriterSize(out, writeBufferSize)
	err = encodeSnapshot(buffered, snap, codecs[s.options.Compression], s.options.Trailer)
	if err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return "", 0, errors.Join(fmt.Errorf("writing the snapshot at %v: %w", snap.Zxid(), err), s.fs.Remove(path))
	}
	return path, out.size, nil
}

func encodeSnapshot(to io.Writer, snap Snapshot, format codec, trailer Trailer) error {
	packer, err := format.writer(to)
	if err != nil {
		return err
	}
	summed := &sumWriter{to: packer, sum: adlerStart}
	out := bufio.NewWriterSize(summed, writeBufferSize)
	if _, err := out.WriteString(snapshotHeader); err != nil {
		return err
	}
	if _, err := snap.WriteTo(out); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if _, err := packer.Write(trailer.encode(summed.sum, snap)); err != nil {
		return err
	}
	return packer.Close()
}

type sumWriter struct {
	to  io.Writer
	sum adler
}

func (w *sumWriter) Write(p []byte) (int, error) {
	w.sum = w.sum.update(p)
	return w.to.Write(p)
}
