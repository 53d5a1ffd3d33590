//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"rookery/internal/adminsocket"
	"rookery/internal/config"
	"rookery/internal/disk/dryrun"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/pipeline"
)

// dataAttempts is how often the data of a running server is read before a failure is believed. A purge,
// a sync or Java's unfinished snapshot can make one reading fail, but not every one.
const dataAttempts = 3

// Report is what Check has found.
type Report struct {
	// WouldStart says that Start would succeed, once any server in Running has stopped.
	WouldStart bool `json:"wouldStart"`
	// InvalidSettings says that Start would fail with ErrConfig.
	InvalidSettings bool `json:"invalidSettings"`
	// Problems stop the start, or keep a server that has started from serving.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// Role is the server's place in its ensemble, in words. It and the rest are empty if the settings cannot be read.
	Role string `json:"role,omitempty"`
	// Running describes a server that has this one's ports or data now.
	Running string        `json:"running,omitempty"`
	Ports   []CheckedPort `json:"ports,omitempty"`
	// Data is nil if the server would refuse it.
	Data *CheckedData `json:"data,omitempty"`
	// Differences are those from Java ZooKeeper that bear on these settings.
	Differences []string `json:"differences,omitempty"`

	lockHolder int
}

// CheckedData is the tree that a server would start with.
type CheckedData struct {
	Zxid              string `json:"zxid"`
	Znodes            int64  `json:"znodes"`
	Sessions          int64  `json:"sessions"`
	MemoryUsedBytes   int64  `json:"memoryUsedBytes"`
	MemoryBudgetBytes int64  `json:"memoryBudgetBytes"`
}

// Check says what Start would do with options, and changes nothing. It reads the settings and recovers the data
// with the code of a real start, on a file system that keeps its changes in memory. It talks to no other member.
func Check(ctx context.Context, options Options) *Report {
	r := &Report{WouldStart: true, Problems: []string{}, Warnings: []string{}}
	settings, err := options.read()
	if err != nil {
		r.WouldStart, r.InvalidSettings = false, true
		r.Problems = strings.Split(strings.TrimPrefix(err.Error(), ErrConfig.Error()+": "), "\n")
		return r
	}
	r.Role, r.Warnings = describeRole(settings), append(r.Warnings, settings.Warnings...)
	ports := probePorts(ctx, settings)
	running := findRunning(ctx, settings, ports)

	data := rehearse(settings)
	for attempt := 1; attempt < dataAttempts && len(data.Problems) > 0 && (running != nil || data.lockHolder != 0); attempt++ {
		data = rehearse(settings)
	}
	r.WouldStart, r.InvalidSettings, r.Data, r.Running = data.WouldStart, data.InvalidSettings, data.Data, data.Running
	r.Problems, r.Warnings = append(r.Problems, data.Problems...), append(r.Warnings, data.Warnings...)
	if running != nil {
		r.Running = running.String()
	}
	r.judgePorts(ports, freedByStop(ports[0], running != nil, data.lockHolder))
	r.Differences = differencesFromJava(settings, running)
	return r
}

