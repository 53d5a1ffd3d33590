package pipeline

import (
	"sync/atomic"

	"rookery/jute"
)

// mark is a zxid that one stage moves and others read.
type mark struct{ value atomic.Int64 }

func (m *mark) get() jute.Zxid     { return jute.Zxid(m.value.Load()) }
func (m *mark) set(zxid jute.Zxid) { m.value.Store(int64(zxid)) }

// marks say how far each stage has come. applied never passes durable or committed.
type marks struct {
	appended, durable, committed, applied mark
	// unapplied is the memory of the batches between appended and applied.
	unapplied atomic.Int64
}

func (m *marks) reset(zxid jute.Zxid) {
	m.appended.set(zxid)
	m.durable.set(zxid)
	m.committed.set(zxid)
	m.applied.set(zxid)
}

// due returns the last txn that is both committed and known here.
func (m *marks) due() jute.Zxid { return min(m.committed.get(), m.appended.get()) }

// signal is a wake-up that is kept until it is taken.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
