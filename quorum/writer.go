package quorum

import (
	"net"

	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	// writeChunk is how many encoded bytes a writer gathers before it must write.
	writeChunk = 256 << 10
	// releaseStep is how much a writer sends before it frees the batches that it has sent.
	releaseStep = 4 << 20
	// copyBelow is the size under which a copy is cheaper than one more element in a writev.
	copyBelow = 2 << 10
)

// writer sends all that is queued on a link in one system call.
type writer struct {
	link     *link
	conn     halfCloser
	progress *progress

	// pieces is what the next writev will send. Its slices point into shared batches and into scratch. The bytes of
	// scratch from mark on are not in pieces yet. unsent is a copy of pieces for net.Buffers to consume.
	pieces, unsent net.Buffers
	scratch        []byte
	mark           int
}

func newWriter(l *link, conn halfCloser) *writer {
	return &writer{link: l, conn: conn, progress: l.newProgress()}
}

func (w *writer) run() error {
	out := w.link.out
	var spent []outgoing
	for {
		select {
		case <-out.ready:
		case <-w.link.ctx.Done():
			return nil
		}
		items, forwarded := out.take(spent)
		var forwardedPackets []byte
		if forwarded != nil {
			forwardedPackets = forwarded.B
		}
		if err := w.write(items, forwardedPackets); err != nil {
			return err
		}
		if forwarded != nil && cap(forwarded.B) <= 4*forwardChunk {
			forwardBuffers.Put(forwarded)
		}
		spent = items
	}
}

// write sends the items and then the forwarded packets. It releases every item, also after an error.
func (w *writer) write(items []outgoing, forwarded []byte) error {
	released, gathered := 0, int64(0)
	release := func(through int) {
		for ; released < through; released++ {
			w.link.out.queued.Add(-items[released].cost)
			items[released].release()
		}
	}
	defer release(len(items))
	for i := range items {
		if err := w.add(&items[i]); err != nil {
			return err
		}
		gathered += items[i].cost
		if gathered >= releaseStep || len(w.scratch) >= writeChunk || items[i].transfer != nil {
			if err := w.flush(); err != nil {
				return err
			}
			release(i + 1)
			gathered = 0
		}
	}
	w.addBorrowed(forwarded)
	return w.flush()
}

func (w *writer) add(item *outgoing) error {
	switch m := &item.message; {
	case item.transfer != nil:
		return w.transfer(item.transfer)
	case item.last:
		if err := w.flush(); err != nil {
			return err
		}
		return w.conn.CloseWrite()
	case m.Type == wire.Proposal:
		w.addBorrowed(m.Packets())
	default:
		w.scratch = m.Append(w.scratch)
	}
	return nil
}

// addBorrowed adds bytes to the next write, without copying them if they are many. They must stay valid until the next
// flush.
func (w *writer) addBorrowed(packets []byte) {
	if len(packets) < copyBelow {
		w.scratch = append(w.scratch, packets...)
		return
	}
	w.endScratchPiece()
	w.pieces = append(w.pieces, packets)
}

// endScratchPiece moves the newest bytes of scratch into pieces, so that another piece can follow them.
func (w *writer) endScratchPiece() {
	if w.mark < len(w.scratch) {
		w.pieces, w.mark = append(w.pieces, w.scratch[w.mark:]), len(w.scratch)
	}
}

func (w *writer) flush() (err error) {
	w.endScratchPiece()
	if len(w.pieces) > 0 {
		w.unsent = w.pieces
		_, err = w.unsent.WriteTo(w.conn)
	}
	w.pieces, w.scratch, w.mark = w.pieces[:0], w.scratch[:0], 0
	if cap(w.scratch) > 8*writeChunk {
		w.scratch = nil
	}
	return err
}

// Write sends part of a transfer, behind whatever has been gathered.
func (w *writer) Write(b []byte) (int, error) {
	w.addBorrowed(b)
	if err := w.flush(); err != nil {
		return 0, err
	}
	w.progress.report()
	return len(b), nil
}

func (w *writer) transfer(t *zab.Transfer) error {
	l := w.link
	if err := t.Write(w, l.peer.options.Replica, l.peer.options.MaxBuffer); err != nil {
		return err
	}
	l.peer.inbox.Push(func(n *zab.Node) { n.Transferred(l.id) })
	return nil
}
