package results

import (
	"fmt"
	"slices"

	"rookery/loadgen/internal/format"
)

// Shortage is something that ran out.
type Shortage struct {
	// What is "descriptors", "connections", "watches", "memory", "disk space", "cpu", "disk", "generator" or "unknown".
	What string `json:"what"`
	// Evidence gives the figures that show it.
	Evidence string `json:"evidence"`
}

// Error lets a run that could not open its sessions carry the reason.
func (s *Shortage) Error() string { return s.Evidence }

// HardLimit returns a limit at which one of the servers refused work, or nil.
func HardLimit(servers []ServerFigures) *Shortage {
	for _, s := range servers {
		open, _ := s.Peak(Descriptors)
		most, known := s.Peak(MaxDescriptors)
		full, _ := s.Peak(MemoryFull)
		short, _ := s.Peak(DiskSpaceShort)
		switch {
		case s.LimitsReached["descriptors"] > 0:
			return &Shortage{"descriptors", fmt.Sprintf("%s has no descriptor left for clients: its ulimit -n is %.0f, "+
				"of which it keeps an eighth (64 to 4,096) for storage, peers and monitoring; raise that limit", s.Address, most)}
		case known && open >= 0.98*most:
			return &Shortage{"descriptors", fmt.Sprintf("%s had %.0f of its %.0f descriptors open; raise its ulimit -n", s.Address, open, most)}
		case s.LimitsReached["connections"] > 0:
			return &Shortage{"connections", s.Address + " refused connections at its maxClientCnxns or maxCnxns"}
		case s.LimitsReached["watches"] > 0:
			return &Shortage{"watches", s.Address + " refused watches, which had taken all the memory that they may"}
		case full > 0:
			return &Shortage{"memory", s.Address + " had no memory left for writes that grow the tree"}
		case short > 0:
			return &Shortage{"disk space", s.Address + " was short of disk space"}
		}
	}
	return nil
}

// RanOut judges from the figures of a run that missed its latency target what it was short of.
func (r *Run) RanOut(targetMillis float64) *Shortage {
	if limit := HardLimit(r.ServerFigures); limit != nil {
		return limit
	}
	if cpu := r.cpuShortage(); cpu != nil {
		return cpu
	}
	if r.Generator.Limited {
		return &Shortage{"generator", fmt.Sprintf("it was %.0f%% busy and sent %s over 1 ms late; give it cores of its own",
			100*r.Generator.CPU, format.CountOf(r.Generator.LateSends, "operation"))}
	}
	for _, s := range r.ServerFigures {
		// A write waits for the sync that is under way, and then for its own.
		if mean, _ := s.Mean(FsyncMillis); 2*mean > targetMillis/2 {
			return &Shortage{"disk", fmt.Sprintf("%s took %s for the mean fsync, and a write waits for up to two", s.Address, format.Value(mean, format.UnitTime))}
		}
	}
	return &Shortage{"unknown", r.whyUnknown()}
}

func (r *Run) cpuShortage() *Shortage {
	// A server cannot spread all its work evenly, so it is short of CPU before every core is full.
	const busy = 0.8
	shared, sharedCores := r.Generator.CPU*float64(r.Settings.Threads), 0
	for _, s := range r.ServerFigures {
		used, _ := s.Mean(CPUCores)
		if s.Cores > 0 && used > busy*float64(s.Cores) {
			return &Shortage{"cpu", fmt.Sprintf("%s used %.2f of its %s", s.Address, used, format.CountOf(int64(s.Cores), "core"))}
		}
		if s.SharedCores {
			shared, sharedCores = shared+used, s.Cores
		}
	}
	if sharedCores > 0 && shared > busy*float64(sharedCores) {
		return &Shortage{"cpu", fmt.Sprintf("the servers and the generator used %.2f of the %s that they share", shared, format.CountOf(int64(sharedCores), "core"))}
	}
	return nil
}

func (r *Run) whyUnknown() string {
	if len(r.FigureTable().Rows) == 0 {
		return "the servers gave no figures; add mntr to their 4lw.commands.whitelist, or give --metrics"
	}
	busiest := func(figure Figure) (address string, most float64) {
		for _, s := range r.ServerFigures {
			if mean, ok := s.Mean(figure); ok && mean >= most {
				address, most = s.Address, mean
			}
		}
		return address, most
	}
	address, queued := busiest(Outstanding)
	text := fmt.Sprintf("no figure shows a limit; the longest queue was on %s, with a mean of %s requests", address, format.Number(queued))
	switch address, cores := busiest(CPUCores); {
	case address == "":
		return text + "; give --metrics to see the servers' CPU"
	case slices.ContainsFunc(r.ServerFigures, func(s ServerFigures) bool { return s.Cores == 0 }):
		return text + fmt.Sprintf("; %s used %.2f cores, and --server-cores would say whether that is all", address, cores)
	}
	return text
}
