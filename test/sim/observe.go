package sim

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"rookery/internal/monitor/figures"
)

// countFigures adds what a process has counted to the rare paths reached. It comes last in the life of each.
func (in *instance) countFigures() {
	if in.pipeline == nil {
		return
	}
	w, status := in.world, in.pipeline.Status()
	w.addCounts("disconnect: ", status.Disconnects)
	w.addCounts("limit: ", status.LimitsReached)
	for _, figure := range status.Own {
		if figure.Kind == figures.Counter && figure.Value > 0 {
			w.reached[figure.Name] += int(figure.Value)
		}
	}
	if status.DigestMismatches > 0 {
		w.failf("%w: %v has found its digest wrong", errDiverged, in.server)
	}
}

// countPauses looks now and then, as monitoring does, at why connections are not being read.
func (in *instance) countPauses() {
	for w := in.world; w.phase == storm && !in.isStopping; in.sleep(w.upTo(tick)) {
		w.addCounts("pause: ", in.pipeline.Pauses())
	}
}

func (w *world) addCounts(family string, counts []figures.Count) {
	for _, c := range counts {
		if c.Value > 0 {
			w.reached[family+c.Label] += int(c.Value)
		}
	}
}

// logHandler counts a server's log messages, and takes an error for a violation unless the disk explains it.
type logHandler struct{ instance *instance }

// preemptionLevel lets a planted fault open a gap in the middle of a Step, by logging at that level.
const preemptionLevel slog.Level = -100

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	if level == preemptionLevel {
		h.instance.Yield()
		return false
	}
	return !h.instance.dead && (level >= slog.LevelInfo || h.instance.world.logs != nil)
}

func (h logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h logHandler) WithGroup(string) slog.Handler      { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	in, w := h.instance, h.instance.world
	path := "log: " + record.Message
	var details strings.Builder
	isExplained := false
	for attr := range record.Attrs {
		if attr.Key == "error" {
			err, _ := attr.Value.Any().(error)
			isExplained = isDiskError(err)
		}
		if attr.Key == "sync" || attr.Key == "mode" {
			path += " " + attr.Value.String()
		}
		if w.logs != nil || record.Level >= slog.LevelError {
			fmt.Fprintf(&details, " %v", attr)
		}
	}
	if path == "log: syncing with the leader SNAP" {
		in.server.snapAt = w.now
	}
	w.count(path)
	w.logf("%v: %v %s%s", in.server, record.Level, record.Message, &details)
	if record.Level >= slog.LevelError && !isExplained {
		w.failf("%w: %v logs the error %q%s", errService, in.server, record.Message, &details)
	}
	return nil
}

// describe is for a run that is stuck.
func (w *world) describe() string {
	var text strings.Builder
	for _, s := range w.servers {
		status := s.status()
		fmt.Fprintf(&text, "\n%v: mode %q, zxid %v, %d requests outstanding", s, status.Mode, status.Zxid, status.Outstanding)
	}
	for _, c := range w.clients {
		if conn := c.connection; conn != nil {
			fmt.Fprintf(&text, "\n%s: at %v, established %t, %d requests unanswered", c.name, conn.server, conn.isEstablished(), conn.unanswered())
		}
	}
	return text.String()
}
