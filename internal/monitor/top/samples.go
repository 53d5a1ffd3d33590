package top

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/request"
)

// hit is a sample, in the words of a report.
type hit struct {
	Load
	// variance is its part in that of a sum of Requests.
	variance float64

	session, remote, address string
	identities               []string
	op, path, failure        string
}

func hitsOf(activities []figures.Activity) (hits []*hit) {
	for _, a := range activities {
		for i := range a.Samples {
			s := &a.Samples[i]
			weight, seconds := float64(s.Weight), a.Window.Seconds()
			h := &hit{
				Load:     Load{Requests: weight / seconds, Bytes: weight * float64(s.Bytes) / seconds},
				variance: weight * (weight - 1) / (seconds * seconds),
				session:  s.Session.String(), remote: s.Remote.String(), address: s.Remote.Addr().String(), identities: identitiesOf(s.Who),
				op: opName(s.Op), path: s.Path(),
			}
			if s.Code != jute.OK {
				h.Errors, h.failure = h.Requests, s.Code.String()
			}
			hits = append(hits, h)
		}
	}
	return hits
}

// identitiesOf returns a client's first few logins.
func identitiesOf(who []auth.Identity) (names []string) {
	const most, longest = 3, 256
	for _, id := range who {
		if name := id.Name(); name != "" && len(names) < most {
			name = id.Scheme + ":" + name[:min(len(name), longest)]
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func first(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

// trafficOf sums up the hits of one row. It returns an empty row if they are too few to tell:
// under load, a single hit would make an idle client look busy.
func trafficOf(hits []*hit) (row Row) {
	var variance float64
	for _, h := range hits {
		row.add(h.Load)
		variance += h.variance
	}
	if math.Sqrt(variance) > 0.48*row.Requests { // That takes five hits, unless most requests are sampled.
		return Row{}
	}
	row.Op = commonest(hits, func(h *hit) string { return h.op })
	row.Error = commonest(hits, func(h *hit) string { return h.failure })
	row.Identity = commonest(hits, func(h *hit) string { return first(h.identities) })
	row.Address = commonest(hits, func(h *hit) string { return h.address })
	return row
}

// commonest passes over "".
func commonest(hits []*hit, of func(*hit) string) (best string) {
	requests := map[string]float64{}
	for _, h := range hits {
		requests[of(h)] += h.Requests
	}
	delete(requests, "")
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if requests[name] > requests[best] {
			best = name
		}
	}
	return best
}

// busiestPath returns the narrowest path that has a good part of a client's requests.
func busiestPath(hits []*hit) string {
	paths := pathLoads{}
	for _, h := range hits {
		if h.path != "" {
			paths.add(h.path, Load{Requests: h.Requests})
		}
	}
	paths.fold(0.3)
	return commonest(hits, func(h *hit) string {
		if h.path == "" {
			return ""
		}
		return paths.home(h.path)
	})
}

// clientRows has a row for each name that hits or holders have.
func clientRows(hits []*hit, namesOf func(*hit) []string, holders map[string]Row) (rows []Row) {
	groups := map[string][]*hit{}
	for _, h := range hits {
		for _, name := range namesOf(h) {
			groups[name] = append(groups[name], h)
		}
	}
	for name, group := range groups {
		row, held := trafficOf(group), holders[name]
		if row.Requests > 0 {
			row.Path = busiestPath(group)
		}
		if name == group[0].session {
			row.Address = slices.MaxFunc(group, func(a, b *hit) int { return cmp.Compare(a.Requests, b.Requests) }).remote
		}
		row.Name, row.Identity = name, cmp.Or(row.Identity, held.Identity)
		row.add(held.Load)
		rows = append(rows, row)
	}
	for name, held := range holders {
		if groups[name] == nil {
			rows = append(rows, held)
		}
	}
	return leading(rows)
}

// pathRows leaves none out, since Merge may fold the small ones into a large one.
func pathRows(hits []*hit, held pathLoads) (rows []Row) {
	paths := pathLoads{}
	hits = slices.DeleteFunc(slices.Clone(hits), func(h *hit) bool { return h.path == "" })
	for _, h := range hits {
		paths.add(h.path, h.Load)
	}
	for path, load := range held {
		paths.add(path, *load)
	}
	paths.fold(ownRowShare / 4) // A path that is small on this server may be large on another.
	groups := map[string][]*hit{}
	for _, h := range hits {
		home := paths.home(h.path)
		groups[home] = append(groups[home], h)
	}
	for path, load := range paths {
		row := trafficOf(groups[path])
		row.Name, row.Watches, row.Ephemerals = path, load.Watches, load.Ephemerals
		rows = append(rows, row)
	}
	return rows
}

func slowRows(activities []figures.Activity, server int64, date time.Time) []Slow {
	millis := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	rows := []Slow{}
	for _, a := range activities {
		for i := range a.Slowest {
			r := &a.Slowest[i]
			rows = append(rows, Slow{
				At: date.Add(r.At - a.Now).Round(time.Millisecond), Server: server, Session: r.Session.String(), Address: r.Remote.String(),
				Op: opName(r.Op), Path: r.Path(), Requests: r.Requests, Millis: millis(r.Took()),
				Stages: Stages{millis(r.Read), millis(r.Order), millis(r.Log), millis(r.Commit), millis(r.Apply), millis(r.Reply)},
			})
		}
	}
	return slowestOf(rows)
}

// opNames are those of the clients' methods, so that the variants of one share a name.
var opNames = map[jute.Op]string{
	jute.OpCreate: "create", jute.OpCreate2: "create", jute.OpCreateContainer: "create", jute.OpCreateTTL: "create",
	jute.OpDelete: "delete", jute.OpExists: "exists", jute.OpGetData: "getData", jute.OpSetData: "setData",
	jute.OpGetACL: "getACL", jute.OpSetACL: "setACL", jute.OpGetChildren: "getChildren", jute.OpGetChildren2: "getChildren",
	jute.OpSync: "sync", jute.OpPing: "ping", jute.OpMulti: "multi", jute.OpMultiRead: "multiRead", jute.OpReconfig: "reconfig",
	jute.OpSetWatches: "setWatches", jute.OpSetWatches2: "setWatches", jute.OpAddWatch: "addWatch",
	jute.OpCheckWatches: "checkWatches", jute.OpRemoveWatches: "removeWatches", jute.OpAuth: "auth", jute.OpSASL: "sasl",
	jute.OpGetEphemerals: "getEphemerals", jute.OpGetAllChildrenNumber: "getAllChildrenNumber", jute.OpWhoAmI: "whoAmI",
	jute.OpCreateSession: "createSession", jute.OpCloseSession: "closeSession", request.OpResume: "resume", request.OpResumeLocal: "resume",
}

func opName(op jute.Op) string {
	if name, known := opNames[op]; known {
		return name
	}
	return "opcode " + strconv.Itoa(int(op))
}
