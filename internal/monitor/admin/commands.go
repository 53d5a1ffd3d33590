package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/txn"
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// object is a JSON object.
type object = map[string]any

// command is one of the AdminServer's. Its first name is the long one.
type command struct {
	names  []string
	access access
	traits traits
	// run returns errStreamed if it has written the response itself.
	run func(*Monitor, http.ResponseWriter, *http.Request) (object, error)
}

// report makes a command of a question that has no argument and cannot fail.
func report(names string, rule access, traits traits, answer func(*Monitor) object) command {
	return command{strings.Fields(names), rule, traits, func(m *Monitor, _ http.ResponseWriter, _ *http.Request) (object, error) {
		return answer(m), nil
	}}
}

var commands = []command{
	report("configuration conf config", byWord("conf"), 0, (*Monitor).configuration),
	report("connection_stat_reset crst", byWord("crst"), 0, func(m *Monitor) object { m.source.ResetConnectionStats(); return nil }),
	report("connections cons", byWord("cons"), listing, func(m *Monitor) object { return m.withConnections(object{}, true) }),
	report("dirs", open, 0, func(m *Monitor) object {
		files := m.files()
		return object{"datadir_size": files.DataBytes, "logdir_size": files.LogBytes}
	}),
	report("dump", byWord("dump"), listing, (*Monitor).sessionDump),
	report("environment env envi", byWord("envi"), anyMode, func(*Monitor) object { return objectOf(environment()) }),
	report("get_trace_mask gtmk", byWord("gtmk"), anyMode, func(m *Monitor) object { return object{"tracemask": m.traceMask.Load()} }),
	report("hash", byWord("hash"), 0, (*Monitor).digestLog),
	report("initial_configuration icfg", byWord("icfg"), 0, (*Monitor).initialConfiguration),
	report("is_read_only isro", open, 0, func(m *Monitor) object { return object{"read_only": m.source.Mode() == figures.ReadOnly} }),
	report("last_snapshot lsnp", open, 0, (*Monitor).lastSnapshot),
	{[]string{"leader", "lead"}, open, 0, (*Monitor).leader},
	report("monitor mntr", open, 0, func(m *Monitor) object { return objectOf(m.monitorEntries()) }),
	// Nothing is counted for each observer, so there is nothing to reset.
	report("observer_connection_stat_reset orst", byWord("orst"), 0, func(*Monitor) object { return nil }),
	report("observers obsr", open, 0, (*Monitor).observers),
	{[]string{"restore", "rest"}, ownerOnly, posted, (*Monitor).restore},
	report("ruok", open, 0, func(*Monitor) object { return nil }),
	report("server_stats srvr", open, 0, (*Monitor).serverStats),
	{[]string{"set_trace_mask", "stmk"}, byWord("stmk"), anyMode, (*Monitor).setTraceMask},
	{[]string{"snapshot", "snap"}, ownerOnly, 0, (*Monitor).snapshot},
	report("stat_reset srst", byWord("srst"), 0, func(m *Monitor) object { m.source.ResetStats(); return nil }),
	report("stats stat", byWord("stat"), listing, func(m *Monitor) object { return m.withConnections(m.serverStats(), false) }),
	report("system_properties sysp", byWord("sysp"), anyMode, (*Monitor).systemProperties),
	report("voting_view", byWord("conf"), 0, (*Monitor).votingView),
	report("watch_summary wchs", byWord("wchs"), listing, func(m *Monitor) object {
		connections, paths, total := m.watchSummary()
		return object{"num_connections": connections, "num_paths": paths, "num_total_watches": total}
	}),
	report("watches wchc", byWord("wchc"), listing, func(m *Monitor) object {
		return object{"session_id_to_watched_paths": bySession(m.source.DataWatches())}
	}),
	report("watches_by_path wchp", byWord("wchp"), listing, func(m *Monitor) object {
		return object{"path_to_session_ids": byPath(m.source.DataWatches())}
	}),
	report("zabstate", byWord("conf"), anyMode, (*Monitor).zabState),
}

func objectOf(entries []entry) object {
	o := object{}
	for _, e := range entries {
		o[e.key] = e.forJSON()
	}
	return o
}

func (m *Monitor) configuration() object {
	c := m.limits.Load()
	port, _ := m.source.Ports()
	return object{
		"client_port": port, "data_dir": versionDir(c.DataDir), "data_log_dir": versionDir(c.DataLogDir),
		"tick_time": c.Tick.Milliseconds(), "max_client_cnxns": c.MaxClientCnxns,
		"min_session_timeout": c.MinSessionTimeout.Milliseconds(), "max_session_timeout": c.MaxSessionTimeout.Milliseconds(),
		"server_id": c.ServerID, "client_port_listen_backlog": systemBacklog,
	}
}

func (m *Monitor) initialConfiguration() object {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(m.config.Shown)) {
		fmt.Fprintf(&text, "%s=%s\n", oneLine(key), oneLine(m.config.Shown[key]))
	}
	return object{"initial_configuration": text.String()}
}

func (m *Monitor) systemProperties() object {
	o := objectOf(environment())
	for key, value := range m.config.Shown {
		o["zookeeper."+key] = value
	}
	return o
}

