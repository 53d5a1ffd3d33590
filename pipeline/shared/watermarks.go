package shared

import (
	"sync/atomic"

	"rookery/jute"
)

// Watermark is a zxid that one stage moves and others read.
type Watermark struct{ value atomic.Int64 }

// Get returns the zxid.
func (w *Watermark) Get() jute.Zxid { return jute.Zxid(w.value.Load()) }

// Set moves the watermark.
func (w *Watermark) Set(zxid jute.Zxid) { w.value.Store(int64(zxid)) }

// Watermarks say how far the txns have come. Applied never passes Durable or Committed.
// When the history is changed, apply sets them all, while their other writers are idle.
type Watermarks struct {
	// Appended is moved by whoever gives the log a batch, and Durable by the log.
	Appended, Durable Watermark
	// Committed is moved by the quorum, or on a standalone server after each sync of the log.
	Committed Watermark
	// Applied is moved by apply, under the tree's lock.
	Applied Watermark
	// Unapplied is the weight of the batches between Appended and Applied.
	Unapplied atomic.Int64
}

// Due returns the last txn that is both committed and known here.
func (w *Watermarks) Due() jute.Zxid { return min(w.Committed.Get(), w.Appended.Get()) }
