package txnlog

import (
	"math"

	"rookery/internal/model/txn"
	"rookery/pipeline/message"
)

// spaceCheck keeps the log from filling its volume. The counts are bytes of log.
type spaceCheck struct {
	sinceMeasure, sinceWait int64
	// awaitsRoom lasts from a message.MakeRoom to its answer. The first afterWait batches are then written come what may, since they may yet fit.
	awaitsRoom bool
	afterWait  int
}

// admit returns how many of the waiting batches may be written now. It is zero while the snapshot worker makes room.
func (s *Stage) admit(out *Out) (count int) {
	check := &s.space
	switch {
	case check.awaitsRoom:
		return 0
	case check.afterWait > 0:
		count, check.afterWait = check.afterWait, 0
		return count
	}
	count, size := leadingBatches(s.waiting, math.MaxInt64)
	if space := &s.state.Space; check.sinceMeasure+size > space.Step.Load() && !space.NeverPurge {
		check.sinceMeasure = 0
		out.ToSnapshot = append(out.ToSnapshot, message.CheckSpace{})
		if room := space.Measured(s.disk.Space()); room.LogsAreShort(size) {
			s.disk.Roll() // Only whole files can be purged, and never the newest.
			count, size = leadingBatches(s.waiting, room.Step())
			// On a volume that others have filled, a wait frees only what was logged since the last.
			if room.LogMustWait(size) && check.sinceWait+size > room.Logs.Free/4 {
				out.ToSnapshot = append(out.ToSnapshot, message.MakeRoom{Pending: size})
				s.figures.Update(func(f *Figures) { f.WaitsForSpace++ })
				check.sinceWait, check.awaitsRoom = 0, true
				check.afterWait, count = count, 0
			}
		}
	}
	check.sinceMeasure += size
	check.sinceWait += size
	return count
}

// leadingBatches counts the batches that fit in limit bytes, and at least one.
func leadingBatches(batches []*txn.Batch, limit int64) (count int, size int64) {
	for count < len(batches) && (count == 0 || size+int64(batches[count].Size()) <= limit) {
		size += int64(batches[count].Size())
		count++
	}
	return count, size
}
