package console

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxWarnings     = 20
	maxWarningBytes = 1024
)

// Warning is the latest of the log's lines with one message.
type Warning struct {
	At      time.Time `json:"at"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
	Details string    `json:"details"`
	Count   int       `json:"count"`
}

// Warnings keeps the latest of the log's. Any goroutine may call it.
type Warnings struct {
	mu   sync.Mutex
	list []Warning
}

// Add passes over a line below a warning's level.
func (w *Warnings) Add(line slog.Record) {
	if line.Level < slog.LevelWarn {
		return
	}
	var details []string
	for attr := range line.Attrs {
		details = append(details, attr.String())
	}
	clip := func(text string) string { return strings.Clone(text[:min(len(text), maxWarningBytes)]) }
	next := Warning{At: line.Time, Level: line.Level.String(), Message: clip(line.Message), Details: clip(strings.Join(details, " ")), Count: 1}

	w.mu.Lock()
	defer w.mu.Unlock()
	if index := slices.IndexFunc(w.list, func(old Warning) bool { return old.Message == next.Message }); index >= 0 {
		next.Count += w.list[index].Count
		w.list = slices.Delete(w.list, index, index+1)
	}
	w.list = keepLast(w.list, maxWarnings, next)
}

// List returns them, oldest first. Details name clients and paths, and some messages name files or settings. So unless they
// are asked for in full, each has only the start of its message.
func (w *Warnings) List(inFull bool) []Warning {
	w.mu.Lock()
	defer w.mu.Unlock()
	list := slices.Clone(w.list)
	for i := 0; i < len(list) && !inFull; i++ {
		list[i].Details = ""
		if end := strings.IndexAny(list[i].Message, `:;=/\"`); end >= 0 {
			list[i].Message = list[i].Message[:end] + "…"
		}
	}
	return list
}
