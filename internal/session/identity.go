// Package session makes session ids and passwords, and decides when sessions expire.
package session

import (
	"sync/atomic"
	"time"

	"rookery/jute"
)

// IDs hands out one server's session ids. It is safe for concurrent use.
type IDs struct {
	last atomic.Uint64
}

// NewIDs starts from the clock, below the server's id in the top byte.
func NewIDs(server uint8, now time.Time) *IDs {
	ids := new(IDs)
	ids.last.Store(uint64(server)<<56 | uint64(now.UnixMilli()&(1<<40-1))<<16)
	return ids
}

// Avoid moves past an id that is in use, in case the clock has been set back.
// It must not run concurrently with Next.
func (ids *IDs) Avoid(id jute.SessionID) {
	if last := ids.last.Load(); uint64(id)>>56 == last>>56 && uint64(id) > last {
		ids.last.Store(uint64(id))
	}
}

// Next returns an id that has not been used.
func (ids *IDs) Next() jute.SessionID { return jute.SessionID(ids.last.Add(1)) }
