package storage

import (
	"fmt"
	"slices"
	"sort"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
)

// indexStride is about the most that ReadLog scans before its first txn.
const indexStride = 256 << 10

// position says where a txn's record starts.
type position struct {
	zxid   jute.Zxid
	log    jute.Zxid // The log's name.
	offset int64
}

// catalog says which txns the logs hold and where. It has one span for each
// epoch, and one position for each log and each indexStride, until Purge.
type catalog struct {
	replication.History
	index   []position
	indexed position // The newest position put in the index, here or before a take.
}

// add records the next txn.
func (c *catalog) add(zxid, log jute.Zxid, offset int64) {
	c.addSpan(replication.Span{First: zxid, Last: zxid})
	if log != c.indexed.log || offset-c.indexed.offset >= indexStride {
		c.indexed = position{zxid: zxid, log: log, offset: offset}
		c.index = append(c.index, c.indexed)
	}
}

func (c *catalog) addSpan(span replication.Span) {
	if n := len(c.Spans); n > 0 && c.Spans[n-1].Last.Epoch() == span.First.Epoch() {
		c.Spans[n-1].Last = span.Last
	} else {
		c.Spans = append(c.Spans, span)
	}
}

// take moves the txns of newer into c, and leaves newer empty.
func (c *catalog) take(newer *catalog) {
	for _, span := range newer.Spans {
		c.addSpan(span)
	}
	c.index = append(c.index, newer.index...)
	newer.Spans, newer.index = newer.Spans[:0], newer.index[:0]
}

// raiseBase forgets the txns through zxid.
func (c *catalog) raiseBase(zxid jute.Zxid) {
	if zxid <= c.Base {
		return
	}
	c.Spans = c.between(zxid, c.Last())
	c.index = slices.Delete(c.index, 0, c.seek(zxid+1))
	c.Base = zxid
}

// between returns the txns above after, up to and including through.
func (c *catalog) between(after, through jute.Zxid) []replication.Span {
	var spans []replication.Span
	for _, span := range c.Spans {
		if span.Last > after && span.First <= through && after < through {
			spans = append(spans, replication.Span{First: max(span.First, after+1), Last: min(span.Last, through)})
		}
	}
	return spans
}

// seek returns the place in the index from which a scan reaches zxid.
func (c *catalog) seek(zxid jute.Zxid) int {
	return max(0, sort.Search(len(c.index), func(i int) bool { return c.index[i].zxid > zxid })-1)
}

func (s *Store) replaceCatalog(c catalog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalog = c
	s.rewinds++
	s.damaged.Store(false)
}

// History returns what is durable. It waits for no I/O.
func (s *Store) History() replication.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return replication.History{Base: s.catalog.Base, Spans: slices.Clone(s.catalog.Spans)}
}

// logReader is the record of a running ReadLog, from which a purge knows which logs are still needed. The store's mu
// guards it.
type logReader struct {
	after   jute.Zxid // It needs no txn through this one.
	file    vfs.File
	rewinds int
}

// ReadLog visits the txns above after, up to and including through. Both must be
// within History. A payload is valid during its visit. A Reclaim, Truncate or
// Install meanwhile may end the read with an error, never with a wrong txn.
func (s *Store) ReadLog(after, through jute.Zxid, visit func(jute.Zxid, []byte) error) error {
	s.mu.Lock()
	base, last, spans := s.catalog.Base, s.catalog.Last(), s.catalog.between(after, through)
	reader := &logReader{after: after, rewinds: s.rewinds}
	s.readers[reader] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.readers, reader)
	}()
	if after < base || through > last {
		return fmt.Errorf("%w: asked for the txns after %v through %v, but the log has those after %v through %v",
			ErrGap, after, through, base, last)
	}
	for _, span := range spans {
		for span.First <= span.Last {
			if err := s.readSpan(&span, reader, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// readSpan visits the part of span that one log holds, and takes it off span.
func (s *Store) readSpan(span *replication.Span, reader *logReader, visit func(jute.Zxid, []byte) error) error {
	first := span.First
	sc, err := s.scanNear(first, reader)
	if err != nil {
		return err
	}
	defer sc.file.Close()
	for span.First <= span.Last {
		payload := sc.next()
		if payload == nil || txn.ZxidOf(payload) > span.First {
			break
		}
		if txn.ZxidOf(payload) == span.First {
			if err := visit(span.First, payload); err != nil {
				return err
			}
			span.First++
		}
	}
	if sc.err == nil && span.First == first {
		return sc.damage(sc.end, fmt.Errorf("%w: txn %v is not readable", ErrGap, first))
	}
	return sc.err
}

// scanNear opens the log that holds zxid, shortly before its record.
func (s *Store) scanNear(zxid jute.Zxid, reader *logReader) (*scanner, error) {
	locate := func(opened vfs.File) (position, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.rewinds != reader.rewinds || zxid <= s.catalog.Base {
			return position{}, fmt.Errorf("%w: the log changed before txn %v was read", ErrGap, zxid)
		}
		reader.after, reader.file = zxid-1, opened
		return s.catalog.index[s.catalog.seek(zxid)], nil
	}
	at, err := locate(nil)
	if err != nil {
		return nil, err
	}
	sc, err := s.scan(newDataFile(s.logDir, logPrefix, at.log, "").path, at.offset)
	if err != nil {
		return nil, err
	}
	// If the history was truncated or replaced meanwhile, the file that was opened may be a new log with the same name.
	if _, err := locate(sc.file); err != nil {
		sc.file.Close()
		return nil, err
	}
	return sc, nil
}
