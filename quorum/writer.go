package quorum

import (
	"bufio"
	"fmt"
	"net"

	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/quorum/wire"
	"rookery/quorum/zab"
)

const (
	// writeChunk is how many encoded bytes a writer gathers before it must write.
	writeChunk = 256 << 10
	// snapshotChunk is small because nothing can take a core from a thread that is sending.
	snapshotChunk = 32 << 10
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

	// pieces point into batches and into scratch. Scratch from mark on is not in pieces yet.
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

// write releases every item, each soon after it is written.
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
	w.share(forwarded)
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
		w.share(m.Packets())
	default:
		w.scratch = m.Append(w.scratch)
	}
	return nil
}

// share adds bytes that stay valid until the next flush.
func (w *writer) share(packets []byte) {
	if len(packets) < copyBelow {
		w.scratch = append(w.scratch, packets...)
		return
	}
	w.cut()
	w.pieces = append(w.pieces, packets)
}

func (w *writer) cut() {
	if w.mark < len(w.scratch) {
		w.pieces, w.mark = append(w.pieces, w.scratch[w.mark:]), len(w.scratch)
	}
}

func (w *writer) flush() (err error) {
	w.cut()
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
	w.share(b)
	if err := w.flush(); err != nil {
		return 0, err
	}
	w.progress.report()
	return len(b), nil
}

func (w *writer) transfer(t *zab.Transfer) (err error) {
	if t.Snapshot != nil {
		err = w.sendSnapshot(t)
	} else {
		err = w.sendLog(t)
	}
	if err == nil {
		l := w.link
		l.peer.inbox.Push(func(n *zab.Node) { n.Transferred(l.id) })
	}
	return err
}

func (w *writer) sendSnapshot(t *zab.Transfer) error {
	out := bufio.NewWriterSize(w, snapshotChunk)
	if _, err := t.Snapshot.WriteTo(out); err != nil {
		return fmt.Errorf("sending a snapshot: %w", err)
	}
	_, _ = out.Write(wire.AppendSignature(nil))
	return out.Flush()
}

// sendLog checks what it reads, because Java 3.8.0 would take a history with a hole in it.
func (w *writer) sendLog(t *zab.Transfer) error {
	var linkErr error
	last, size := t.After, 0
	err := w.link.peer.options.Replica.ReadLog(t.After, t.Through, func(zxid jute.Zxid, payload []byte) error {
		if !txn.Follows(last, zxid) {
			return fmt.Errorf("txn %v comes after %v", zxid, last)
		}
		size += len(payload)
		if t.MaxBytes > 0 && size > t.MaxBytes {
			return fmt.Errorf("they take more than %d bytes", t.MaxBytes)
		}
		// Only a Java learner has MaxBytes. A Java leader logs closeSessions that its own kind cannot read.
		if t.MaxBytes > 0 && len(payload) > 2*max(w.link.peer.options.MaxBuffer, 1<<20-1) {
			return fmt.Errorf("txn %v takes %d bytes, more than Java reads", zxid, len(payload))
		}
		last = zxid
		w.scratch = wire.AppendPacket(wire.AppendPacket(w.scratch, wire.Proposal, zxid, payload), wire.Commit, zxid, nil)
		if len(w.scratch) >= writeChunk {
			_, linkErr = w.Write(nil)
		}
		return linkErr
	})
	switch {
	case linkErr != nil:
		return linkErr
	case err != nil:
		return fmt.Errorf("%w: %w", zab.ErrDiffFailed, err)
	case last != t.Through:
		return fmt.Errorf("%w: the log ends at %v, before %v", zab.ErrDiffFailed, last, t.Through)
	}
	return nil
}
