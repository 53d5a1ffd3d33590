package compare

import (
	"slices"

	"rookery/loadgen/internal/input"
	"rookery/loadgen/workloads"
)

// ownWorkloads returns the workloads that mean something only in a comparison, which does more with them than run them.
func ownWorkloads() []workloads.Workload {
	type weights = map[string]float64
	list := []workloads.Workload{
		{Name: "disturbance", Sessions: 10_000, Rate: 10_000, Mix: weights{"get": 50, "set": 50}},
		// Its depth lets the light client keep its rate through a wait of seconds.
		{Name: "neighbour", Sessions: 1, Depth: 4096, Rate: 550, Mix: weights{"get": 500, "set": 50}, Znodes: 100},
		{Name: "shared-watches", Sessions: 1000, Znodes: 1000},
	}
	for i := range list {
		list[i] = list[i].WithDefaults()
	}
	return list
}

func shapes() (list []workloads.Workload) {
	for _, shape := range workloads.Shapes() {
		list = append(list, shape.Workload(shape.Size))
	}
	return list
}

// Workloads returns every built-in workload that a comparison can run.
func Workloads() []workloads.Workload {
	return slices.Concat(workloads.Builtins(), ownWorkloads(), shapes())
}

// Load returns one of Workloads by its name, all the shapes for "shapes", or what a workload file holds.
func Load(name string) ([]workloads.Workload, error) {
	if input.Keyword(name) == "shapes" {
		return shapes(), nil
	}
	w, err := LoadOne(name)
	return []workloads.Workload{w}, err
}

// LoadOne is workloads.Load, for which the workloads that only a comparison can run are built in too.
func LoadOne(name string) (workloads.Workload, error) {
	for _, w := range ownWorkloads() {
		if w.Name == input.Keyword(name) {
			return w, nil
		}
	}
	return workloads.Load(name)
}

// Describe gives a built-in workload's load in a line.
func Describe(w workloads.Workload) string {
	if slices.ContainsFunc(ownWorkloads(), func(own workloads.Workload) bool { return own.Name == w.Name }) {
		return w.String() + " (only for compare)"
	}
	return w.String()
}

// loadOnly leaves out a workload's phases, faults and targets. A comparison has its own schedule, and a slow side is a figure and no failure.
func loadOnly(w workloads.Workload) workloads.Workload {
	w.Phases, w.Faults, w.Targets, w.Populations = nil, nil, nil, slices.Clone(w.Populations)
	for i, p := range w.Populations {
		w.Populations[i] = loadOnly(p)
	}
	return w
}

// quickWorkloads are those of Options.Quick. None of them fills a disk or a heap in its few seconds.
var quickWorkloads = []string{"read-pipelined", "write", "write-latency", "quorum-mixed", "failover"}
