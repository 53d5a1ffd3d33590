package storage

import (
	"fmt"
	"path/filepath"

	"rookery/jute"
)

const fuzzyName = "fuzzy"

// fuzzyRange covers the snapshots that may hold parts of later txns although their trailers
// say otherwise: a Java leader sends such a state, and does not tell how far it reaches.
type fuzzyRange struct {
	// from is the zxid of the leader's snapshot. end is that at which the sync ended, or unknownEnd.
	from, end jute.Zxid
}

func (r fuzzyRange) covers(zxid jute.Zxid) bool { return r.from <= zxid && zxid < r.end }

// loadFuzzyRange takes a file that it cannot parse for none, which costs at most a false alarm.
func (s *Store) loadFuzzyRange() error {
	text, err := s.readSmallFile(filepath.Join(s.snapDir, fuzzyName))
	var from, end int64
	if _, err := fmt.Sscanf(string(text), "%x %x", &from, &end); err == nil {
		s.fuzzy = fuzzyRange{jute.Zxid(from), jute.Zxid(end)}
	}
	return unlessMissing(err)
}

func (s *Store) fuzzyRange() fuzzyRange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fuzzy
}

func (s *Store) setFuzzyRange(r fuzzyRange) error {
	s.mu.Lock()
	s.fuzzy = r
	s.mu.Unlock()
	if r.end > r.from {
		return s.fail(s.writeSmallFile(fuzzyName, fmt.Appendf(nil, "%s %s\n", formatHex(r.from), formatHex(r.end)), s.fs.Create))
	}
	// It needs no sync: should the file come back, the next sync ends it again.
	return s.fail(unlessMissing(s.fs.Remove(filepath.Join(s.snapDir, fuzzyName))))
}

// BeginSync comes before the Install of a leader's snapshot. Until EndSync, recovery
// checks no digest against that snapshot or a later one.
func (s *Store) BeginSync(from jute.Zxid) error {
	_, newest, err := s.NewestSnapshot()
	if err != nil {
		return s.fail(err)
	}
	if old := s.fuzzyRange(); old.covers(newest) { // A crash during the Install brings that one back.
		from = min(from, old.from)
	}
	return s.setFuzzyRange(fuzzyRange{from, unknownEnd})
}

// Syncing reports whether a BeginSync, before a restart too, has had no EndSync.
func (s *Store) Syncing() bool { return s.fuzzyRange().end == unknownEnd }

// EndSync takes a zxid at which the state was exact, or 0 if the leader's snapshot was.
func (s *Store) EndSync(exactAt jute.Zxid) error {
	return s.setFuzzyRange(fuzzyRange{s.fuzzyRange().from, exactAt})
}

func (s *Store) allowForFuzziness(info snapshotInfo) snapshotInfo {
	if r := s.fuzzyRange(); r.covers(info.zxid) && info.end <= r.end {
		info.end, info.hasDigest = r.end, false
	}
	return info
}
