package admin

import (
	"math"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/release"
	"rookery/internal/replication"
)

// These divide a recorded value into the unit shown.
const (
	asIs   = 1
	millis = 1000
)

type figureList []figures.Figure

func (l *figureList) gauge(name string, value int64, help string) {
	*l = append(*l, figures.Figure{Name: name, Help: help, Kind: figures.Gauge, Value: float64(value)})
}

func (l *figureList) counter(name string, value int64, help string) {
	*l = append(*l, figures.Figure{Name: name, Help: help, Kind: figures.Counter, Value: float64(value)})
}

func (l *figureList) family(kind figures.Kind, name, label string, counts []figures.Count, help string) {
	for _, c := range counts {
		*l = append(*l, figures.Figure{Name: name, Help: help, Kind: kind, Label: label, LabelValue: c.Label, Value: float64(c.Value)})
	}
}

func summaryOf(name string, t figures.Tally, unit float64, help string) figures.Figure {
	return figures.Figure{
		Name: name, Help: help, Kind: figures.Summary,
		Count: t.Count, Value: float64(t.Sum) / unit, Min: float64(t.Min) / unit, Max: float64(t.Max) / unit,
	}
}

func (l *figureList) summary(name string, now, earlier *figures.Distribution, unit float64, help string) {
	f := summaryOf(name, now.Tally, unit, help)
	f.Quantiles = map[float64]float64{}
	for _, q := range []float64{0.5, 0.9, 0.95, 0.99, 0.999} {
		f.Quantiles[q] = now.Quantile(q, earlier) / unit
	}
	*l = append(*l, f)
}

// histogram takes microseconds, and has a bucket for each doubling from 16 µs to 17 s.
func (l *figureList) histogram(name string, d *figures.Distribution, help string) {
	const seconds = 1e6
	f := figures.Figure{Name: name, Help: help, Kind: figures.Histogram, Count: d.Count, Value: float64(d.Sum) / seconds}
	for bound := int64(1 << 4); bound <= 1<<24; bound *= 2 {
		f.Buckets = append(f.Buckets, figures.Bucket{Bound: float64(bound) / seconds, Count: d.CountBelow(bound)})
	}
	f.Buckets = append(f.Buckets, figures.Bucket{Bound: math.Inf(1), Count: d.Count})
	*l = append(*l, f)
}

