package shared

import (
	"math"
	"sync/atomic"

	"rookery/internal/disk/vfs"
	"rookery/pipeline/message"
)

const (
	// A volume is short of space below its margin: a quarter of its size, and at most
	// usualMargin or what marginSnapshots snapshots take, if that is more.
	usualMargin     = 1 << 30
	marginSnapshots = 4
	// leastStep keeps a volume that is all but full from being measured for every write.
	leastStep = 64 << 10
)

// Space is what follows from the last measurement of the disk.
//
// While space is short, snapshots come early and a purge follows each. If the log gains on
// them even so, it waits for a snapshot and a purge, and the writers wait with it.
type Space struct {
	// NeverPurge is an explicit autopurge.purgeInterval=0. Snapshots then keep their usual pace.
	NeverPurge bool
	// SnapshotSize is the snapshot worker's estimate of the next snapshot.
	SnapshotSize atomic.Int64

	SnapshotFree, LogFree       atomic.Int64
	Short, SnapshotWouldStopLog atomic.Bool
	// SnapshotAfter is the amount of log that makes a snapshot due early, and Step the amount between two measurements.
	SnapshotAfter, Step atomic.Int64
}

// Measured takes the free space of the volumes that hold the snapshots and the logs.
func (s *Space) Measured(snapshots, logs vfs.Space) DiskRoom {
	r := DiskRoom{Snapshots: snapshots, Logs: logs, snapshotSize: s.SnapshotSize.Load()}
	s.SnapshotFree.Store(snapshots.Free)
	s.LogFree.Store(logs.Free)
	s.Step.Store(r.Step())
	s.Short.Store(r.IsShort())
	if s.NeverPurge {
		return r
	}
	after := int64(math.MaxInt64)
	if r.LogsAreShort(0) {
		after = max(r.margin(logs)/8, r.snapshotSize/4)
	}
	s.SnapshotAfter.Store(after)
	s.SnapshotWouldStopLog.Store(r.forLogs() < 0)
	return r
}

// DiskRoom is the free space at one moment, set against what the next snapshot needs.
type DiskRoom struct {
	Snapshots, Logs vfs.Space
	snapshotSize    int64
}

func (r DiskRoom) margin(of vfs.Space) int64 {
	return min(of.Total/4, max(usualMargin, marginSnapshots*r.snapshotSize))
}

// forLogs is what the log may take.
func (r DiskRoom) forLogs() int64 {
	if r.Logs.Volume == r.Snapshots.Volume {
		return r.Logs.Free - r.snapshotSize
	}
	return r.Logs.Free
}

// Step is how much may be logged before the next measurement.
func (r DiskRoom) Step() int64 { return max(leastStep, min(r.margin(r.Logs)/16, r.Logs.Free/4)) }

// LogsAreShort reports whether that many more bytes would take the log's volume below its margin.
func (r DiskRoom) LogsAreShort(pending int64) bool { return r.forLogs()-pending < r.margin(r.Logs) }

// LogMustWait reports whether they would take it below a quarter of that.
func (r DiskRoom) LogMustWait(pending int64) bool { return r.forLogs()-pending < r.margin(r.Logs)/4 }

// IsShort reports whether either volume is below its margin.
func (r DiskRoom) IsShort() bool {
	return r.LogsAreShort(0) || r.Snapshots.Free-r.snapshotSize < r.margin(r.Snapshots)
}

// SnapshotTrigger says how much log makes the next snapshot due.
type SnapshotTrigger struct {
	// Since is Contents.Logged as it was at the last snapshot.
	Since message.LogVolume
	// The log since then must pass both parts of After, or else AfterBytes alone.
	After      message.LogVolume
	AfterBytes int64
}

// TakeSnapshotTrigger reports whether a snapshot is due. It says so only once for each trigger.
func (s *State) TakeSnapshotTrigger(logged message.LogVolume) bool {
	trigger := s.NextSnapshot.Load()
	if trigger == nil || s.Space.SnapshotWouldStopLog.Load() {
		return false
	}
	grown := logged.Since(trigger.Since)
	isDue := grown.Bytes > min(trigger.AfterBytes, s.Space.SnapshotAfter.Load()) ||
		grown.Txns > trigger.After.Txns && grown.Bytes > trigger.After.Bytes
	return isDue && s.NextSnapshot.CompareAndSwap(trigger, nil)
}
