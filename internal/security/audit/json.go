package audit

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"rookery/internal/jsonlog"
)

// OpenJSON writes to standard error in the format of a server whose log is JSON, since the two share that stream.
func OpenJSON(logger *slog.Logger) *Log {
	l := start(standardError{os.Stderr}, logger)
	l.format = (*Event).appendJSON // The writer reads it only after an event has been recorded.
	return l
}

// appendJSON has the fields of appendLine, and takes them from it, so that the two cannot differ.
// Their values keep that line's escapes, which unlike JSON's can show bytes that are not UTF-8.
func (e *Event) appendJSON(b []byte, now time.Time) []byte {
	record := slog.Record{Time: now, Level: slog.LevelInfo, Message: "audit"}
	if e.Failed {
		record.Level = slog.LevelError
	}
	_, fields, _ := strings.Cut(strings.TrimSuffix(string(e.appendLine(nil, now)), "\n"), ": ")
	for field := range strings.SplitSeq(fields, "\t") {
		name, value, _ := strings.Cut(field, "=")
		record.AddAttrs(slog.String(name, value))
	}
	out := bytes.NewBuffer(b)
	_ = jsonlog.NewHandler(out).Handle(context.Background(), record) // A Buffer cannot fail.
	return out.Bytes()
}
