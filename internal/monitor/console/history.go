package console

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

const (
	// Step is the time between two Points.
	Step      = 10 * time.Second
	maxPoints = int(time.Hour / Step)
	// maxEvents is for each kind, so that snapshots cannot push out elections.
	maxEvents = 10
)

// Point describes the time since the one before. Rates are for a second, and times in milliseconds, or -1 if nothing was timed.
type Point struct {
	At        int64   `json:"at"`
	Reads     float32 `json:"reads"`
	Updates   float32 `json:"updates"`
	ReadP99   float32 `json:"readP99"`
	UpdateP99 float32 `json:"updateP99"`
	FsyncP50  float32 `json:"fsyncP50"`
	FsyncP99  float32 `json:"fsyncP99"`
}

// Event is an election or a snapshot.
type Event struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// History is one server's last hour. It is worked out from the server's figures, so it costs the request path nothing. Any goroutine may call it.
type History struct {
	mu                   sync.Mutex
	points               []Point
	elections, snapshots []Event

	// These are the figures as of the last point.
	at                     time.Time
	reads, updates, fsyncs figures.Distribution
	// These are as of the last event.
	written figures.Tally
	quorum  replication.Counters
}

// Add appends a point. The first call only marks the start.
func (h *History) Add(now time.Time, s *figures.Status, quorum *replication.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.at.IsZero() {
		h.points = keepLast(h.points, maxPoints, h.pointAt(now, s))
	}
	h.at, h.reads, h.updates, h.fsyncs = now, s.Reads, s.Updates, s.Fsyncs
	h.noteEvents(now, s, quorum)
}

// Read returns the points with a provisional one for the present, and the events, oldest first.
func (h *History) Read(now time.Time, s *figures.Status, quorum *replication.Status) (points []Point, elections, snapshots []Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	points = slices.Clone(h.points)
	if !h.at.IsZero() && now.Sub(h.at) >= time.Second {
		points = append(points, h.pointAt(now, s))
	}
	h.noteEvents(now, s, quorum)
	return points, slices.Clone(h.elections), slices.Clone(h.snapshots)
}

func keepLast[T any](list []T, most int, next T) []T {
	return append(slices.Delete(list, 0, max(len(list)+1-most, 0)), next)
}

func (h *History) pointAt(now time.Time, s *figures.Status) Point {
	rate := func(d, earlier *figures.Distribution) float32 {
		return float32(float64(d.Count-earlier.Count) / now.Sub(h.at).Seconds())
	}
	millis := func(q float64, d, earlier *figures.Distribution) float32 {
		if micros := d.Quantile(q, earlier); !math.IsNaN(micros) {
			return float32(micros / 1000)
		}
		return -1
	}
	return Point{
		At: now.UnixMilli(), Reads: rate(&s.Reads, &h.reads), Updates: rate(&s.Updates, &h.updates), ReadP99: millis(0.99, &s.Reads, &h.reads),
		UpdateP99: millis(0.99, &s.Updates, &h.updates),
		FsyncP50:  millis(0.5, &s.Fsyncs, &h.fsyncs), FsyncP99: millis(0.99, &s.Fsyncs, &h.fsyncs),
	}
}

// noteEvents makes one event of all that have happened since the last look.
func (h *History) noteEvents(now time.Time, s *figures.Status, q *replication.Status) {
	if count := s.Snapshots.Count - h.written.Count; count > 0 {
		took := (time.Duration(s.Snapshots.Sum-h.written.Sum) * time.Microsecond).Round(time.Millisecond / 10)
		text := fmt.Sprintf("Wrote a snapshot of %d znodes in %v", s.Nodes, took)
		if count > 1 {
			text = fmt.Sprintf("Wrote %d snapshots in %v", count, took)
		}
		h.snapshots, h.written = keepLast(h.snapshots, maxEvents, Event{now, text}), s.Snapshots.Tally
	}
	if q != nil && q.Uptime > 0 && q.Elections > h.quorum.Elections {
		took := (q.ElectionTime.Sum - h.quorum.ElectionTime.Sum).Round(time.Millisecond)
		text := fmt.Sprintf("Server %d leads epoch %d; the election took %v", q.Leader, q.Epoch, took)
		if count := q.Elections - h.quorum.Elections; count > 1 {
			text = fmt.Sprintf("Server %d leads epoch %d, after %d elections that took %v", q.Leader, q.Epoch, count, took)
		}
		h.elections, h.quorum = keepLast(h.elections, maxEvents, Event{now.Add(-q.Uptime), text}), q.Counters
	}
}
