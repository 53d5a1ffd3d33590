package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// tail is what a log holds after its last good record.
//
// An interrupted write can only leave bytes out: the file stops early, or whole
// sectors still hold zeros. It cannot change a byte, and it cannot touch what
// was synced before it. Whatever that does not explain is damage.
type tail struct {
	start   int64
	dataEnd int64 // Just past the last byte that is not zero. It is start if there is none.
	// claimedEnd is where the bad record, or the bad header, says that it ends.
	claimedEnd int64
	// data runs from start to the end of that record's last sector, or to dataEnd if that is less.
	data []byte
}

func (sc *scanner) readTail() (tail, error) {
	t := tail{start: sc.end, claimedEnd: int64(len(logHeader))}
	var err error
	t.dataEnd, err = sc.findDataEnd()
	if err != nil || t.isEmpty() {
		return t, err
	}
	if t.start > 0 {
		t.claimedEnd = t.start + recordPrefix
		if sc.fill(recordPrefix) {
			t.claimedEnd = max(t.claimedEnd, t.start+recordSize(sc.window))
		}
	}
	t.data = make([]byte, min(sectorEnd(t.claimedEnd-1), t.dataEnd)-t.start)
	_, err = sc.file.ReadAt(t.data, t.start)
	return t, err
}

func (sc *scanner) findDataEnd() (int64, error) {
	end := sc.end
	buffer := make([]byte, min(readBufferSize, sc.size-sc.end))
	for at := sc.file.SkipHole(end); at < sc.size; {
		chunk := buffer[:min(int64(len(buffer)), sc.size-at)]
		if n, err := sc.file.ReadAt(chunk, at); errors.Is(err, io.EOF) { // A running server has closed the log, and cut off its padding.
			chunk, sc.size = chunk[:n], at+int64(n)
		} else if err != nil {
			return 0, err
		}
		if !allZero(chunk) {
			end = at + int64(len(bytes.TrimRight(chunk, "\x00")))
		}
		at = sc.file.SkipHole(at + int64(len(chunk)))
	}
	return end, nil
}

func sectorEnd(offset int64) int64 { return (offset/vfs.SectorSize + 1) * vfs.SectorSize }

func allZero(p []byte) bool { return bytes.Count(p, []byte{0}) == len(p) }

func (t *tail) isEmpty() bool { return t.dataEnd == t.start }

// checkTorn returns nil if an interrupted write explains the tail, and otherwise says what is wrong. prev is the last
// good txn, and flaw is why the scanner refused the next record. synced is a size up to which the file is known to have
// been synced.
func (t *tail) checkTorn(prev jute.Zxid, flaw error, synced int64) error {
	if t.dataEnd-t.start < minRecordSize {
		return nil // Too little to hold a txn.
	}
	if t.start > 0 && t.completeAtAnotherLength() {
		return errBadLength
	}
	if t.start >= synced && t.lostSector() {
		return nil
	}
	stopsEarly := t.start > 0 && t.claimedEnd > t.dataEnd && binary.BigEndian.Uint64(t.data) <= math.MaxUint32
	if stopsEarly && !t.holdsLaterRecord(prev) {
		return nil
	}
	return fmt.Errorf("%w, and the data goes on to offset %d", flaw, t.dataEnd)
}

// completeAtAnotherLength reports whether only the record's length is wrong.
func (t *tail) completeAtAnotherLength() bool {
	if len(t.data) < minRecordSize {
		return false
	}
	want, rest := binary.BigEndian.Uint64(t.data), t.data[minRecordSize-1:]
	sum := adlerStart.update(t.data[recordPrefix : minRecordSize-1])
	for len(rest) > 0 {
		if rest[0] == recordEnd && uint64(sum) == want && (len(rest) == 1 || rest[1] == 0) {
			return true
		}
		n := bytes.IndexByte(rest[1:], recordEnd) + 1
		if n == 0 {
			break
		}
		sum, rest = sum.update(rest[:n]), rest[n:]
	}
	return false
}

// lostSector reports whether the record takes in a sector of zeros that is near
// enough to the end of the data to have been part of the last write.
func (t *tail) lostSector() bool {
	const alwaysZero = 4 // The upper half of a checksum shows nothing.
	for at := t.start; at < t.claimedEnd && sectorEnd(at) < t.dataEnd; at = sectorEnd(at) {
		piece := t.data[at-t.start : sectorEnd(at)-t.start]
		if len(piece) > alwaysZero && allZero(piece) && t.dataEnd-at <= maxUnsynced {
			return true
		}
	}
	return false
}

// holdsLaterRecord reports whether the bytes that the bad record claims hold a
// good one that continues the history. It keeps to zxids shortly after prev, so
// that some other log stored in a znode does not count.
func (t *tail) holdsLaterRecord(prev jute.Zxid) bool {
	const near = 1 << 16
	boundary := []byte{recordEnd, 0, 0, 0, 0}
	for rest := t.data; ; {
		i := bytes.Index(rest, boundary)
		if i < 0 || len(rest)-i-1 < minRecordSize {
			return false
		}
		rest = rest[i+1:]
		zxid := txn.ZxidOf(rest[recordPrefix:])
		if zxid > prev && (zxid-prev < near || (zxid.Epoch() > prev.Epoch() && zxid.Counter() < near)) {
			if _, flaw := parseRecord(rest); flaw == nil {
				return true
			}
		}
	}
}