func (r *Report) refuse(format string, args ...any) {
	r.WouldStart, r.Problems = false, append(r.Problems, fmt.Sprintf(format, args...))
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func describeRole(c *config.Config) string {
	if c.Ensemble == nil {
		return "standalone"
	}
	role, voters := "a voter", len(c.Ensemble.Members.Voters())
	if ownLine(c).Observer {
		role = "an observer"
	}
	return fmt.Sprintf("server %d, %s; voters: %d, observers: %d", c.ServerID, role, voters, len(c.Ensemble.Members.Members)-voters)
}

// rehearse opens the pipeline as start does, and reports on all that depends on files.
func rehearse(settings *config.Config) *Report {
	r, files, log := &Report{WouldStart: true}, dryrun.New(), new(findings)
	defer files.Close()
	quiet := *settings
	quiet.Audit = false // The audit log does not go through files.
	p, err := pipeline.Open(pipeline.Options{Config: &quiet, FS: files, Logger: slog.New(log.handler())})
	if err == nil {
		r.describeData(p.Status())
		r.checkRecovery(settings, p)
		err = p.Close()
	}
	r.Problems, r.Warnings = append(r.Problems, log.errors...), append(r.Warnings, log.warnings...)
	if err != nil {
		r.refuse("%v", err)
	}
	r.lockHolder = files.LockHolder()
	if r.lockHolder != 0 {
		r.Running = fmt.Sprintf("process %d holds the lock on the data", r.lockHolder)
	}
	r.checkOtherFiles(settings, files)
	return r
}

func (r *Report) describeData(status figures.Status) {
	own := func(name string) int64 {
		return int64(status.Own[slices.IndexFunc(status.Own, func(f figures.Figure) bool { return f.Name == name })].Value)
	}
	r.Data = &CheckedData{
		Zxid: status.Zxid.String(), Znodes: status.Nodes, Sessions: status.GlobalSessions,
		MemoryUsedBytes: own("rookery_memory_used_bytes"), MemoryBudgetBytes: own("rookery_memory_budget_bytes"),
	}
	if own("rookery_memory_full") != 0 {
		r.Problems = append(r.Problems, "the tree fills the memory budget, so writes that grow it would be refused; add memory, or raise rookery.maxMemoryBytes")
	}
}

// checkRecovery finds what would stop a voter before its first election.
func (r *Report) checkRecovery(c *config.Config, p *pipeline.Pipeline) {
	if c.Ensemble == nil || ownLine(c).Observer {
		return
	}
	replica := p.Replica()
	if _, current := replica.Epochs(); replica.Recovery().LeavesBehind(replica.History().Last(), current) {
		r.refuse("%v", replication.ErrLeftBehind)
	}
}

// checkOtherFiles covers what a server writes outside its storage, or only once it serves.
func (r *Report) checkOtherFiles(c *config.Config, files *dryrun.FS) {
	if c.Audit && c.AuditFile != "" {
		if err := files.MayWrite(c.AuditFile); err != nil {
			r.refuse("audit log: %v", err)
		}
	}
	if c.Admin.SocketAsked && c.Admin.Socket != "" {
		if err := errors.Join(files.MayCreateIn(filepath.Dir(c.Admin.Socket)), adminsocket.CheckPath(c.Admin.Socket)); err != nil {
			r.refuse("admin socket: %v", err)
		}
	}
	if c.Ensemble != nil && c.Reconfig {
		if err := files.MayCreateIn(filepath.Dir(c.Ensemble.File)); err != nil {
			r.InvalidSettings = r.WouldStart
			r.refuse("with reconfigEnabled the server must be able to write in the folder of its config file: %v", err)
		}
	}
	for _, dir := range slices.Compact([]string{filepath.Join(c.DataDir, "version-2"), filepath.Join(c.DataLogDir, "version-2")}) {
		if err := files.MayCreateIn(dir); err != nil && r.Data != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("the server could not store a write: %v", err))
		}
		if info, err := os.Stat(dir); err == nil && os.Geteuid() == 0 && info.Sys().(*syscall.Stat_t).Uid != 0 {
			r.warn("%s belongs to user %d, and root may do what that user may not; run the check as the server's user", dir, info.Sys().(*syscall.Stat_t).Uid)
		}
	}
}

// findings keeps the warnings and errors that a start would log.
type findings struct {
	mu               sync.Mutex
	warnings, errors []string
}

func (f *findings) handler() slog.Handler { return findingsHandler{findings: f} }

type findingsHandler struct {
	*findings
	attributes []slog.Attr
}

func (findingsHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}
func (h findingsHandler) WithGroup(string) slog.Handler { return h }

func (h findingsHandler) WithAttrs(more []slog.Attr) slog.Handler {
	return findingsHandler{h.findings, slices.Concat(h.attributes, more)}
}

func (h findingsHandler) Handle(_ context.Context, record slog.Record) error {
	record = record.Clone()
	record.AddAttrs(h.attributes...)
	var details []string
	for attribute := range record.Attrs {
		details = append(details, attribute.Key+": "+attribute.Value.String())
	}
	text := "the start would log: " + record.Message
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if record.Level >= slog.LevelError {
		h.errors = append(h.errors, text)
	} else {
		h.warnings = append(h.warnings, text)
	}
	return nil
}
