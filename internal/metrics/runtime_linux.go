package metrics

import (
	"fmt"
	"os"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"

	"rookery/internal/admin"
)

var processStart = time.Now()

// Runtime returns the figures of the process and of Go, under their usual names. It does not stop the world.
func Runtime() []admin.Figure {
	var figures []admin.Figure
	add := func(kind admin.Kind, name string, value float64, help string) {
		figures = append(figures, admin.Figure{Name: name, Help: help, Kind: kind, Value: value})
	}
	add(admin.Gauge, "process_start_time_seconds", float64(processStart.Unix()), "When the process started.")
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		add(admin.Counter, "process_cpu_seconds_total", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), "User and system CPU time.")
	}
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm") // Without it the scan fails.
	if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
		add(admin.Gauge, "process_resident_memory_bytes", float64(resident*os.Getpagesize()), "Resident memory.")
	}

	samples := []metrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	add(admin.Gauge, "go_goroutines", float64(samples[0].Value.Uint64()), "Goroutines.")
	add(admin.Gauge, "go_memstats_heap_alloc_bytes", float64(samples[1].Value.Uint64()), "Heap objects that are live or not yet swept.")
	add(admin.Counter, "go_gc_cycles_total_gc_cycles_total", float64(samples[2].Value.Uint64()), "Garbage collections.")
	return figures
}
