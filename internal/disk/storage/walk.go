package storage

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"rookery/internal/model/txn"
	"rookery/jute"
)

const endOfHistory jute.Zxid = math.MaxInt64

// walk follows the logs from a snapshot, checking that nothing is damaged or
// missing. It changes nothing on disk.
type walk struct {
	store   *Store
	from    snapshotInfo
	skipped []dataFile // Unusable newer snapshots, newest first, until the logs reach them.
	through jute.Zxid
	mark    syncMark
	apply   func(payload []byte) error // May be nil.

	unreadable  error // Why a snapshot was skipped whose content may be sound.
	reachedMark bool

	catalog  catalog
	ends     []logEnd
	repeated int // Txns passed over because a log holds them again.
}

// logEnd is what a walk found at the end of one log.
type logEnd struct {
	dataFile
	size    int64 // Of the header and the good records.
	dropped int64 // The bytes of a torn write after them.
	newest  bool
}

func (e logEnd) isEmpty() bool { return e.size <= int64(len(logHeader)) }

func (w *walk) last() jute.Zxid { return w.catalog.Last() }

func (w *walk) run(logs []dataFile) error {
	w.catalog.Base = w.from.zxid
	w.reach(w.from.zxid)
	w.reachedMark = w.mark.last <= w.from.zxid
	logs = w.store.neededLogs(logs, w.from.zxid)
	for i := 0; i < len(logs) && w.last() < w.through; i++ {
		if err := w.readLog(logs[i], logs[i+1:]); err != nil {
			return err
		}
	}
	if n := len(w.skipped); n > 0 {
		lost := w.skipped[n-1]
		return fmt.Errorf("%w: %s is unusable, and the logs do not lead to its state at %v", ErrGap, lost.path, lost.zxid)
	}
	if w.from.end == unknownEnd {
		w.from.end = w.last()
	}
	if w.last() < w.from.end {
		return fmt.Errorf("%w: %s holds parts of the txns through %v, but the logs end at %v", ErrGap, w.from.path, w.from.end, w.last())
	}
	w.catalog.raiseBase(w.from.end)
	return nil
}

// reach notes that the state is now at zxid. A skipped snapshot is accounted for only if the logs reach exactly its
// zxid. One that they step over may have come from a leader, with txns that were never logged here.
func (w *walk) reach(zxid jute.Zxid) {
	for n := len(w.skipped); n > 0 && w.skipped[n-1].zxid == zxid; n-- {
		w.skipped = w.skipped[:n-1]
	}
}

func (w *walk) readLog(log dataFile, later []dataFile) error {
	sc, err := w.store.scan(log.path, 0)
	if err != nil {
		return err
	}
	defer sc.file.Close()
	if last := w.last(); log.zxid > last && !txn.Follows(last, log.zxid) {
		return sc.damage(0, w.gap(log.zxid))
	}
	prev, again := log.zxid-1, repeats{walk: w, log: sc}
	for payload := sc.next(); payload != nil; payload = sc.next() {
		zxid, first := txn.ZxidOf(payload), sc.start == int64(len(logHeader))
		if first && zxid != log.zxid {
			return sc.damage(sc.start, fmt.Errorf("the first txn is %v, which is not the file's name", zxid))
		}
		borrowed := (zxid == prev || (first && zxid == w.last())) && txn.MayBorrowZxid(payload)
		prev = zxid
		if borrowed || (zxid <= w.from.zxid && w.last() == w.from.zxid) {
			continue
		}
		// A log's name must say where the one before it ends, so its first txn is never a repeat.
		if zxid <= w.last() && !first {
			if err := again.add(zxid, payload); err != nil {
				return err
			}
			continue
		}
		if !txn.Follows(w.last(), zxid) {
			return sc.damage(sc.start, w.gap(zxid))
		}
		if err := again.resume(zxid); err != nil {
			return err
		}
		if w.apply != nil {
			if err := w.apply(payload); err != nil {
				return sc.damage(sc.start, err)
			}
		}
		w.catalog.add(zxid, log.zxid, sc.start)
		w.reach(zxid)
		// In a later log, an error may only have borrowed the zxid that the mark names.
		if zxid == w.mark.last && (w.mark.log == log.zxid || w.mark.log == 0 || !txn.MayBorrowZxid(payload)) {
			w.reachedMark = true
		}
		if zxid >= w.through {
			return nil
		}
	}
	// If there is a later log, the server restarted after this one and reported all of it to its leader. That confirms
	// the txns.
	if err := cmp.Or(sc.err, again.end(len(later) > 0)); err != nil {
		return err
	}
	return w.endLog(sc, log, prev, later)
}

func (w *walk) gap(next jute.Zxid) error {
	after := ""
	if n := len(w.ends); n > 0 {
		after = fmt.Sprintf("; the log before it is %s, whose txns end at offset %d", w.ends[n-1].path, w.ends[n-1].size)
	}
	return fmt.Errorf("%w: txn %v cannot follow %v%s", ErrGap, next, w.last(), after)
}

// endLog decides whether a log may end where the scanner stopped.
func (w *walk) endLog(sc *scanner, log dataFile, prev jute.Zxid, later []dataFile) error {
	t, err := sc.readTail()
	err = cmp.Or(err, sc.err)
	if err != nil {
		return err
	}
	end := logEnd{dataFile: log, size: t.start, dropped: t.dataEnd - t.start, newest: len(later) == 0}
	// If the next log is named after the very next zxid, this log has lost nothing. The exception is a name that is
	// borrowed (see txn.MayBorrowZxid) from a txn that this log has lost.
	continued := !end.newest && later[0].zxid == w.last()+1 && (t.isEmpty() || !w.store.mayBorrowName(later[0]))
	var synced int64
	switch {
	case !end.newest && !continued:
		synced = math.MaxInt64
	case w.mark.log == log.zxid:
		synced = w.mark.size
	}
	if err := t.checkTorn(prev, sc.flaw, synced); err != nil {
		return sc.damage(t.start, err)
	}
	if !end.newest && !continued {
		// The first zxid of a new epoch does not say where the old epoch ended, so the tail must tell. A record that
		// Java tore is followed by its padding of zeros, and a file that was cut short has none.
		wasCut := t.start == 0 || (!t.isEmpty() && errors.Is(sc.flaw, errCutShort))
		if wasCut || (!t.isEmpty() && !txn.Follows(w.last(), later[0].zxid)) {
			return sc.damage(t.start, fmt.Errorf("%w: %w after txn %v, and the next log is %s", ErrGap, sc.flaw, w.last(), later[0].path))
		}
	}
	w.ends = append(w.ends, end)
	return nil
}
