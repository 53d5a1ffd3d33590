package zab

import (
	"bufio"
	"fmt"
	"io"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

const (
	// logChunk is about how many bytes of the log go into one write.
	logChunk = 256 << 10
	// snapshotChunk is smaller, because the Go scheduler cannot take a core back from a thread that is in a write.
	snapshotChunk = 32 << 10
)

// Transfer is the bulk data that brings a learner up to date. It is either a snapshot, which
// the host must close, or the txns in the log above After and up to Through.
type Transfer struct {
	Snapshot       replication.Snapshot
	After, Through jute.Zxid
	// MaxBytes, if not zero, makes a longer run of txns fail with ErrDiffFailed. It is set only for a Java learner.
	MaxBytes int
}

// Write writes the snapshot and its signature, or else each txn as a PROPOSAL and a COMMIT.
// It blocks in to and in disk.ReadLog, so the host calls it on the link's goroutine and not on the Node's.
// maxBuffer is jute.maxbuffer. If the log is at fault and not the link, the error wraps ErrDiffFailed.
func (t *Transfer) Write(to io.Writer, disk replication.Disk, maxBuffer int) error {
	if t.Snapshot != nil {
		return t.writeSnapshot(to)
	}
	return t.writeLog(to, disk, maxBuffer)
}

func (t *Transfer) writeSnapshot(to io.Writer) error {
	out := bufio.NewWriterSize(to, snapshotChunk)
	if _, err := t.Snapshot.WriteTo(out); err != nil {
		return fmt.Errorf("sending a snapshot: %w", err)
	}
	_, _ = out.Write(wire.AppendSignature(nil)) // Flush reports the error.
	return out.Flush()
}

// writeLog checks what it reads, because Java 3.8.0 would accept a history with a hole in it.
func (t *Transfer) writeLog(to io.Writer, disk replication.Disk, maxBuffer int) error {
	var packets []byte
	var linkErr error
	last, size := t.After, 0
	err := disk.ReadLog(t.After, t.Through, func(zxid jute.Zxid, payload []byte) error {
		if !txn.Follows(last, zxid) {
			return fmt.Errorf("txn %v comes after %v", zxid, last)
		}
		size += len(payload)
		if t.MaxBytes > 0 && size > t.MaxBytes {
			return fmt.Errorf("they take more than %d bytes", t.MaxBytes)
		}
		// A Java leader logs closeSession txns that are too large for a Java learner to read.
		if t.MaxBytes > 0 && len(payload) > 2*max(maxBuffer, 1<<20-1) {
			return fmt.Errorf("txn %v takes %d bytes, more than Java reads", zxid, len(payload))
		}
		last = zxid
		packets = wire.AppendPacket(packets, wire.Proposal, zxid, payload)
		packets = wire.AppendPacket(packets, wire.Commit, zxid, nil)
		if len(packets) >= logChunk {
			_, linkErr = to.Write(packets)
			packets = packets[:0]
		}
		return linkErr
	})
	switch {
	case linkErr != nil:
		return linkErr
	case err != nil:
		return fmt.Errorf("%w: %w", ErrDiffFailed, err)
	case last != t.Through:
		return fmt.Errorf("%w: the log ends at %v, before %v", ErrDiffFailed, last, t.Through)
	case len(packets) > 0:
		_, linkErr = to.Write(packets)
	}
	return linkErr
}
