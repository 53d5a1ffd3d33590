package admin

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// opNames are Java's short names for requests.
var opNames = map[jute.Op]string{
	jute.OpCreate: "CREA", jute.OpCreate2: "CREA", jute.OpCreateContainer: "CREA", jute.OpCreateTTL: "CREA",
	jute.OpDelete: "DELE", jute.OpExists: "EXIS", jute.OpGetData: "GETD", jute.OpSetData: "SETD",
	jute.OpGetACL: "GETA", jute.OpSetACL: "SETA", jute.OpGetChildren: "GETC", jute.OpGetChildren2: "GETC",
	jute.OpSync: "SYNC", jute.OpPing: "PING", jute.OpMulti: "MULT", jute.OpMultiRead: "MLTR", jute.OpReconfig: "RECO",
	jute.OpSetWatches: "SETW", jute.OpSetWatches2: "SETW", jute.OpAddWatch: "ADDW", jute.OpCheckWatches: "CHKW", jute.OpRemoveWatches: "REMW",
	jute.OpGetEphemerals: "GETE", jute.OpGetAllChildrenNumber: "GETACN", jute.OpWhoAmI: "WHOAMI",
	jute.OpCreateSession: "SESS", jute.OpCloseSession: "CLOS",
}

func lastOperation(c *figures.Connection) string { return cmp.Or(opNames[c.LastOp], "NA") }

// interestOps is 1 for a connection that is being read, as in Java's selector.
func interestOps(c *figures.Connection) int64 { return oneIf(!c.Paused) }

func (m *Monitor) cons(w io.Writer) { m.writeConnections(w, true) }

func (m *Monitor) writeConnections(w io.Writer, detailed bool) {
	for _, c := range m.source.Connections() {
		fmt.Fprintf(w, " /%v[%d](queued=%d,recved=%d,sent=%d", c.Remote, interestOps(&c), c.Outstanding, c.Received, c.Sent)
		if detailed && c.Session != 0 {
			fmt.Fprintf(w, ",sid=%v,lop=%s,est=%d,to=%d,lcxid=%#x,lzxid=%v,lresp=%d,llat=%d,minlat=%d,avglat=%d,maxlat=%d",
				c.Session, lastOperation(&c), c.Established.UnixMilli(), c.TimeoutMillis, uint32(c.LastXid), c.LastZxid, c.LastResponse.UnixMilli(),
				c.Last.Milliseconds(), c.Fastest.Milliseconds(), c.Mean.Milliseconds(), c.Slowest.Milliseconds())
		}
		fmt.Fprintln(w, ")")
	}
	fmt.Fprintln(w)
}

// group lists each key's values in order, and each once: a session may watch a path in several ways.
func group[K comparable, V cmp.Ordered](items []figures.SessionPath, split func(figures.SessionPath) (K, V)) map[K][]V {
	groups := map[K][]V{}
	for _, item := range items {
		key, value := split(item)
		groups[key] = append(groups[key], value)
	}
	for key, values := range groups {
		slices.Sort(values)
		groups[key] = slices.Compact(values)
	}
	return groups
}

func bySession(items []figures.SessionPath) map[jute.SessionID][]string {
	return group(items, func(item figures.SessionPath) (jute.SessionID, string) { return item.Session, item.Path })
}

func byPath(items []figures.SessionPath) map[string][]jute.SessionID {
	return group(items, func(item figures.SessionPath) (string, jute.SessionID) { return item.Path, item.Session })
}

func writeGroups[K, V cmp.Ordered](w io.Writer, afterKey string, groups map[K][]V) {
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(w, "%s%s\n", oneLine(fmt.Sprint(key)), afterKey)
		for _, value := range groups[key] {
			fmt.Fprintf(w, "\t%s\n", oneLine(fmt.Sprint(value)))
		}
	}
}

func (m *Monitor) wchc(w io.Writer) {
	writeGroups(w, "", bySession(m.source.DataWatches()))
	fmt.Fprintln(w)
}

func (m *Monitor) wchp(w io.Writer) {
	writeGroups(w, "", byPath(m.source.DataWatches()))
	fmt.Fprintln(w)
}

func (m *Monitor) watchSummary() (connections, paths, total int) {
	sessions, watched := bySession(m.source.DataWatches()), map[string]struct{}{}
	for _, own := range sessions {
		total += len(own)
		for _, path := range own {
			watched[path] = struct{}{}
		}
	}
	return len(sessions), len(watched), total
}

func (m *Monitor) wchs(w io.Writer) {
	connections, paths, total := m.watchSummary()
	fmt.Fprintf(w, "%d connections watching %d paths\nTotal watches:%d\n", connections, paths, total)
}

// dump lists sessions as Java's followers do, by timeout and not by when they will expire.
func (m *Monitor) dump(w io.Writer) {
	sessions := m.source.Sessions()
	fmt.Fprintf(w, "SessionTracker dump:\nGlobal Sessions(%d):\n", len(sessions))
	slices.SortFunc(sessions, func(a, b figures.Session) int { return cmp.Compare(a.ID, b.ID) })
	for _, s := range sessions {
		fmt.Fprintf(w, "%v\t%dms\n", s.ID, s.TimeoutMillis)
	}
	ephemerals := bySession(m.source.Ephemerals())
	fmt.Fprintf(w, "ephemeral nodes dump:\nSessions with Ephemerals (%d):\n", len(ephemerals))
	writeGroups(w, ":", ephemerals)
	connections := m.source.Connections()
	fmt.Fprintf(w, "Connections dump:\nConnections Sets (1)/(%d):\n", len(connections))
	for _, c := range connections {
		fmt.Fprintf(w, "\tip: /%v sessionId: %v\n", c.Remote, c.Session)
	}
}
