// Package admin answers operators' questions about a running server, in the
// shapes that ZooKeeper's tools parse.
package admin

import (
	"sync/atomic"
	"time"

	"rookery/jute"
)

// Mode is a server's role while it serves.
type Mode string

// The modes, as srvr shows them.
const (
	Standalone Mode = "standalone"
	Leader     Mode = "leader"
	Follower   Mode = "follower"
	Observer   Mode = "observer"
	ReadOnly   Mode = "read-only"
)

// Status is a server at one moment. Mode is empty while it does not serve.
type Status struct {
	Mode                                   Mode
	Zxid                                   jute.Zxid
	Nodes, Connections                     int
	Outstanding, Watches, DigestMismatches int64

	received, sent, answered, totalMicros int64
	fastest, slowest                      time.Duration
}

// Traffic counts one reactor's messages. One goroutine writes it and any may read it.
type Traffic struct {
	received, sent, answered atomic.Int64
	fastest, slowest         atomic.Int64
	totalMicros              atomic.Int64
}

// Received counts requests.
func (t *Traffic) Received(count int64) { t.received.Add(count) }

// Sent counts replies and notifications.
func (t *Traffic) Sent(count int64) { t.sent.Add(count) }

// Answered records requests that were answered together.
func (t *Traffic) Answered(count int64, latency time.Duration) {
	if first := t.answered.Add(count) == count; first || int64(latency) < t.fastest.Load() {
		t.fastest.Store(int64(latency))
	}
	if int64(latency) > t.slowest.Load() {
		t.slowest.Store(int64(latency))
	}
	t.totalMicros.Add(count * latency.Microseconds())
}

// AddTo adds the counts to status.
func (t *Traffic) AddTo(status *Status) {
	status.received += t.received.Load()
	status.sent += t.sent.Load()
	answered := t.answered.Load()
	if fastest := time.Duration(t.fastest.Load()); answered > 0 && (status.answered == 0 || fastest < status.fastest) {
		status.fastest = fastest
	}
	status.answered += answered
	status.slowest = max(status.slowest, time.Duration(t.slowest.Load()))
	status.totalMicros += t.totalMicros.Load()
}

func (s *Status) averageMillis() float64 {
	return float64(s.totalMicros) / 1000 / float64(max(s.answered, 1))
}
