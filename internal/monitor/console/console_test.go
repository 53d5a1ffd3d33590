package console

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

func TestHistoryKeepsAnHour(t *testing.T) {
	var h History
	var s figures.Status
	now, q := time.UnixMilli(0), &replication.Status{Leader: 2, Epoch: 7}
	for range 2 * maxPoints {
		h.Add(now, &s, q)
		now = now.Add(Step)
		s.Reads.Add(1000, 50)
		s.Snapshots.Add(2000, 1)
	}
	q.Elections, q.Uptime, q.ElectionTime.Sum = 1, time.Second, 14*time.Millisecond
	points, elections, snapshots := h.Read(now, &s, q)
	want := Point{At: now.UnixMilli(), Reads: 5, ReadP99: 1, UpdateP99: -1, FsyncP50: -1, FsyncP99: -1}
	if len(points) != maxPoints+1 || points[maxPoints] != want || points[0].At != now.Add(-time.Hour).UnixMilli() {
		t.Errorf("%d points, from %+v to %+v", len(points), points[0], points[len(points)-1])
	}
	if want := (Event{now.Add(-time.Second), "Server 2 leads epoch 7; the election took 14ms"}); len(elections) != 1 || elections[0] != want || len(snapshots) != maxEvents {
		t.Errorf("elections are %v, and snapshots %v", elections, snapshots)
	}
}

func TestWarningsAreBoundedAndShowDetailsOnlyInFull(t *testing.T) {
	var w Warnings
	add := func(level slog.Level, message string) {
		line := slog.NewRecord(time.Time{}, level, message, 0)
		line.Add("path", "/private")
		w.Add(line)
	}
	for i := range 2 * maxWarnings {
		add(slog.LevelWarn, fmt.Sprint("warning ", i))
		add(slog.LevelError, "cannot read /private/key.jks")
		add(slog.LevelInfo, "fine")
	}
	full, brief := w.List(true), fmt.Sprint(w.List(false))
	if last := full[len(full)-1]; len(full) != maxWarnings || last.Count != 2*maxWarnings || last.Details != "path=/private" || strings.Contains(brief, "private") {
		t.Errorf("got %v and %v", full, brief)
	}
}
