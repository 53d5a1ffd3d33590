package compare

import (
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

// Workloads returns every built-in workload that a comparison can run.
func Workloads() []workloads.Workload { return append(workloads.Builtins(), ownWorkloads()...) }

// Load returns one of Workloads by its name, or reads a workload file.
func Load(name string) (workloads.Workload, error) {
	for _, w := range ownWorkloads() {
		if w.Name == input.Keyword(name) {
			return w, nil
		}
	}
	return workloads.Load(name)
}

// quickWorkloads are those of Options.Quick. None of them fills a disk or a heap in its few seconds.
var quickWorkloads = []string{"read-pipelined", "write", "write-latency", "quorum-mixed", "failover"}
