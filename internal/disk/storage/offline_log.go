package storage

import (
	"cmp"
	"math"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// Piece is a record of a log, or a stretch of bytes that is not a valid record.
type Piece struct {
	Offset, Size int64
	// Payload is a record's txn. It is valid during the visit.
	Payload []byte
	// Flaw says why the bytes are not a record. It is nil for a record.
	Flaw error
	// Torn is set if an interrupted write explains the Flaw, and Header if it lies
	// in the file's header. Otherwise txns are lost there.
	Torn, Header bool
}

// ScanLog visits all of a log but its padding. Unlike recovery, it searches on
// after damage for the next good record.
func (o *Offline) ScanLog(file File, visit func(Piece) error) error {
	sc, err := o.store.scan(file.Path, 0)
	if err != nil {
		return err
	}
	defer sc.file.Close()
	if !sc.fill(int64(len(logHeader))) || string(sc.window[:len(logHeader)]) != logHeader {
		dataEnd, err := sc.findDataEnd()
		err = cmp.Or(sc.err, err)
		if err != nil || dataEnd == 0 {
			return err
		}
		if err := visit(Piece{Size: int64(len(logHeader)), Flaw: errBadHeader, Header: true}); err != nil || sc.size < int64(len(logHeader)) {
			return err
		}
	}
	sc.advance(len(logHeader))
	prev := file.Zxid - 1
	for {
		piece := Piece{Offset: sc.end}
		piece.Payload = sc.next()
		if piece.Payload != nil {
			prev, piece.Size = txn.ZxidOf(piece.Payload), sc.end-sc.start
		} else {
			piece, err = sc.skipFlaw(prev)
			if err != nil || piece.Size == 0 {
				return err
			}
		}
		if err := visit(piece); err != nil {
			return err
		}
	}
}

// skipFlaw moves from where next stopped to the next record after prev, or to the end of the data.
func (sc *scanner) skipFlaw(prev jute.Zxid) (Piece, error) {
	t, err := sc.readTail()
	err = cmp.Or(err, sc.err)
	if err != nil || t.isEmpty() {
		return Piece{}, err
	}
	piece := Piece{Offset: t.start, Flaw: sc.flaw}
	// The bad record's own length is tried first, since its data may hold something like a log.
	sc.end, sc.window = t.claimedEnd, nil
	found := sc.atRecordAfter(prev)
	if !found {
		sc.end, sc.window = t.start, nil
	}
	for !found && sc.end < t.dataEnd && sc.fill(1) {
		sc.advance(1)
		found = sc.atRecordAfter(prev)
	}
	// A file that stops within a record was cut: a server pads its logs before it writes.
	piece.Torn = !found && t.claimedEnd <= sc.size && t.checkTorn(prev, piece.Flaw, math.MaxInt64) == nil
	piece.Size = sc.end - t.start
	return piece, sc.err
}

func (sc *scanner) atRecordAfter(prev jute.Zxid) bool {
	const upperChecksum = 4
	if !sc.fill(minRecordSize) || !allZero(sc.window[:upperChecksum]) || txn.ZxidOf(sc.window[recordPrefix:]) <= prev {
		return false
	}
	sc.fill(recordSize(sc.window))
	_, flaw := parseRecord(sc.window)
	return flaw == nil
}
