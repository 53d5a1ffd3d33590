// Package session makes session ids and passwords, and decides when sessions expire.
package session

import (
	"sync/atomic"
	"time"

	"rookery/jute"
)

// A session id has its server's id in the top byte, and below that a serial number that starts from the clock.
//
// The id also says whether the session began with a keyed password, so that no member needs a list of the sessions that
// did not. A keyed id has keyedTag above its serial number. No other id has those bits by chance: Java's start from the
// milliseconds since boot, and would need 15 years of uptime to get there, and Rookery's plain ids get there in 2054.
const (
	serverShift = 56
	tagShift    = 52
	keyedTag    = 0x7
	serialMask  = 1<<tagShift - 1
)

// keyedEra is when keyed serial numbers start. They last for 34 years, at 4,096 a millisecond.
var keyedEra = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// KeyedSerial returns the serial number of a session that began with a keyed password, and zero for any other.
func KeyedSerial(id jute.SessionID) int64 {
	if uint64(id)>>tagShift&0xf != keyedTag {
		return 0
	}
	return int64(id) & serialMask
}

// IDs hands out one server's session ids. It is safe for concurrent use.
type IDs struct {
	server uint8
	// plain and keyed are the last serial number of each kind.
	plain, keyed atomic.Int64
}

// NewIDs starts from the clock.
func NewIDs(server uint8, now time.Time) *IDs {
	ids := &IDs{server: server}
	ids.plain.Store(now.UnixMilli() & (1<<40 - 1) << 16)
	ids.keyed.Store(max(now.Sub(keyedEra).Milliseconds(), 0) << 12 & serialMask)
	return ids
}

// Avoid makes later ids higher than one that is in use. That matters if the clock has been set back.
func (ids *IDs) Avoid(id jute.SessionID) {
	switch serial := KeyedSerial(id); {
	case uint8(uint64(id)>>serverShift) != ids.server:
	case serial != 0:
		raise(&ids.keyed, serial)
	default:
		raise(&ids.plain, int64(id)&(1<<serverShift-1))
	}
}

// AvoidKeyed makes later keyed ids higher than a serial number, whichever server has used it.
func (ids *IDs) AvoidKeyed(serial int64) { raise(&ids.keyed, serial) }

func raise(last *atomic.Int64, to int64) {
	for old := last.Load(); old < to && !last.CompareAndSwap(old, to); {
		old = last.Load()
	}
}

// Next returns an id that has not been used, of either kind.
func (ids *IDs) Next(keyed bool) jute.SessionID {
	server := jute.SessionID(ids.server) << serverShift
	if keyed {
		return server | keyedTag<<tagShift | jute.SessionID(ids.keyed.Add(1)&serialMask)
	}
	return server | jute.SessionID(ids.plain.Add(1))
}
