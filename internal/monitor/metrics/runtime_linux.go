package metrics

import (
	"fmt"
	"os"
	"runtime/metrics"
	"time"

	"rookery/internal/monitor/figures"

	"golang.org/x/sys/unix"
)

var processStart = time.Now()

// Runtime returns the figures of the process and of Go, under their usual names. It does not stop the world.
func Runtime() []figures.Figure {
	var list []figures.Figure
	add := func(kind figures.Kind, name string, value float64, help string) {
		list = append(list, figures.Figure{Name: name, Help: help, Kind: kind, Value: value})
	}
	add(figures.Gauge, "process_start_time_seconds", float64(processStart.Unix()), "When the process started.")
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		add(figures.Counter, "process_cpu_seconds_total", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), "User and system CPU time.")
	}
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm") // Without it the scan fails.
	if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
		add(figures.Gauge, "process_resident_memory_bytes", float64(resident*os.Getpagesize()), "Resident memory.")
	}

	samples := []metrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	add(figures.Gauge, "go_goroutines", float64(samples[0].Value.Uint64()), "Goroutines.")
	add(figures.Gauge, "go_memstats_heap_alloc_bytes", float64(samples[1].Value.Uint64()), "Heap objects that are live or not yet swept.")
	add(figures.Counter, "go_gc_cycles_total_gc_cycles_total", float64(samples[2].Value.Uint64()), "Garbage collections.")
	return list
}
