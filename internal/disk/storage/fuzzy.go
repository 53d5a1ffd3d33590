package storage

import (
	"fmt"
	"path/filepath"

	"rookery/jute"
)

const fuzzyName = "fuzzy"

// fuzzyRange is the range of zxids whose snapshots may hold parts of later txns, although their trailers say that they
// are exact. A Java leader's SNAP can be such a state, and the leader does not say how far it reaches. The range is
// stored in a small file.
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
	// The removal need not be durable. If the file comes back after a crash, the next EndSync removes it again.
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

// Syncing reports whether a BeginSync has had no EndSync yet. That survives a restart.
func (s *Store) Syncing() bool { return s.fuzzyRange().end == unknownEnd }

// EndSync records that the sync with the leader has ended. exactAt is a zxid at which the state was exact, or 0 if the
// leader's snapshot was exact itself.
func (s *Store) EndSync(exactAt jute.Zxid) error {
	return s.setFuzzyRange(fuzzyRange{s.fuzzyRange().from, exactAt})
}

func (s *Store) allowForFuzziness(info snapshotInfo) snapshotInfo {
	if r := s.fuzzyRange(); r.covers(info.zxid) && info.end <= r.end {
		info.end, info.hasDigest = r.end, false
	}
	return info
}
