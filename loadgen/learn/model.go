package learn

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"

	"rookery/loadgen/operation"
	"rookery/loadgen/workloads"
)

// model turns an observation into a workload.
type model struct {
	o          *observation
	paths      []*learnedPath // The most important first.
	pathOf     map[*class]*learnedPath
	operations map[string][]string
	// spare counts the sessions that no population has yet.
	spare       int
	populations []workloads.Workload
}

func newModel(o *observation, anonymous bool) *model {
	m := &model{o: o, pathOf: map[*class]*learnedPath{}, operations: map[string][]string{}, spare: min(o.sessions, workloads.MaxSessions/2)}
	m.choosePaths(anonymous)
	return m
}

func threeDigits(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // It has just been written.
	return rounded
}

// rate is that of a count, and never so low as to mean a closed loop.
func (m *model) rate(count float64) float64 {
	return max(threeDigits(count/m.o.seconds), workloads.MinRate)
}

func (m *model) add(population workloads.Workload) {
	population.Sessions = max(population.Sessions, 1)
	if population.Rate > 0 && population.Depth == 0 {
		// This lets a session keep its rate while answers take up to a tenth of a second.
		population.Depth = int(min(math.Ceil(population.Rate/float64(population.Sessions)/10)+1, 256))
	}
	m.spare -= population.Sessions
	m.populations = append(m.populations, population)
}

func (m *model) workload() workloads.Workload {
	writes, churns := m.planWrites()
	sessions := min(m.o.writers, m.spare)
	for _, group := range groupByPaths(writes) {
		// Without a log the writers are not known. Few are assumed, since each must build up znodes of its own to delete.
		const writesEach = 100
		count := total(group)
		share := math.Ceil(m.rate(count) / writesEach)
		if m.o.writers > 0 {
			share = math.Round(float64(sessions) * count / (total(writes) + total(churns)))
		}
		name := "writers-" + group[0].steps[0].Entries[0].Path
		m.add(workloads.Workload{Name: name, Sessions: min(int(share), m.spare), Rate: m.rate(count), Mix: m.define(group)})
	}
	if count := total(churns); count > 0 {
		sessions := m.rate(count)
		for _, p := range m.paths {
			sessions = max(sessions, p.ephemerals)
		}
		m.add(workloads.Workload{Name: "new-sessions", Sessions: min(int(math.Ceil(sessions)), m.spare/2), Depth: 1, Rate: m.rate(count), Mix: m.define(churns)})
	}
	reads := m.planWatchers()
	if m.spare > 0 || reads > m.o.txns/100 || len(m.populations) == 0 {
		m.add(workloads.Workload{Name: "readers", Sessions: m.spare, Rate: m.rate(reads), Path: m.paths[0].name, Mix: map[string]float64{"get": 100}})
	}
	w := workloads.Workload{Paths: map[string]workloads.Path{}, Operations: m.operations, Populations: m.populations}
	for _, p := range m.paths {
		w.Paths[p.name] = p.Path
	}
	return w
}

// watchers is a way to get the notifications that were seen.
type watchers struct {
	path            *learnedPath
	kind            operation.WatchKind
	sessions, count int
	notified        float64
}

// planWatchers adds populations that get as many notifications as the servers sent, and returns the reads that are left over.
// Their watches are persistent, because how many changes a one-shot watch misses depends on the servers' speed.
func (m *model) planWatchers() (reads float64) {
	reads, missing := m.o.reads, m.o.notified
	for nth := 1; nth <= 3 && missing > max(m.o.notified, m.o.txns)/20; nth++ {
		best, found := m.bestWatchers(missing)
		if !found {
			break
		}
		p, watch := best.path, workloads.Watch{Kind: best.kind, Count: best.count}
		followed := best.notified // A delete is followed by no read.
		if best.kind == operation.RecursiveWatch {
			followed *= 1 - p.plannedDeletes/(p.plannedSets+p.plannedCreates+p.plannedDeletes)
		}
		if followed <= 1.02*reads {
			reads, watch.Then = max(reads-followed, 0), "get"
			if best.kind == operation.RecursiveWatch && p.plannedCreates > p.plannedSets {
				watch.Then = "list"
			}
		}
		m.add(workloads.Workload{Name: "watchers-" + strconv.Itoa(nth), Sessions: best.sessions, Path: p.name, Watches: []workloads.Watch{watch}})
		missing -= best.notified
	}
	return reads
}

// bestWatchers takes, among the ways that come close to the notifications, the one that is nearest to the servers' count of watches.
func (m *model) bestWatchers(notified float64) (best watchers, found bool) {
	var ways []watchers
	for _, p := range m.paths {
		if p.plannedSets > 0 {
			ways = append(ways, m.fitWatchers(p, operation.PersistentWatch, p.plannedSets, 1, notified))
		}
		if changes := p.plannedSets + p.plannedCreates + p.plannedDeletes; changes > 0 {
			ways = append(ways, m.fitWatchers(p, operation.RecursiveWatch, changes, p.Children, notified))
		}
	}
	miss := func(w watchers) float64 { return max(math.Abs(w.notified/notified-1), 0.02) }
	distance := func(w watchers) float64 {
		return math.Abs(math.Log(float64(w.sessions*w.count) / float64(max(m.o.watches, 1))))
	}
	ways = slices.DeleteFunc(ways, func(w watchers) bool { return miss(w) >= 1 })
	if len(ways) == 0 {
		return best, false
	}
	return slices.MinFunc(ways, func(a, b watchers) int {
		return cmp.Or(cmp.Compare(miss(a), miss(b)), cmp.Compare(distance(a), distance(b)))
	}), true
}

// fitWatchers finds the number of watches, each on that many keys, that turns changes into the notifications wanted.
func (m *model) fitWatchers(p *learnedPath, kind operation.WatchKind, changes float64, keysEach int, wanted float64) watchers {
	const mostWatches = 1 << 22
	targets, available := (p.Znodes+keysEach-1)/keysEach, max(m.spare-1, 1)
	notified := func(watches int) float64 {
		rest := min(watches%targets*keysEach, p.Znodes) // The watches take the targets in turn, the most popular first.
		return changes * (float64(watches/targets) + harmonic(rest, p.ZipfExponent)/harmonic(p.Znodes, p.ZipfExponent))
	}
	most := min(available*targets, mostWatches)
	watches := 1 + sort.Search(most-1, func(i int) bool { return (notified(i+1)+notified(i+2))/2 >= wanted })
	count := (watches + available - 1) / available
	sessions := max((watches+count/2)/count, 1)
	return watchers{path: p, kind: kind, sessions: sessions, count: count, notified: notified(sessions * count)}
}
