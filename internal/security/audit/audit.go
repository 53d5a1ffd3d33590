// Package audit writes the log of who changed what, in Java ZooKeeper's format.
//
// A Log is safe for concurrent use. One goroutine writes its lines, so a slow
// disk delays a caller only as Record states. Lines are not synced.
package audit

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/user"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxPendingBytes bounds the lines that wait behind those being written.
	maxPendingBytes = 8 << 20
	// maxWait is how long Record waits for room, and Close for the last lines.
	maxWait = time.Second
)

// Log is an open audit log.
type Log struct {
	out        io.WriteCloser
	logger     *slog.Logger
	serverUser string
	format     func(*Event, []byte, time.Time) []byte
	dropped    atomic.Uint64
	// wake has room for one signal.
	wake, done chan struct{}

	mu      sync.Mutex
	pending []byte
	// taken, if anyone waits for room, is closed when the writer takes pending.
	taken chan struct{}
	// stalled means that a wait has timed out, and the writer has not moved since.
	stalled bool
	closed  bool
}

type standardError struct{ io.Writer }

func (standardError) Close() error { return nil }

// Open appends to the file at path, or to standard error if path is "".
func Open(path string, logger *slog.Logger) (*Log, error) {
	if path == "" {
		return start(standardError{os.Stderr}, logger), nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("audit log: %w", err)
	}
	return start(file, logger), nil
}

func start(out io.WriteCloser, logger *slog.Logger) *Log {
	l := &Log{out: out, format: (*Event).appendLine, logger: logger, serverUser: strconv.Itoa(os.Getuid()), wake: make(chan struct{}, 1), done: make(chan struct{})}
	// A container's user often has no name.
	if current, err := user.Current(); err == nil {
		l.serverUser = current.Username
	}
	go l.write()
	return l
}

// ServerUser is the user of the events that no client asked for.
func (l *Log) ServerUser() string { return l.serverUser }

// Dropped counts the events that were lost to a stalled or failed write.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Started records that the server is up.
func (l *Log) Started() { l.Record(Event{User: l.serverUser, Operation: serverStart}) }

// Record queues event, and keeps no part of it. If the queue is full it waits up
// to maxWait. After that, events are dropped at once until a write finishes.
func (l *Log) Record(event Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) >= maxPendingBytes && !l.stalled {
		l.awaitRoom()
	}
	if len(l.pending) >= maxPendingBytes || l.closed {
		l.dropped.Add(1)
		return
	}
	l.pending = l.format(&event, l.pending, time.Now())
	l.signal()
}

func (l *Log) awaitRoom() {
	if l.taken == nil {
		l.taken = make(chan struct{})
	}
	taken := l.taken
	l.mu.Unlock()
	select {
	case <-taken:
	case <-time.After(maxWait):
	}
	l.mu.Lock()
	l.stalled = l.stalled || l.taken == taken
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// take swaps spare for the pending lines.
func (l *Log) take(spare []byte) (lines []byte, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken != nil {
		close(l.taken)
	}
	lines, l.pending, l.taken, l.stalled = l.pending, spare[:0], nil, false
	return lines, l.closed
}

func (l *Log) write() {
	defer close(l.done)
	defer l.out.Close()
	var lines []byte
	var marked uint64 // The number of dropped events that the log has already reported.
	var failing, torn bool
	put := func(b []byte) (lost int) {
		if torn {
			b, lost = append([]byte{'\n'}, b...), -1
		}
		n, err := l.out.Write(b)
		if n > 0 {
			torn, lost = b[n-1] != '\n', 0
		}
		if err != nil && !failing {
			l.logger.Error("cannot write the audit log; events are being lost", "error", err)
		}
		failing = err != nil
		return lost + bytes.Count(b[n:], []byte{'\n'})
	}
	for last := false; !last; {
		<-l.wake
		lines, last = l.take(lines)
		if len(lines) > 0 {
			l.dropped.Add(uint64(put(lines)))
		}
		if dropped := l.dropped.Load(); dropped > marked && !failing {
			gap := Event{User: l.serverUser, Operation: eventsDropped, Failed: true, dropped: dropped - marked}
			if put(l.format(&gap, nil, time.Now())) == 0 {
				marked = dropped
			}
		}
	}
}

// Close records that the server stops, and waits up to maxWait for the last lines.
func (l *Log) Close() error {
	l.Record(Event{User: l.serverUser, Operation: serverStop})
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.signal()
	select {
	case <-l.done:
		return nil
	case <-time.After(maxWait):
		return fmt.Errorf("audit log: the last lines were not written within %v", maxWait)
	}
}
