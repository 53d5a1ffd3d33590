// Package top finds who and what causes a server's load, for `rookery top` and the console.
//
// The reactors keep a sample of their latest requests, always. Everything else is done here,
// off the request path, and only while somebody asks.
package top

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Report is the load of one server, or of several.
type Report struct {
	Members []Member `json:"members"`
	// Each of these has the leading rows by every one of the Measures, by requests first.
	Sessions   []Row `json:"sessions"`
	Addresses  []Row `json:"addresses"`
	Identities []Row `json:"identities"`
	// A path that ends in "/*" stands for all below it that has no row of its own.
	Paths []Row `json:"paths"`
	// Subtrees is nil until they have been counted.
	Subtrees []Subtree `json:"subtrees"`
	Slowest  []Slow    `json:"slowest"`
}

// Member is one server. One with an Error is missing from the rest of the report.
type Member struct {
	// Name is how it was asked for, if its ID is not known.
	Name        string `json:"name,omitempty"`
	ID          int64  `json:"id"`
	Error       string `json:"error,omitempty"`
	Role        string `json:"role"`
	Connections int64  `json:"connections"`
	Load
}

// Load has three estimated rates a second, and two counts.
type Load struct {
	Requests   float64 `json:"requests"`
	Bytes      float64 `json:"bytes"`
	Errors     float64 `json:"errors"`
	Watches    float64 `json:"watches"`
	Ephemerals float64 `json:"ephemerals"`
}

// Measures name the parts of a Load.
var Measures = [...]string{"requests", "bytes", "errors", "watches", "ephemerals"}

func (l *Load) values() [len(Measures)]float64 {
	return [...]float64{l.Requests, l.Bytes, l.Errors, l.Watches, l.Ephemerals}
}

func (l *Load) add(other Load) {
	l.Requests += other.Requests
	l.Bytes += other.Bytes
	l.Errors += other.Errors
	l.Watches += other.Watches
	l.Ephemerals += other.Ephemerals
}

// Row is a session, an address, an identity or a path.
type Row struct {
	Name string `json:"name"`
	Load
	// The rest say what most of its requests have in common. Server is that of a session's connection.
	Server   int64  `json:"server,omitempty"`
	Address  string `json:"address,omitempty"`
	Identity string `json:"identity,omitempty"`
	Op       string `json:"op,omitempty"`
	Path     string `json:"path,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Subtree counts a znode and all below it. Bytes is the length of their paths and values.
type Subtree struct {
	Path   string `json:"path"`
	Znodes int64  `json:"znodes"`
	Bytes  int64  `json:"bytes"`
}

// Slow is a slow request, with the others that its connection sent at the same time.
type Slow struct {
	At       time.Time `json:"at"`
	Server   int64     `json:"server"`
	Session  string    `json:"session"`
	Address  string    `json:"address"`
	Op       string    `json:"op"`
	Path     string    `json:"path"`
	Requests int       `json:"requests"`
	Millis   float64   `json:"millis"`
	Stages   Stages    `json:"stageMillis"`
}

// Stages are the parts of a request's time, in milliseconds.
type Stages struct {
	Read   float64 `json:"read"`
	Order  float64 `json:"order"`
	Log    float64 `json:"log"`
	Commit float64 `json:"commit"`
	Apply  float64 `json:"apply"`
	Reply  float64 `json:"reply"`
}

// MaxRows is how many rows a table has for each measure.
const MaxRows = 25

// Merge sums the reports of different servers of one ensemble.
func Merge(parts []*Report) *Report {
	all := &Report{Slowest: []Slow{}}
	var sessions, addresses, identities []Row
	for _, part := range parts {
		all.Members, all.Slowest = append(all.Members, part.Members...), append(all.Slowest, part.Slowest...)
		sessions, addresses = append(sessions, part.Sessions...), append(addresses, part.Addresses...)
		identities = append(identities, part.Identities...)
		if all.Subtrees == nil {
			all.Subtrees = part.Subtrees
		}
	}
	// Every server counts the ephemerals of all sessions, but only of its own clients' addresses and identities.
	all.Sessions, all.Paths = mergeRows(sessions, true), mergePaths(parts)
	all.Addresses, all.Identities = mergeRows(addresses, false), mergeRows(identities, false)
	slices.SortStableFunc(all.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	all.Slowest = slowestOf(all.Slowest)
	return all
}

// mergePaths folds the paths again, since one that stands out on a quiet server need not in the ensemble.
func mergePaths(parts []*Report) []Row {
	var rows []Row
	loads, hasEphemerals := pathLoads{}, false
	for _, part := range parts {
		for _, row := range part.Paths {
			if hasEphemerals { // Every server counts the same ones.
				row.Ephemerals = 0
			}
			rows = append(rows, row)
			loads.add(row.Name, row.Load)
		}
		hasEphemerals = hasEphemerals || slices.ContainsFunc(part.Paths, func(row Row) bool { return row.Ephemerals > 0 })
	}
	loads.fold(ownRowShare)
	for i := range rows {
		rows[i].Name = loads.home(rows[i].Name)
	}
	return mergeRows(rows, false)
}

func mergeRows(rows []Row, sameEphemerals bool) []Row {
	// The busiest part of a row describes it. Of a session's idle parts, that is the one with its connection.
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(b.Address, a.Address))
	})
	byName := map[string]Row{}
	for _, part := range rows {
		row, known := byName[part.Name]
		if !known {
			byName[part.Name] = part
			continue
		}
		most := max(row.Ephemerals, part.Ephemerals)
		row.add(part.Load)
		if sameEphemerals {
			row.Ephemerals = most
		}
		row.Error = cmp.Or(row.Error, part.Error)
		byName[part.Name] = row
	}
	return leading(slices.Collect(maps.Values(byName)))
}

// By returns the rows that have some of Measures[measure], most first.
func By(rows []Row, measure int) []Row {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.values()[measure] == 0 })
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.values()[measure], a.values()[measure]), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// leading returns the first MaxRows by each measure.
func leading(rows []Row) []Row {
	kept, isKept := []Row{}, map[string]bool{}
	for measure := range Measures {
		sorted := By(rows, measure)
		for _, row := range sorted[:min(len(sorted), MaxRows)] {
			if !isKept[row.Name] {
				kept, isKept[row.Name] = append(kept, row), true
			}
		}
	}
	return kept
}

func slowestOf(requests []Slow) []Slow {
	slices.SortStableFunc(requests, func(a, b Slow) int { return cmp.Compare(b.Millis, a.Millis) })
	return requests[:min(len(requests), MaxRows)]
}
