package datadir

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rookery/internal/disk/storage"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// Moment is a point in a history: a zxid or a time. The zero value is the history's end.
type Moment struct {
	zxid    jute.Zxid
	hasZxid bool
	time    time.Time
}

// AtZxid is the moment just after a txn.
func AtZxid(zxid jute.Zxid) Moment { return Moment{zxid: zxid, hasZxid: true} }

// IsEnd reports whether m is the zero Moment.
func (m Moment) IsEnd() bool { return m == Moment{} }

// IsTime reports whether m was given as a time.
func (m Moment) IsTime() bool { return !m.time.IsZero() }

// ParseMoment reads a zxid, a date and time, a time of today, or an age such as 5m. A time without a zone is in now's.
func ParseMoment(text string, now time.Time) (Moment, error) {
	text = strings.TrimSpace(text)
	if digits, isZxid := strings.CutPrefix(text, "0x"); isZxid {
		zxid, err := strconv.ParseUint(digits, 16, 63)
		if err != nil {
			return Moment{}, errors.New("want a hexadecimal zxid, such as 0x100000042")
		}
		return AtZxid(jute.Zxid(zxid)), nil
	}
	if age, err := time.ParseDuration(strings.TrimPrefix(text, "-")); err == nil && age > 0 {
		return Moment{time: now.Add(-age)}, nil
	}
	for _, dated := range []string{strings.Replace(text, " ", "T", 1), now.Format(time.DateOnly) + "T" + text} {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
			at, err := time.ParseInLocation(layout, dated, now.Location())
			if err != nil {
				continue
			}
			if at.After(now) { // It would give the newest state, which is the one that the operator wants to get away from.
				return Moment{}, fmt.Errorf("that is %s, which is in the future; check the date and the time zone", FormatTime(at))
			}
			return Moment{time: at}, nil
		}
	}
	return Moment{}, errors.New("want a zxid such as 0x100000042, a time such as 2026-12-31T14:05:00Z or 14:05:00, or an age such as 5m")
}

// FormatTime writes a time as every tool does, in a form that ParseMoment reads.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// stamp is a txn's zxid and the time that its leader gave it.
type stamp struct {
	zxid jute.Zxid
	time time.Time
}

func stampOf(x *txn.Txn) stamp { return stamp{x.Zxid, time.UnixMilli(x.Time)} }

func (s stamp) String() string { return fmt.Sprintf("%v (%s)", s.zxid, FormatTime(s.time)) }

// crossing is the place in the logs at which txns begin to be too late. A stamp is zero if there is no such txn.
type crossing struct {
	before, after stamp
	// damage lies between them.
	damage error
}

// findCrossing reads only the start of each newer log, and then the log that has the place.
func (s *Source) findCrossing(isLate func(stamp) bool) (found crossing, err error) {
	first := len(s.Logs)
	for first > 0 && found.before.zxid == 0 {
		first--
		err := s.scan(s.Logs[first:first+1], func(e entry) error {
			if e.txn == nil {
				return nil
			}
			if opening := stampOf(e.txn); !isLate(opening) {
				found.before = opening
			}
			return errStop
		})
		if err != nil && !errors.Is(err, errStop) {
			return found, err
		}
	}
	err = s.scan(s.Logs[first:], func(e entry) error {
		switch {
		case e.txn == nil && !e.Torn && !e.Header:
			found.damage = e.damage()
		case e.txn == nil || e.txn.Zxid < found.before.zxid:
		case isLate(stampOf(e.txn)):
			found.after = stampOf(e.txn)
			return errStop
		default:
			found.before, found.damage = stampOf(e.txn), nil
		}
		return nil
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return found, err
}

// zxidAt returns the last txn up to a time. It fails unless the files show that no txn is missing around that time.
func (s *Source) zxidAt(at time.Time) (jute.Zxid, error) {
	c, err := s.findCrossing(func(x stamp) bool { return x.time.After(at) })
	if err != nil {
		return 0, err
	}
	last, next := c.before.zxid, c.after.zxid
	switch {
	case last == 0 && next == 0:
		return 0, errors.New("a time can be found only in txn logs, and there is no txn here; name the server's dataLogDir with --log-dir")
	case last == 0:
		return 0, fmt.Errorf("the logs do not go back to %s: their first txn is %v; use a backup for an earlier state", FormatTime(at), c.after)
	case next == last+1:
		return last, nil
	}
	// A leader's snapshot stands for txns that were never logged here.
	skipped := slices.ContainsFunc(s.Snapshots, func(file storage.File) bool { return last < file.Zxid && (next == 0 || file.Zxid < next) })
	if c.damage != nil || skipped || (next == 0 && s.Synced > last) || (next != 0 && !txn.Follows(last, next)) {
		return 0, fmt.Errorf("these logs may lack the txns just before %s: the last that they have is %v; use another member's files, or --at %v",
			FormatTime(at), c.before, last)
	}
	return last, nil
}
