//go:build linux

package server

import (
	"context"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"rookery/internal/monitor/admin"
)

var logLevels = []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}

// leveledHandler lets an operator overrule the level of the logger that the server was given, and the console see its lines.
type leveledHandler struct {
	slog.Handler
	// level holds nil until an operator sets one.
	level *atomic.Pointer[slog.Level]
	note  func(slog.Record)
}

func (s *Server) wrapLogger(given *slog.Logger) *slog.Logger {
	// The monitor needs this logger, and is made before anything uses it.
	return slog.New(leveledHandler{given.Handler(), &s.logLevel, func(line slog.Record) { s.monitor.NoteLogLine(line) }})
}

func (h leveledHandler) Handle(ctx context.Context, line slog.Record) error {
	h.note(line)
	return h.Handler.Handle(ctx, line)
}

func (h leveledHandler) Enabled(ctx context.Context, level slog.Level) bool {
	if least := h.level.Load(); least != nil {
		return level >= *least
	}
	return h.Handler.Enabled(ctx, level)
}

func (h leveledHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h leveledHandler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}

func (s *Server) setLogLevel(ctx context.Context, arguments url.Values) (admin.Outcome, error) {
	if arguments.Has("level") {
		given := arguments.Get("level")
		index := slices.IndexFunc(logLevels, func(level slog.Level) bool { return strings.EqualFold(level.String(), given) })
		if index < 0 {
			return admin.Outcome{}, admin.BadArgument("the level is debug, info, warn or error, not %.64q", given)
		}
		s.logLevel.Store(&logLevels[index])
	}
	name := "off"
	if index := slices.IndexFunc(logLevels, func(level slog.Level) bool { return s.logger.Enabled(ctx, level) }); index >= 0 {
		name = strings.ToLower(logLevels[index].String())
	}
	return admin.Outcome{Message: "The log level is " + name + ".", Fields: map[string]any{"level": name}}, nil
}
