//go:build linux

package main

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"

	"rookery/internal/jsonlog"
)

const (
	// logStallWait is how long Write waits for its line to be read. While the reader
	// stays stalled, later calls do not wait at all.
	logStallWait = 100 * time.Millisecond
	// maxLogBacklog bounds the lines that wait for a stalled reader. Later ones are dropped and counted.
	maxLogBacklog = 1 << 20
)

// bufferedLog keeps a stalled reader of the log from stalling the server, which logs from its reactors and under its locks.
type bufferedLog struct {
	out  io.Writer
	json bool

	mu      sync.Mutex
	backlog []byte
	dropped int
	// written is nil while the backlog is empty. Otherwise it is closed when the backlog has been written.
	written chan struct{}
}

// loggerTo returns a logger that writes this log's format.
func (l *bufferedLog) loggerTo(out io.Writer) *slog.Logger {
	if l.json {
		return slog.New(jsonlog.NewHandler(out))
	}
	return slog.New(slog.NewTextHandler(out, nil))
}

// Write takes one whole line, and never fails.
func (l *bufferedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	if len(l.backlog) < maxLogBacklog {
		l.backlog = append(l.backlog, line...)
	} else {
		l.dropped++
	}
	wasIdle := l.written == nil
	if wasIdle {
		l.written = make(chan struct{})
		go l.drain()
	}
	l.mu.Unlock()
	if wasIdle {
		l.flush(logStallWait)
	}
	return len(line), nil
}

func (l *bufferedLog) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.backlog) > 0 {
		lines := l.backlog
		if l.dropped > 0 {
			marked := bytes.NewBuffer(lines)
			l.loggerTo(marked).Warn("dropped log lines that were not read in time", "count", l.dropped)
			lines = marked.Bytes()
		}
		l.backlog, l.dropped = nil, 0
		l.mu.Unlock()
		_, _ = l.out.Write(lines) // There is nowhere left to report a failure.
		l.mu.Lock()
	}
	close(l.written)
	l.written = nil
}

// flush waits up to limit for the lines so far.
func (l *bufferedLog) flush(limit time.Duration) {
	l.mu.Lock()
	written := l.written
	l.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-time.After(limit):
		}
	}
}
