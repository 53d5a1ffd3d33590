package snapshot

import (
	"testing"
	"time"

	"rookery/internal/testing/memfs"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
)

// afterSlowSnapshot returns a worker whose snapshot at zxid 3 has just ended, and for which another is due.
func afterSlowSnapshot(t *testing.T, took time.Duration) *rig {
	r := withTxns(t, Options{SnapCount: 2})
	r.disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.Write {
			r.clock = took
		}
		return nil
	})
	r.runDue()
	r.disk.SetHook(nil)
	r.write(stagetest.Delete("/a"))
	r.runDue()
	r.wantSnapshots("0", "3")
	return r
}

func TestADueSnapshotWaitsAfterTheLastOne(t *testing.T) {
	for took, end := range map[time.Duration]time.Duration{100 * time.Millisecond: 400 * time.Millisecond, time.Hour: time.Hour + longestPause} {
		r := afterSlowSnapshot(t, took)
		r.clock = end - 1
		r.run()
		r.wantSnapshots("0", "3")
		stagetest.Equal(t, "deadline", r.Deadline(), end)
		r.clock = end
		r.run()
		r.wantSnapshots("0", "3", "4")
	}
}

func TestAnOperatorsSnapshotDoesNotWaitAndStandsForTheDueOne(t *testing.T) {
	r := afterSlowSnapshot(t, time.Minute)
	r.run(message.SaveSnapshot{Zxid: new(jute.Zxid), Call: new(message.Call)})
	r.wantSnapshots("0", "3", "4")
	r.write(stagetest.Delete("/b"))
	r.clock = time.Hour
	r.run()
	r.wantSnapshots("0", "3", "4")
}

func TestADueSnapshotDoesNotWaitWhileTheLogFillsItsVolume(t *testing.T) {
	r := afterSlowSnapshot(t, time.Minute)
	r.state.Space.SnapshotAfter.Store(1 << 20)
	r.run()
	r.wantSnapshots("0", "3", "4")
}