func (m *Monitor) withConnections(o object, detailed bool) object {
	plain, secure := []object{}, []object{}
	for _, c := range m.source.Connections() {
		one := object{
			"remote_socket_address": c.Remote.String(), "interest_ops": interestOps(&c),
			"outstanding_requests": c.Outstanding, "packets_received": c.Received, "packets_sent": c.Sent,
		}
		if detailed {
			maps.Copy(one, object{
				"session_id": c.Session, "last_operation": lastOperation(&c), "established": c.Established.UnixMilli(),
				"session_timeout": c.TimeoutMillis, "last_cxid": c.LastXid, "last_zxid": c.LastZxid,
				"last_response_time": c.LastResponse.UnixMilli(), "last_latency": c.Last.Milliseconds(),
				"min_latency": c.Fastest.Milliseconds(), "avg_latency": c.Mean.Milliseconds(), "max_latency": c.Slowest.Milliseconds(),
			})
		}
		if c.Secure {
			secure = append(secure, one)
		} else {
			plain = append(plain, one)
		}
	}
	o["connections"], o["secure_connections"] = plain, secure
	return o
}

func (m *Monitor) sessionDump() object {
	timeouts := map[jute.SessionID]int32{}
	for _, s := range m.source.Sessions() {
		timeouts[s.ID] = s.TimeoutMillis
	}
	return object{
		"expiry_time_to_session_ids": object{}, "session_id_to_timeout": timeouts,
		"session_id_to_ephemeral_paths": bySession(m.source.Ephemerals()),
	}
}

func (m *Monitor) digestLog() object {
	digests := []object{}
	for _, d := range m.source.Digests() {
		digests = append(digests, object{"zxid": d.Zxid, "digest": int64(d.Digest), "digest_version": txn.DigestVersion})
	}
	return object{"digests": digests}
}

func (m *Monitor) lastSnapshot() object {
	files := m.files()
	info, err := os.Stat(files.SnapshotPath)
	if err != nil {
		return object{"zxid": "ffffffffffffffff", "timestamp": -1}
	}
	return object{"zxid": strconv.FormatInt(int64(files.SnapshotZxid), 16), "timestamp": info.ModTime().Unix()}
}

func (m *Monitor) serverStats() object {
	s, files := m.source.Status(), m.files()
	o := object{
		"version": version, "read_only": s.Mode == figures.ReadOnly, "node_count": javaNodeCount(&s),
		"server_stats": object{
			"server_state": s.Mode, "last_processed_zxid": s.Zxid, "packets_sent": s.Sent, "packets_received": s.Received,
			"outstanding_requests": s.Outstanding, "num_alive_client_connections": s.Connections, "auth_failed_count": s.AuthFailures,
			"min_latency": s.Latency.Min / millis, "avg_latency": decimal("", meanLatencyMillis(&s)).forJSON(), "max_latency": s.Latency.Max / millis,
			"data_dir_size": files.DataBytes, "log_dir_size": files.LogBytes, "uptime": time.Since(m.started).Milliseconds(),
		},
	}
	if q := m.leadership(s.Mode); q != nil {
		o["proposal_stats"] = object{"last_buffer_size": q.LastProposalSize, "min_buffer_size": q.MinProposalSize, "max_buffer_size": q.MaxProposalSize}
	}
	return o
}

func (m *Monitor) setTraceMask(_ http.ResponseWriter, r *http.Request) (object, error) {
	given := r.URL.Query().Get("traceMask")
	mask, err := strconv.ParseInt(given, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("traceMask must be a whole number, not %.64q", given)
	}
	m.traceMask.Store(mask)
	return object{"tracemask": mask}, nil
}

func (m *Monitor) leader(http.ResponseWriter, *http.Request) (object, error) {
	q := m.quorum()
	if q == nil {
		return nil, errors.New("this server is not a member of an ensemble")
	}
	member, _ := q.Members.Member(q.Leader)
	host, _, _ := net.SplitHostPort(member.QuorumAddr) // Empty while there is no leader.
	return object{"is_leader": q.State == "leading", "leader_id": q.Leader, "leader_ip": host}, nil
}

func (m *Monitor) observers() object {
	observers := []object{}
	if q := m.quorum(); q != nil {
		for _, learner := range q.Learners {
			if learner.Observer && learner.Synced {
				observers = append(observers, object{"sid": learner.ID})
			}
		}
	}
	return object{"synced_observers": len(observers), "observers": observers}
}

// clientAddress takes this server's from its settings if its line names none.
func (m *Monitor) clientAddress(member membership.Member) string {
	switch {
	case member.ClientPort != 0:
		return net.JoinHostPort(member.ClientHost, strconv.Itoa(member.ClientPort))
	case member.ID == m.config.ServerID:
		return m.config.ClientAddress
	}
	return ""
}

func (m *Monitor) votingView() object {
	voters := map[membership.ServerID]object{}
	if q := m.quorum(); q != nil {
		for _, member := range q.Members.Members {
			if !member.Observer {
				voters[member.ID] = object{
					"server_addresses": []string{member.QuorumAddr}, "election_addresses": []string{member.ElectionAddr},
					"client_address": m.clientAddress(member), "learner_type": "participant",
				}
			}
		}
	}
	return object{"current_config": voters}
}

func (m *Monitor) zabState() object {
	q, id := m.quorum(), m.config.ServerID
	if q == nil {
		return object{"voting": false, "zabstate": ""}
	}
	zxid := m.source.Status().Zxid
	self, _ := q.Members.Member(id)
	return object{
		"myid": id, "is_leader": q.State == "leading", "voting": q.Members.IsVoter(id), "zabstate": q.Phase,
		"quorum_address": object{"all_addresses": []string{self.QuorumAddr}}, "election_address": object{"all_addresses": []string{self.ElectionAddr}},
		"client_address": cmp.Or(m.clientAddress(self), m.config.ClientAddress),
		"last_zxid":      zxid.String(), "zab_epoch": zxid.Epoch(), "zab_counter": zxid.Counter(),
	}
}
