package storage

import (
	"encoding/binary"
	"errors"
	"io"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
)

// A log is a header, then records, then zeros. A record is a 64-bit checksum,
// a 32-bit length, the payload and an end mark.
const (
	logHeader     = "ZKLG\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00"
	magicSize     = 8 // A header's magic and version. Readers ignore the rest.
	recordPrefix  = 8 + 4
	recordEnd     = 0x42
	minRecordSize = recordPrefix + txn.HeaderSize + 1

	readBufferSize = 256 << 10
)

// The ways in which bytes fail to be a record.
var (
	errBadHeader   = errors.New("not the header of a txn log")
	errCutShort    = errors.New("record runs past the end of the file")
	errBadLength   = errors.New("record has a wrong length")
	errNoEndMark   = errors.New("record has no end mark")
	errBadChecksum = errors.New("record has a wrong checksum")
)

func appendRecord(out, payload []byte) []byte {
	out = binary.BigEndian.AppendUint64(out, checksum(payload))
	out = binary.BigEndian.AppendUint32(out, uint32(len(payload)))
	return append(append(out, payload...), recordEnd)
}

// recordSize returns the size that a record's prefix claims for it.
func recordSize(prefix []byte) int64 {
	return recordPrefix + int64(int32(binary.BigEndian.Uint32(prefix[8:]))) + 1
}

// parseRecord returns the payload of the record at the start of p.
func parseRecord(p []byte) (payload []byte, flaw error) {
	if len(p) < recordPrefix {
		return nil, errCutShort
	}
	switch size := recordSize(p); {
	case size < minRecordSize:
		return nil, errBadLength
	case size > int64(len(p)):
		return nil, errCutShort
	case p[size-1] != recordEnd:
		return nil, errNoEndMark
	default:
		payload = p[recordPrefix : size-1 : size-1]
	}
	if checksum(payload) != binary.BigEndian.Uint64(p) {
		return nil, errBadChecksum
	}
	return payload, nil
}

// scanner reads a log's records up to the first thing that is not one.
type scanner struct {
	file vfs.File
	path string
	size int64

	start, end int64 // Where the last record returned lies. The scan goes on at end.
	flaw       error // Why the bytes at end are no record, once next has returned nil.
	err        error // A failure to read.

	buffer, window []byte // window is the part of buffer that holds the bytes from end on.
}

// scan opens a log at the start of a record, or at 0.
func (s *Store) scan(path string, offset int64) (*scanner, error) {
	file, err := s.fs.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &scanner{file: file, path: path, size: size, end: offset}, nil
}

// next returns a payload that is valid until the next call, or nil.
func (sc *scanner) next() []byte {
	if sc.end == 0 {
		if !sc.fill(int64(len(logHeader))) || string(sc.window[:magicSize]) != logHeader[:magicSize] {
			sc.flaw = errBadHeader
			return nil
		}
		sc.advance(len(logHeader))
	}
	if sc.fill(recordPrefix) {
		sc.fill(recordSize(sc.window))
	}
	payload, flaw := parseRecord(sc.window)
	sc.flaw = flaw
	if flaw == nil {
		sc.advance(recordPrefix + len(payload) + 1)
	}
	return payload
}

func (sc *scanner) advance(n int) {
	sc.start, sc.end, sc.window = sc.end, sc.end+int64(n), sc.window[n:]
}

// fill reports whether the window holds n bytes, reading if need be.
func (sc *scanner) fill(n int64) bool {
	return int64(len(sc.window)) >= n || sc.read(n)
}

// read trusts a length only as far as the file goes, which bounds the buffer.
func (sc *scanner) read(n int64) bool {
	left := sc.size - sc.end
	if n > left || sc.err != nil {
		return false
	}
	if int64(len(sc.buffer)) < n {
		sc.buffer = make([]byte, min(left, n+readBufferSize))
	}
	kept := copy(sc.buffer, sc.window)
	got, err := sc.file.ReadAt(sc.buffer[kept:], sc.end+int64(kept))
	if !errors.Is(err, io.EOF) {
		sc.err = err
	}
	sc.window = sc.buffer[:kept+got]
	return int64(len(sc.window)) >= n
}

func (sc *scanner) damage(offset int64, err error) error {
	return &DamageError{Path: sc.path, Offset: offset, Err: err}
}
