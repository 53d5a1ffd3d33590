package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"rookery/loadgen/workloads"
)

// share returns generator i's part of a workload that count generators run together.
// Each generator has a tree of its own. A parent keeps its size, since that is what a list costs.
func share(w workloads.Workload, i, count int) (workloads.Workload, error) {
	w.Seed += uint64(i) << 32
	var err error
	if len(w.Populations) == 0 {
		w, err = sharePopulation(w, w.Paths, i, count)
	} else {
		w.Sessions, w.Rate, w.Populations = 0, 0, slices.Clone(w.Populations)
	}
	for k, population := range w.Populations {
		w.Populations[k], err = sharePopulation(population, w.Paths, i, count)
		if err != nil {
			return w, fmt.Errorf("%s: %w", population.Name, err)
		}
	}
	if err != nil {
		return w, err
	}
	w = w.WithDefaults() // This also copies the paths.
	for name, path := range w.Paths {
		path.Znodes = shareZnodes(path.Znodes, path.Children, count)
		w.Paths[name] = path
	}
	return w, w.Validate()
}

func evenly(n, count int) int { return (n + count - 1) / count }

func shareZnodes(znodes, children, count int) int {
	return max(evenly(znodes, count), min(znodes, children))
}

func sharePopulation(w workloads.Workload, paths map[string]workloads.Path, i, count int) (workloads.Workload, error) {
	if w.Sessions < count {
		return w, fmt.Errorf("%d sessions cannot be shared among %d generators", w.Sessions, count)
	}
	for _, watch := range w.Watches {
		path, named := paths[cmp.Or(watch.Path, w.Path)]
		if !named {
			path = w.OwnPath()
		}
		// Each generator's watchers would hear only its own writes, and so the servers would send fewer notifications than the workload has.
		if path.Parents() < count {
			return w, fmt.Errorf("it watches znodes under %d parents, which cannot be shared among %d generators", path.Parents(), count)
		}
	}
	sessions := (w.Sessions - i + count - 1) / count
	w.Rate *= float64(sessions) / float64(w.Sessions)
	w.Sessions = sessions
	w.Znodes, w.Groups, w.CreateLimit = shareZnodes(w.Znodes, w.Children, count), evenly(w.Groups, count), evenly(w.CreateLimit, count)
	if w.Scenario == workloads.Discovery {
		w.Znodes = max(w.Znodes, w.Groups*w.Children)
	}
	return w, nil
}
