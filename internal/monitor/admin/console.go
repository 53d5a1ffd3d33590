package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"rookery/internal/fourletter"
	"rookery/internal/monitor/console"
	"rookery/internal/monitor/figures"
	"rookery/internal/release"
	"rookery/jute"
)

const (
	// consolePath is for a server whose root admin.commandURL has taken.
	consolePath  = "/console"
	overviewPath = OwnPath + "overview"
)

// NoteLogLine lets the console show the latest warnings.
func (m *Monitor) NoteLogLine(line slog.Record) { m.warnings.Add(line) }

// KeepHistory feeds the console's plots until stop is closed.
func (m *Monitor) KeepHistory(stop <-chan struct{}) {
	steps := time.NewTicker(console.Step)
	defer steps.Stop()
	for {
		status := m.source.Status()
		m.history.Add(time.Now(), &status, m.quorum())
		select {
		case <-steps.C:
		case <-stop:
			return
		}
	}
}

// serveOverview is open, as srvr and the figures are. It names no host, client or path without a login.
func (m *Monitor) serveOverview(w http.ResponseWriter, r *http.Request) {
	loggedIn := r.Header.Get("Authorization") != ""
	if err := m.admit(r, access{anyone: !loggedIn}); err != nil {
		respond(w, "overview", nil, err)
		return
	}
	members := m.members.get(m.askMembers)
	quorum, status := m.quorum(), m.source.Status()
	points, elections, snapshots := m.history.Read(time.Now(), &status, quorum)
	w.Header().Set("Cache-Control", "no-store")
	respond(w, "overview", object{
		"server": m.config.ServerID, "version": release.Version(), "ready": status.Ready, "members": members,
		"points": points, "elections": elections, "snapshots": snapshots, "warnings": m.warnings.List(loggedIn),
	}, nil)
}

// memberState is what srvr says of a member, which may be Java.
type memberState struct {
	ID    int64  `json:"id"`
	Error string `json:"error,omitempty"`
	Role  string `json:"role"`
	Zxid  string `json:"zxid"`
	// Lag is how many txns of the leader's epoch it lacks. It is nil without a leader.
	Lag         *int64 `json:"lag"`
	Connections int64  `json:"connections"`
	Outstanding int64  `json:"outstanding"`
	Znodes      int64  `json:"znodes"`
	Version     string `json:"version"`

	zxid jute.Zxid
}

func (m *Monitor) askMembers() []memberState {
	s := m.source.Status()
	self := memberState{
		ID: int64(m.config.ServerID), Role: string(s.Mode), zxid: s.Zxid, Connections: s.Connections, Outstanding: s.Outstanding,
		Znodes: javaNodeCount(&s), Version: fourletter.Srvr{"Zookeeper version": version}.Version(),
	}
	if s.Mode == "" {
		self.Error = "it is not serving"
	}
	members := append(askPeers(m, stateOfPeer), self)
	slices.SortFunc(members, func(a, b memberState) int { return cmp.Compare(a.ID, b.ID) })
	leader := slices.IndexFunc(members, func(each memberState) bool { return each.Role == string(figures.Leader) })
	for i := range members {
		members[i].Zxid = members[i].zxid.String()
		if leader >= 0 && members[i].Error == "" { // One that has answered after the leader may be ahead of that answer.
			newest := members[leader].zxid
			members[i].Lag = new(max(int64(newest-max(members[i].zxid, jute.NewZxid(newest.Epoch(), 0))), 0))
		}
	}
	return members
}

func stateOfPeer(ctx context.Context, p *peer) memberState {
	values, err := p.srvr(ctx)
	if err != nil {
		return memberState{ID: int64(p.id), Error: err.Error()}
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(values[name], 0, 64) // Every release has these lines.
		return n
	}
	const longestVersion = 34 // Java's ends in a whole commit hash.
	peerVersion := values.Version()
	return memberState{
		ID: int64(p.id), Role: values["Mode"], zxid: jute.Zxid(number("Zxid")), Outstanding: number("Outstanding"), Znodes: number("Node count"),
		Connections: max(number("Connections")-1, 0), // Without the one that has asked.
		Version:     peerVersion[:min(len(peerVersion), longestVersion)],
	}
}