func (l *figureList) timing(name string, t replication.Timing, help string) {
	*l = append(*l, summaryOf(name, figures.Tally{Count: t.Count, Sum: t.Sum.Microseconds(), Min: t.Min.Microseconds(), Max: t.Max.Microseconds()}, millis, help))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// javaNodeCount counts the root twice, as Java does.
func javaNodeCount(s *figures.Status) int64 { return s.Nodes + 1 }

func meanLatencyMillis(s *figures.Status) float64 {
	return math.Round(s.Latency.Mean()*10) / 10 / millis
}

// Figures returns every figure. It works out of service too.
func (m *Monitor) Figures() []figures.Figure {
	status := m.source.Status()
	l := m.figures(&status, m.quorum())
	// mntr has the version in a line of its own, and could not have its dots in a key.
	l.family(figures.Gauge, "rookery_build_info", "version", []figures.Count{{Label: release.Version(), Value: 1}}, "1, with Rookery's version as a label.")
	l.histogram("rookery_read_latency_seconds", &status.Reads, "The time to answer a read.")
	l.histogram("rookery_update_latency_seconds", &status.Updates, "The time to answer a write, a sync or a read behind one.")
	l.histogram("rookery_fsync_seconds", &status.Fsyncs, "The time to sync the log.")
	return l
}

func (m *Monitor) figures(s *figures.Status, quorum *replication.Status) figureList {
	var l figureList
	earlier := m.window.start(s, time.Now())
	l.addJavas(s, earlier)
	open, limit := m.source.Descriptors()
	l.gauge("open_file_descriptor_count", open, "Descriptors in use.")
	l.gauge("max_file_descriptor_count", limit, "The limit on descriptors.")
	l.gauge("uptime", time.Since(m.started).Milliseconds(), "Milliseconds since the server started.")
	if quorum != nil {
		l.addQuorum(quorum)
	}
	l.addNamespaces(m.source.Namespaces())
	l.addOwn(s, earlier)
	l.family(figures.Gauge, "rookery_paused_connections", "reason", m.source.Pauses(), "Connections whose requests are not being read.")
	return l
}

func (l *figureList) addJavas(s, earlier *figures.Status) {
	*l = append(*l, figures.Figure{Name: "avg_latency", Value: meanLatencyMillis(s), Help: "Mean milliseconds from a request to its reply."})
	l.gauge("min_latency", s.Latency.Min/millis, "Fewest milliseconds from a request to its reply.")
	l.gauge("max_latency", s.Latency.Max/millis, "Most milliseconds from a request to its reply.")
	l.counter("packets_received", s.Received, "Messages from clients.")
	l.counter("packets_sent", s.Sent, "Replies and notifications to clients.")
	l.gauge("num_alive_connections", s.Connections, "Open client connections.")
	l.gauge("outstanding_requests", s.Outstanding, "Requests taken and not yet answered.")
	l.gauge("znode_count", javaNodeCount(s), "Znodes, with the root counted twice.")
	l.gauge("watch_count", s.Watches, "Watches, with a persistent one that is not recursive counted twice.")
	l.gauge("ephemerals_count", s.Ephemerals, "Ephemeral znodes.")
	l.gauge("approximate_data_size", s.DataBytes+int64(len("/")), "Bytes in all paths and values.")
	l.gauge("global_sessions", s.GlobalSessions, "Sessions known to the whole ensemble.")
	l.gauge("local_sessions", s.LocalSessions, "Sessions known to this server alone.")
	l.gauge("outstanding_tls_handshake", s.WaitingHandshakes, "TLS handshakes that wait their turn.")

	l.counter("auth_failed_count", s.AuthFailures, "Connections closed for a failed or missing login.")
	l.counter("connection_drop_count", s.Dropped, "Connections that ended while their session lived.")
	l.counter("connection_rejected", s.Refused, "Connections refused by maxClientCnxns, maxCnxns or connection_throttle_*, or for lack of descriptors.")
	l.counter("unsuccessful_handshake", s.FailedHandshakes, "TLS handshakes that failed.")
	l.counter("stale_sessions_expired", s.Expired, "Sessions that this server has expired.")
	l.counter("digest_mismatches_count", s.DigestMismatches, "Txns after which this tree differed from their writer's.")
	l.counter("unrecoverable_error_count", oneIf(s.Failed), "Disk failures. The first stops the server.")
	l.counter("snapshot_error_count", s.FailedSnapshots, "Snapshots that could not be written.")
	l.counter("bytes_received_count", s.ReceivedBytes, "Bytes of requests in sessions.")
	l.counter("response_bytes", s.SentBytes, "Bytes of replies and notifications in sessions.")

	l.summary("readlatency", &s.Reads, &earlier.Reads, millis, "Milliseconds to answer a read.")
	l.summary("updatelatency", &s.Updates, &earlier.Updates, millis, "Milliseconds to answer a write, a sync or a read behind one.")
	l.summary("propagation_latency", &s.Propagation, &earlier.Propagation, millis, "Milliseconds from a txn's date, by the leader's clock, until it is applied here.")
	l.summary("quorum_ack_latency", &s.QuorumAcks, &earlier.QuorumAcks, millis, "Milliseconds from this leader's proposal of a txn until a quorum has logged it.")
	l.summary("fsynctime", &s.Fsyncs, &earlier.Fsyncs, millis, "Milliseconds to sync the log.")
	l.summary("snapshottime", &s.Snapshots, &earlier.Snapshots, millis, "Milliseconds to write a snapshot.")
	l.summary("dbinittime", &s.Loads, &earlier.Loads, millis, "Milliseconds to load the tree from disk.")
	l.summary("sync_processor_batch_size", &s.LogBatches, &earlier.LogBatches, asIs, "Txns written to the log at once.")
}

// synced counts the learners in service, by what they are.
func synced(q *replication.Status) (voters, nonVoters, observers int64) {
	for _, learner := range q.Learners {
		switch {
		case !learner.Synced:
		case learner.Observer:
			observers++
		case learner.Voter:
			voters++
		default:
			nonVoters++
		}
	}
	return voters, nonVoters, observers
}

func (l *figureList) addQuorum(q *replication.Status) {
	l.gauge("quorum_size", int64(len(q.Members.Voters())), "Voters in the ensemble.")
	l.counter("proposal_count", q.Proposals, "Txns proposed as leader.")
	l.counter("commit_count", q.Commits, "Txns committed as leader.")
	l.counter("snap_count", q.Snaps, "Learners synced with a snapshot.")
	l.counter("diff_count", q.Diffs, "Learners synced from the log.")
	l.counter("looking_count", q.Elections, "Elections begun.")
	l.timing("election_time", q.ElectionTime, "Milliseconds to choose a leader.")
	l.timing("follower_sync_time", q.SyncTime, "Milliseconds from the choice of a leader to service under it.")

	voters, nonVoters, observers := synced(q)
	leading := q.State == "leading"
	if leading || observers > 0 {
		l.gauge("synced_observers", observers, "Observers in service under this server.")
	}
	if !leading {
		return
	}
	l.gauge("learners", int64(len(q.Learners)), "Followers and observers connected to this leader.")
	l.gauge("synced_followers", voters+nonVoters, "Followers in service.")
	l.gauge("synced_non_voting_followers", nonVoters, "Followers in service that have no vote yet.")
	l.gauge("pending_syncs", int64(q.PendingSyncs), "Learners' sync requests that wait for a commit.")
	l.gauge("leader_uptime", q.Uptime.Milliseconds(), "Milliseconds as leader.")
	l.gauge("last_proposal_size", int64(q.LastProposalSize), "Bytes in the last txn proposed, or -1.")
	l.gauge("min_proposal_size", int64(q.MinProposalSize), "Bytes in the smallest txn proposed, or -1.")
	l.gauge("max_proposal_size", int64(q.MaxProposalSize), "Bytes in the largest txn proposed, or -1.")
}

func (l *figureList) addOwn(s, earlier *figures.Status) {
	l.gauge("rookery_ready", oneIf(s.Ready), "1 while the server has a quorum and takes clients.")
	l.family(figures.Gauge, "rookery_mode", "mode", []figures.Count{
		{Label: "standalone", Value: oneIf(s.Mode == figures.Standalone)}, {Label: "leader", Value: oneIf(s.Mode == figures.Leader)}, {Label: "follower", Value: oneIf(s.Mode == figures.Follower)},
		{Label: "observer", Value: oneIf(s.Mode == figures.Observer)}, {Label: "read_only", Value: oneIf(s.Mode == figures.ReadOnly)},
	}, "1 for the mode in which the server serves.")
	*l = append(*l, s.Own...)
	l.counter("rookery_audit_dropped_total", s.AuditDropped, "Audit records lost because their file was too slow.")
	l.family(figures.Gauge, "rookery_queue_bytes", "queue", s.QueueBytes, "Memory that waits in each queue.")
	l.family(figures.Gauge, "rookery_queue_txns", "stage", s.QueuedTxns, "Txns that wait for each stage.")
	l.family(figures.Counter, "rookery_disconnects_total", "reason", s.Disconnects, "Client connections closed.")
	l.family(figures.Counter, "rookery_limits_reached_total", "limit", s.LimitsReached, "Connections refused, paused or closed by each limit.")
	l.summary("rookery_request_batch_size", &s.Batches, &earlier.Batches, asIs, "Requests taken from a connection at once.")
	l.summary("rookery_proposal_batch_size", &s.ProposedBatches, &earlier.ProposedBatches, asIs, "Txns proposed at once.")
}
