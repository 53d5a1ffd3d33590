package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rookery/loadgen/workloads"
)

// share returns generator i's part of a workload, with its defaults, that count generators run together.
//
// Each generator has a tree of its own. Sessions, rates and znodes all shrink alike, so a znode keeps its watchers
// and its rate of change. The warnings name the populations that had to grow.
func share(whole workloads.Workload, i, count int) (w workloads.Workload, warnings []string, _ error) {
	if whole.Sessions < count {
		return w, nil, fmt.Errorf("%d sessions cannot be shared among %d generators", whole.Sessions, count)
	}
	s := &sharer{index: i, count: count}
	w = whole
	if len(whole.Populations) == 0 {
		w = s.population(whole)
	} else {
		w.Sessions, w.Rate, w.Populations = 0, 0, nil // WithDefaults adds them up.
		for _, p := range whole.Populations {
			w.Populations = append(w.Populations, s.population(p))
		}
	}
	w.Paths = maps.Clone(whole.Paths)
	for _, name := range slices.Sorted(maps.Keys(w.Paths)) {
		path := w.Paths[name]
		path.Znodes = s.znodes(name, path, w.All())
		w.Paths[name] = path
	}
	w.Seed += uint64(i) << 32
	w = w.WithDefaults()
	return w, s.warnings, cmp.Or(s.err, w.Validate())
}

type sharer struct {
	index, count int
	warnings     []string
	err          error
}

// evenly is the same for every generator, since their results merge only if all but sessions and rates agree.
func (s *sharer) evenly(n int) int { return (n + s.count - 1) / s.count }

func (s *sharer) population(p workloads.Workload) workloads.Workload {
	if p.Sessions < s.count { // Every tree needs its writers.
		s.warnings = append(s.warnings, fmt.Sprintf("%s had a session in each of the %d generators, and not %d in all", p.Name, s.count, p.Sessions))
		p.Sessions = s.count
	}
	sessions := s.evenly(p.Sessions - s.index)
	p.Groups, p.CreateLimit = min(s.evenly(p.Groups), p.Sessions/s.count), s.evenly(p.CreateLimit)
	p.ScaleRate(float64(sessions) / float64(p.Sessions))
	p.Sessions = sessions
	if p.Path == "" {
		p.Znodes = s.znodes("", p.OwnPath(), []workloads.Workload{p})
	}
	return p
}

// znodes leaves a path as many as its users need. A parent keeps its size, since that is what a list costs.
func (s *sharer) znodes(name string, path workloads.Path, populations []workloads.Workload) int {
	needed, watched := path.Children, false
	for _, p := range populations {
		if p.Path == name && p.Scenario == workloads.Discovery {
			needed = max(needed, p.Groups*path.Children)
		}
		if p.Path == name && p.Scenario == workloads.Fanout {
			needed = max(needed, p.Groups)
		}
		for _, watch := range p.Watches {
			if cmp.Or(watch.Path, p.Path) != name {
				continue
			}
			watched, needed = true, max(needed, watch.Count)
			if watch.Kind.OnParents() {
				needed = max(needed, watch.Count*path.Children)
			}
		}
	}
	needed = min(needed, path.Znodes)
	if watched && needed > s.evenly(path.Znodes) {
		s.err = fmt.Errorf("%s has too few znodes to be shared among %d generators: a change would reach only some of its watchers",
			cmp.Or(name, populations[0].Name), s.count)
	}
	return max(needed, s.evenly(path.Znodes))
}
