package loadgen

import (
	"slices"
	"time"

	"rookery/loadgen/results"
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// gatherer adds each measured second to a result: in all, by server, by population and by phase.
type gatherer struct {
	result    *results.Run
	kinds     workloads.KindNames
	perServer []stats.Tally
	// These are by population, and empty unless the workload lists populations or has phases.
	perPopulation, inPhase []stats.Tally
	// phaseStart is the second at which the phase under way began.
	phaseStart int
}

func newGatherer(result *results.Run, servers int) *gatherer {
	w := result.Settings.Workload
	g := &gatherer{result: result, kinds: w.OperationNames(), perServer: make([]stats.Tally, servers), perPopulation: make([]stats.Tally, len(w.Populations))}
	result.PerPopulation = make([]results.Population, len(w.Populations))
	if len(w.Phases) > 0 {
		g.inPhase = make([]stats.Tally, len(w.All()))
	}
	return g
}

// addSecond takes the tallies of engine.Schedule.Interval.
func (g *gatherer) addSecond(tallies []stats.Tally) {
	r, servers := g.result, len(g.perServer)
	if phases := r.Settings.Workload.Phases; len(r.PerPhase) < len(phases)-1 {
		if length := time.Duration(phases[len(r.PerPhase)].Duration); time.Duration(len(r.PerSecond)-g.phaseStart)*time.Second == length {
			g.endPhase(length.Seconds())
		}
	}
	for i := range tallies {
		population := i / servers
		g.perServer[i%servers].Add(&tallies[i])
		if len(g.perPopulation) > 0 {
			g.perPopulation[population].Add(&tallies[i])
		}
		if len(g.inPhase) > 0 {
			g.inPhase[population].Add(&tallies[i])
		}
	}
	r.PerSecond = append(r.PerSecond, results.Summarize(stats.Total(tallies...), 1))
	if slices.ContainsFunc(r.Settings.Workload.All(), func(w workloads.Workload) bool { return len(w.Watches) > 0 }) {
		r.EventsPerSecond = append(r.EventsPerSecond, results.Summarize(stats.Events(tallies), 1))
	}
	for i := range r.PerPopulation {
		r.PerPopulation[i].PerSecond = append(r.PerPopulation[i].PerSecond, results.Summarize(stats.Total(tallies[i*servers:][:servers]...), 1))
	}
}

func (g *gatherer) endPhase(seconds float64) {
	r := g.result
	name := r.Settings.Workload.Phases[len(r.PerPhase)].Name
	var all stats.Tally
	for i := range g.inPhase {
		if len(r.PerPopulation) > 0 {
			r.PerPopulation[i].PerPhase = append(r.PerPopulation[i].PerPhase, results.NewPart(name, &g.inPhase[i], seconds, g.kinds))
		}
		all.Add(&g.inPhase[i])
		g.inPhase[i].Reset()
	}
	r.PerPhase, g.phaseStart = append(r.PerPhase, results.NewPart(name, &all, seconds, g.kinds)), len(r.PerSecond)
}

// finish fills in the totals once the result has its Seconds, and returns those of each server.
func (g *gatherer) finish() (perServer []results.Summary) {
	r := g.result
	if len(g.inPhase) > 0 {
		g.endPhase(r.Seconds - float64(g.phaseStart))
	}
	for i := range r.PerPopulation {
		r.PerPopulation[i].Part = results.NewPart(r.Settings.Workload.Populations[i].Name, &g.perPopulation[i], r.Seconds, g.kinds)
		results.EndSeconds(r.PerPopulation[i].PerSecond, r.Seconds)
	}
	var total stats.Tally
	for server := range g.perServer {
		total.Add(&g.perServer[server])
		perServer = append(perServer, results.Summarize(stats.Total(g.perServer[server]), r.Seconds))
	}
	r.SetTotals(&total)
	return perServer
}
