// Package jute reads and writes ZooKeeper's wire records.
//
// Decoding works in place: byte slices in a decoded record point into the
// input and live only as long as it does. Encoding appends to a slice that the
// caller owns. Neither allocates.
package jute

import "strconv"

// Zxid orders every change: a leader's epoch above, a counter below.
type Zxid int64

// Epoch numbers the reign of one leader.
type Epoch uint32

// NewZxid joins an epoch and a counter. An epoch's first txn has counter 1.
func NewZxid(epoch Epoch, counter uint32) Zxid { return Zxid(epoch)<<32 | Zxid(counter) }

// Epoch returns the upper half.
func (z Zxid) Epoch() Epoch { return Epoch(z >> 32) }

// Counter returns the lower half.
func (z Zxid) Counter() uint32 { return uint32(z) }

// String formats z as ZooKeeper's tools do.
func (z Zxid) String() string { return "0x" + strconv.FormatUint(uint64(z), 16) }

// SessionID names a session throughout an ensemble.
type SessionID int64

// String formats id as ZooKeeper's tools do.
func (id SessionID) String() string { return "0x" + strconv.FormatUint(uint64(id), 16) }

// Xid is the number that a client gives a request and finds in its reply.
type Xid int32

// Xids with a fixed meaning.
const (
	XidNotification Xid = -1
	XidPing         Xid = -2
	XidAuth         Xid = -4
	XidSetWatches   Xid = -8
)
