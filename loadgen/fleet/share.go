package fleet

import (
	"fmt"

	"rookery/loadgen/workloads"
)

// share returns generator i's part of a workload that count generators run together.
func share(w workloads.Workload, i, count int) (workloads.Workload, error) {
	if w.Sessions < count {
		return w, fmt.Errorf("%d sessions cannot be shared among %d generators", w.Sessions, count)
	}
	sessions := (w.Sessions - i + count - 1) / count
	w.Rate *= float64(sessions) / float64(w.Sessions)
	w.Sessions = sessions
	w.Seed += uint64(i) << 32
	// Each generator has a tree of its own. A parent keeps its size, since that is what a list costs.
	evenly := func(n int) int { return (n + count - 1) / count }
	w.Znodes, w.Groups, w.CreateLimit = max(evenly(w.Znodes), min(w.Znodes, w.Children)), evenly(w.Groups), evenly(w.CreateLimit)
	if w.Scenario == workloads.Discovery {
		w.Znodes = max(w.Znodes, w.Groups*w.Children)
	}
	return w, w.Validate()
}
