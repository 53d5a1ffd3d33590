package shared_test

import (
	"cmp"
	"math"
	"testing"
	"time"

	"rookery/internal/disk/vfs"
	"rookery/internal/model/tree"
	"rookery/internal/testing/stagetest"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

const mib = 1 << 20

func TestFrontendsLeaveALineInTheOrderInWhichTheyJoined(t *testing.T) {
	var line shared.Line
	stagetest.Equal(t, "first of an empty line", line.First(), -1)
	for _, frontend := range []int32{0, 2, 1} {
		line.Join(frontend)
	}
	line.Short.Store(true)
	line.Leave()
	line.Join(0)
	stagetest.Equal(t, "short after a round", line.Short.Load(), false)
	for _, want := range []int32{2, 1, 0, -1} {
		stagetest.Equal(t, "first", line.First(), want)
		line.Leave()
	}
}

// A budget of 128 MiB has 32 MiB for znodes, 4 MiB for their idle space, and 8 MiB for sessions of 6 KiB.
const total, share, idleShare, sessionsInShare = 128 * mib, 32 * mib, 4 * mib, 1365

func TestRoomForTheTree(t *testing.T) {
	for _, tt := range []struct {
		name     string
		idle     int64
		sessions int
		want     int64
	}{
		{"an empty server has the whole share", 0, 0, share},
		{"so has one at its allowances", idleShare, sessionsInShare, share},
		{"idle space past its allowance costs half", idleShare + 2*mib, 0, share - mib},
		{"so do sessions", 0, 2048, share - 2*mib},
	} {
		t.Run(tt.name, func(t *testing.T) {
			budget := shared.Budget{Total: total}
			stagetest.Equal(t, "room", budget.RoomForTree(tree.Memory{Idle: tt.idle}, tt.sessions), tt.want)
		})
	}
}

func TestRoomForSessions(t *testing.T) {
	for _, tt := range []struct {
		name     string
		needed   int64
		sessions int
		want     bool
	}{
		{"their own share is kept, however large the tree", total, sessionsInShare, true},
		{"but no more", total, sessionsInShare + 1, false},
		{"they borrow until the tree is a sixteenth over", share, 2048, true},
		{"and no further", share + 1, 2048, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			budget := shared.Budget{Total: total}
			stagetest.Equal(t, "holds", budget.HoldsSessions(tree.Memory{Needed: tt.needed}, tt.sessions), tt.want)
		})
	}
}

func TestWhenTheBudgetIsFull(t *testing.T) {
	for _, tt := range []struct {
		name                         string
		needed, refused, live, limit int64
		want                         bool
	}{
		{name: "a small write still fits", needed: share - 1024},
		{name: "it does not", needed: share - 1023, want: true},
		{name: "the last refused write still does not", needed: share - mib, refused: mib + 1, want: true},
		{name: "the heap is at seven eighths", live: 70 * mib, limit: 80 * mib},
		{name: "the heap is past that", live: 70*mib + 1, limit: 80 * mib, want: true},
		{name: "but holds only the tree and one copy", needed: 8 * mib, live: 8*mib + share, limit: share},
		{name: "the heap is a host program's", live: total},
	} {
		t.Run(tt.name, func(t *testing.T) {
			budget := shared.Budget{Total: total, Heap: func() (int64, int64) { return tt.live, tt.limit }}
			budget.Refused.Store(tt.refused)
			used, full := budget.Use(tree.Memory{Needed: tt.needed}, 0)
			stagetest.Equal(t, "full", full, tt.want)
			stagetest.Equal(t, "used", used, shared.BaseBytes+3*tt.needed)
		})
	}
}

func TestOnlyASmallBudgetShrinksAQueue(t *testing.T) {
	for bytes, want := range map[int64]int{total: 8 * mib, 1 << 30: 64 * mib, 1 << 40: 64 * mib} {
		budget := shared.Budget{Total: bytes}
		stagetest.Equal(t, "limit", budget.QueueLimit(64*mib), want)
	}
}

func TestDiskRoom(t *testing.T) {
	volume := func(id uint64, free int64) vfs.Space { return vfs.Space{Volume: id, Total: 64 * mib, Free: free} }
	for _, tt := range []struct {
		name            string
		snapshots, logs vfs.Space
		short, logWaits bool
	}{
		{"a quarter and a snapshot are enough", volume(1, 17*mib), volume(1, 17*mib), false, false},
		{"less is short", volume(1, 17*mib-1), volume(1, 17*mib-1), true, false},
		{"the log goes on at a sixteenth", volume(1, 5*mib), volume(1, 5*mib), true, false},
		{"and waits below it", volume(1, 5*mib-1), volume(1, 5*mib-1), true, true},
		{"a log on its own volume leaves no room for a snapshot", volume(1, 17*mib), volume(2, 16*mib), false, false},
		{"and never waits for the other volume", volume(1, 0), volume(2, 16*mib), true, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var space shared.Space
			space.SnapshotSize.Store(mib)
			room := space.Measured(tt.snapshots, tt.logs)
			stagetest.Want(t, []bool{space.Short.Load(), room.LogMustWait(0)}, tt.short, tt.logWaits)
		})
	}
}

func TestWhenASnapshotIsDue(t *testing.T) {
	for _, tt := range []struct {
		name               string
		txns, bytes, early int64
		wouldStopLog, want bool
	}{
		{name: "txns alone are not enough", txns: 11, bytes: 100},
		{name: "nor are bytes", txns: 10, bytes: 1000},
		{name: "both are", txns: 11, bytes: 101, want: true},
		{name: "so are bytes past the limit", bytes: 1001, want: true},
		{name: "short space brings it forward", bytes: 51, early: 50, want: true},
		{name: "unless it would take the log's last room", bytes: 1001, wouldStopLog: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			state := stagetest.NewState(t)
			state.NextSnapshot.Store(&shared.SnapshotTrigger{Since: message.LogVolume{Txns: 5, Bytes: 5}, After: message.LogVolume{Txns: 10, Bytes: 100}, AfterBytes: 1000})
			state.Space.SnapshotAfter.Store(cmp.Or(tt.early, math.MaxInt64))
			state.Space.SnapshotWouldStopLog.Store(tt.wouldStopLog)
			logged := message.LogVolume{Txns: 5 + tt.txns, Bytes: 5 + tt.bytes}
			stagetest.Want(t, []bool{state.TakeSnapshotTrigger(logged), state.TakeSnapshotTrigger(logged)}, tt.want, false)
		})
	}
}

func TestAFrontendGetsItsResultsBeforeItSeesTheTree(t *testing.T) {
	state := stagetest.NewState(t)
	state.Frontends[0].Watches.Store(1)
	stagetest.Apply(t, state, stagetest.Next(state, stagetest.Create("/a")))
	var delivered []string
	state.Tree.ReadInOrder(state.Frontends[0], func() { delivered = stagetest.Posted(state, 0) })
	state.Tree.EndReadInOrder(state.Frontends[0])
	stagetest.Want(t, delivered, "created /a", "children of /")
}

func TestAWarningComesInABurstAndThenAtIntervals(t *testing.T) {
	warning := shared.Warning{Burst: 2}
	var got []bool
	for _, now := range []time.Duration{0, 0, 0, 10*time.Second - 1, 10 * time.Second, 10 * time.Second} {
		got = append(got, warning.Allow(now))
	}
	stagetest.Want(t, got, true, true, false, false, true, false)
}
