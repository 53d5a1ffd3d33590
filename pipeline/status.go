package pipeline

import (
	"slices"

	"rookery/internal/model/session"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/frontend"
	"rookery/pipeline/message"
	"rookery/pipeline/snapshot"
	"rookery/pipeline/txnlog"
)

// Mode returns the server's role, or "" while it has none.
func (p *Pipeline) Mode() figures.Mode {
	if service := p.state.Service.Load(); service != nil {
		return service.Mode
	}
	return ""
}

// Ready reports whether the server has a quorum and takes clients.
func (p *Pipeline) Ready() bool {
	service := p.state.Service.Load()
	return service != nil && service.Writes != message.WritesRefused && !service.RefusesClients && p.state.Err() == nil && !p.IsDraining()
}

// Status gathers what the stages have published, and asks none of them anything. Any goroutine may call it.
func (p *Pipeline) Status() figures.Status {
	state, usage, inFlight := p.state, p.reactors.Usage(), p.state.Credits.Reserved()
	status := figures.Status{
		Ready: p.Ready(), Failed: state.Err() != nil, DigestMismatches: state.DigestMismatches.Load(),
		Outstanding: inFlight.Items, LocalSessions: int64(state.Local.Len()), Connections: int64(p.reactors.Conns()),
		Refused: usage.Refused, LimitsReached: []figures.Count{{Label: "connections", Value: usage.Refused}},
	}
	if service := state.Service.Load(); service != nil {
		status.Mode, status.Zxid = service.Mode, service.EpochStart
	}
	if p.audit != nil {
		status.AuditDropped = int64(p.audit.Dropped())
	}

	contents := state.Tree.Read()
	totals, highestCount := contents.Totals(), contents.HighestCount()
	status.Zxid, status.Nodes, status.GlobalSessions = max(status.Zxid, contents.Zxid()), int64(contents.Len()), int64(contents.NumSessions())
	status.DataBytes, status.Ephemerals = totals.Bytes, totals.Ephemerals
	state.Tree.EndRead()

	var undelivered int64
	for _, f := range state.Frontends {
		undelivered += f.Undelivered.Load()
	}
	marks := &state.Watermarks
	status.QueueBytes = []figures.Count{
		{Label: "in_flight", Value: inFlight.Bytes}, {Label: "unapplied", Value: marks.Unapplied.Load()}, {Label: "undelivered", Value: undelivered},
		{Label: "unsent", Value: usage.UnsentBytes}, {Label: "unfinished", Value: usage.UnfinishedBytes},
	}
	applied, committed, durable, appended := marks.Applied.Get(), marks.Committed.Get(), marks.Durable.Get(), marks.Appended.Get()
	status.QueuedTxns = []figures.Count{
		{Label: "log", Value: txnsBetween(durable, appended)},
		{Label: "commit", Value: txnsBetween(committed, durable)},
		{Label: "apply", Value: txnsBetween(applied, min(committed, durable))},
	}

	javaPasswords := frontend.Report(p.frontends, &status)
	sequenced, logged, files := p.sequence.stage.Figures(), p.log.stage.Figures(), p.snapshot.stage.Figures()
	status.Expired = sequenced.ExpiredSessions
	if local := p.localExpiry.stage; local != nil {
		status.Expired += local.Expired()
	}
	status.Stages = figures.Stages{
		Fsyncs: p.fsyncs.Read(), Snapshots: files.Snapshots, Loads: files.Loads, FailedSnapshots: files.FailedSnapshots,
		ProposedBatches: sequenced.BatchSizes, LogBatches: logged.BatchSizes,
	}
	status.QuorumAcks, status.Propagation = state.Timeline.Latencies()
	status.Own = p.ownFigures(&logged, &files, javaPasswords, highestCount)
	status.Own = append(status.Own,
		figures.Figure{Name: "rookery_draining", Value: float64(oneIf(p.IsDraining())), Help: "1 while the server takes no clients and sends its own to the other servers."},
		figures.Figure{
			Name: "rookery_resent_batches_total", Kind: figures.Counter, Value: float64(status.Resent),
			Help: "Runs of one connection's requests that an election left with no txn, and that were sent to the leader again.",
		})
	return status
}

// txnsBetween leaves out those of earlier epochs, whose number the zxids do not show.
func txnsBetween(after, through jute.Zxid) int64 {
	return max(int64(through-max(after, jute.NewZxid(through.Epoch(), 0))), 0)
}

func (p *Pipeline) ownFigures(logged *txnlog.Figures, files *snapshot.Figures, javaPasswords int64, highestCount uint32) []figures.Figure {
	state := p.state
	memory, sessions := state.TreeUse()
	used, isFull := state.Budget.Use(memory, sessions)
	gauge := func(name string, value int64, help string) figures.Figure {
		return figures.Figure{Name: name, Value: float64(value), Help: help}
	}
	counter := func(name string, value int64, help string) figures.Figure {
		return figures.Figure{Name: name, Kind: figures.Counter, Value: float64(value), Help: help}
	}
	return []figures.Figure{
		gauge("rookery_keyed_passwords", oneIf(state.Passwords.Load().ForNew() == session.Keyed), "1 while new sessions get a password that cannot be derived from their id."),
		gauge("rookery_old_password_sessions", javaPasswords, "Connected sessions whose password anyone can derive from their id."),
		gauge("rookery_memory_budget_bytes", state.Budget.Total, "The memory that the server may take."),
		gauge("rookery_memory_used_bytes", used, "The part of the budget that is spoken for. Writes that would take it past the budget are refused."),
		gauge("rookery_memory_full", oneIf(isFull), "1 while there is no room for writes that grow the tree."),
		gauge("rookery_tree_memory_bytes", memory.Needed, "The memory that the znodes and their ACLs need."),
		gauge("rookery_highest_sequence_number", int64(highestCount), "The most sequence numbers that one parent has used. They turn negative after 2147483647."),
		gauge("rookery_data_dir_free_bytes", state.Space.SnapshotFree.Load(), "The free space of the volume that holds dataDir."),
		gauge("rookery_log_dir_free_bytes", state.Space.LogFree.Load(), "The free space of the volume that holds dataLogDir."),
		gauge("rookery_disk_space_short", oneIf(state.Space.Short.Load()), "1 while either volume is short of space."),
		counter("rookery_space_purges_total", files.PurgesForSpace, "Purges that were run because space was short."),
		counter("rookery_space_waits_total", logged.WaitsForSpace, "Times that writes waited for a snapshot and a purge."),
		gauge("rookery_snapshot_bytes", files.LastSize, "The size of the last snapshot written."),
		gauge("rookery_watch_memory_bytes", state.WatchBytes(), "The memory that watches take."),
		gauge("rookery_watch_memory_limit_bytes", state.Budget.WatchLimit(), "The most that watches may take. From three quarters of it, clients with many are refused more."),
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

// Digests returns the tree's checksum after every 128th txn, oldest first.
func (p *Pipeline) Digests() []figures.Digest {
	contents := p.state.Tree.Read()
	defer p.state.Tree.EndRead()
	return slices.Clone(contents.Digests)
}

// Files describes the data directories.
func (p *Pipeline) Files() (files figures.Files, err error) {
	files.SnapshotPath, files.SnapshotZxid, err = p.store.NewestSnapshot()
	if err == nil {
		files.DataBytes, files.LogBytes, err = p.store.DirSizes()
	}
	return files, err
}
