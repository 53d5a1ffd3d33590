// Package txnlog is the stage that makes txns durable. It is group commit with no
// timer: it writes and syncs whatever has arrived, while the next group gathers.
//
// Step blocks in the file system, and nowhere else.
package txnlog

import (
	"fmt"
	"math"
	"slices"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/internal/mpsc"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Disk is the part of the store that belongs to this stage.
type Disk interface {
	// Append returns once the txns are durable.
	Append([]*txn.Batch) error
	// Roll makes the next Append start a new file.
	Roll()
	Space() (snapshots, logs vfs.Space)
}

// Out is what one Step has to tell the other stages.
type Out struct {
	// Durable are batches that have just been synced, with their references, and Txns counts their txns.
	Durable []*txn.Batch
	Txns    int
	// ToSnapshot asks the snapshot worker to see to the free space.
	ToSnapshot []message.ForSnapshot
	// Flushed counts the calls of Flush that are now done.
	Flushed int
	Failure error
}

// Figures are what the stage publishes.
type Figures struct {
	// BatchSizes counts the txns of each sync.
	BatchSizes    figures.Distribution
	WaitsForSpace int64
}

// Stage is the log. Any goroutine may call Append, Flush, RoomMade and Figures.
type Stage struct {
	state   *shared.State
	disk    Disk
	inbox   mpsc.Queue[input]
	figures shared.Published[Figures]

	taken []input
	// waiting are the batches that have not been written. flushes are done once there are none.
	waiting []*txn.Batch
	flushes int
	space   spaceCheck
}

type input struct {
	batch           *txn.Batch
	flush, roomMade bool
}

// New returns an idle stage.
func New(state *shared.State, disk Disk) *Stage {
	return &Stage{state: state, disk: disk, space: spaceCheck{sinceWait: math.MaxInt64 / 2}}
}

// Append takes over a reference to a sealed batch. One goroutine at a time calls it, in the order of the zxids.
func (s *Stage) Append(batch *txn.Batch) {
	s.state.Watermarks.Appended.Set(batch.Last)
	s.state.Watermarks.Unapplied.Add(int64(batch.Weight()))
	s.inbox.Push(input{batch: batch})
}

// Flush asks for a report once everything appended so far is durable, or has failed.
func (s *Stage) Flush() { s.inbox.Push(input{flush: true}) }

// RoomMade is the snapshot worker's answer to message.MakeRoom.
func (s *Stage) RoomMade() { s.inbox.Push(input{roomMade: true}) }

// Figures returns a copy of what the stage has published.
func (s *Stage) Figures() Figures { return s.figures.Read() }

// Step writes and syncs one group.
func (s *Stage) Step(out *Out) message.Progress {
	s.collect()
	if s.state.Err() != nil {
		s.waiting = nil
	}
	if len(s.waiting) > 0 {
		count := s.admit(out)
		if count == 0 {
			return message.Blocked
		}
		s.write(s.waiting[:count], out)
		s.waiting = slices.Delete(s.waiting, 0, count)
	}
	// After a failure the next Step answers the flushes, when the driver has recorded it.
	if len(s.waiting) > 0 || out.Failure != nil {
		return message.More
	}
	out.Flushed, s.flushes = s.flushes, 0
	return message.Idle
}

func (s *Stage) collect() {
	s.taken = s.inbox.Drain(s.taken)
	for _, in := range s.taken {
		switch {
		case in.batch != nil:
			s.waiting = append(s.waiting, in.batch)
		case in.flush:
			s.flushes++
		case in.roomMade:
			s.space.awaitsRoom = false
		}
	}
}

func (s *Stage) write(group []*txn.Batch, out *Out) {
	if err := s.disk.Append(group); err != nil {
		// After a failed fsync the kernel may have dropped the pages, so a retry would prove nothing.
		out.Failure = fmt.Errorf("writing the transaction log: %w", err)
		return
	}
	s.state.Watermarks.Durable.Set(group[len(group)-1].Last)
	out.Durable = append(out.Durable, group...)
	for _, batch := range group {
		out.Txns += batch.Count
	}
	s.figures.Update(func(f *Figures) { f.BatchSizes.Add(int64(out.Txns), 1) })
}
