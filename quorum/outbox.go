package quorum

import (
	"sync"
	"sync/atomic"

	"github.com/valyala/bytebufferpool"

	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	// forwardChunk is about the most forwarded bytes that an ACK or a PING waits behind.
	forwardChunk = 256 << 10
)

var forwardBuffers bytebufferpool.Pool

// outgoing is a message, a transfer or the end of the stream.
type outgoing struct {
	message  wire.Message
	transfer *zab.Transfer
	last     bool
	cost     int64
}

func (o *outgoing) release() {
	o.message.Release()
	if o.transfer != nil && o.transfer.Snapshot != nil {
		o.transfer.Snapshot.Close()
	}
}

// outbox holds what waits for a link's writer. It has a lock, taken once per batch, so that close can release every
// batch that was pushed and not yet taken.
type outbox struct {
	ready chan struct{}
	// queued is the memory held by items that are not yet written.
	queued atomic.Int64
	// forwarding is the number of bytes in forwarded.
	forwarding atomic.Int64

	mu        sync.Mutex
	items     []outgoing
	forwarded []*bytebufferpool.ByteBuffer
	closed    bool
}

func newOutbox() *outbox { return &outbox{ready: make(chan struct{}, 1)} }

func (o *outbox) pushMessage(m wire.Message) { o.push(outgoing{message: m, cost: costOf(&m)}) }

func (o *outbox) push(item outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		item.release()
		return
	}
	o.queued.Add(item.cost)
	o.items = append(o.items, item)
	if len(o.items) == 1 {
		o.wake()
	}
}

// Unsent implements zab.Uplink.
func (o *outbox) Unsent() int64 { return o.forwarding.Load() }

// Forward implements zab.Uplink.
func (o *outbox) Forward(packets []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(packets) == 0 {
		return
	}
	if n := len(o.forwarded); n == 0 || o.forwarded[n-1].Len() >= forwardChunk {
		o.forwarded = append(o.forwarded, forwardBuffers.Get())
		o.wake()
	}
	o.forwarding.Add(int64(len(packets)))
	_, _ = o.forwarded[len(o.forwarded)-1].Write(packets)
}

func (o *outbox) wake() {
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// take returns every item, and at most one chunk of forwarded packets. spent is the result of the previous call, whose
// memory it reuses.
func (o *outbox) take(spent []outgoing) (items []outgoing, forwarded *bytebufferpool.ByteBuffer) {
	clear(spent)
	o.mu.Lock()
	defer o.mu.Unlock()
	items, o.items = o.items, spent[:0]
	if len(o.forwarded) > 0 {
		forwarded = o.forwarded[0]
		o.forwarding.Add(-int64(forwarded.Len()))
		o.forwarded = append(o.forwarded[:0], o.forwarded[1:]...)
		if len(o.forwarded) > 0 {
			o.wake()
		}
	}
	return items, forwarded
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range o.items {
		o.items[i].release()
	}
	o.items, o.forwarded, o.closed = nil, nil, true
}
