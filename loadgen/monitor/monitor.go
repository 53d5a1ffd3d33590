// Package monitor reads the servers' own figures during a run, from mntr, srvr or /metrics, on Rookery and Java alike.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"rookery/loadgen/internal/host"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
)

// Options says where the figures come from. Four-letter commands are always tried.
type Options struct {
	Interval time.Duration
	// MetricsURLs is empty, or has one for each server.
	MetricsURLs []string
	// Cores is how many each server may use, if that is known.
	Cores int
	// Usage is set for servers that run on this machine, and so share its cores.
	Usage func(server int) (host.Usage, error)
}

// readTimeout bounds one reading, so that a frozen server shows as a gap.
const readTimeout = 2 * time.Second

// client uses no proxy and follows no redirect, so it asks only the addresses that the user has named.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Check finds a metrics address that does not work before a run, and not after it.
func (o *Options) Check(ctx context.Context, servers int) error {
	if len(o.MetricsURLs) > 0 && len(o.MetricsURLs) != servers {
		return fmt.Errorf("there are %d servers and %d metrics addresses; give one for each, in the same order", servers, len(o.MetricsURLs))
	}
	for _, url := range o.MetricsURLs {
		ctx, cancel := context.WithTimeout(ctx, 5*readTimeout)
		err := Reading{Values: map[string]float64{}}.addMetrics(ctx, client, url)
		cancel()
		if err != nil {
			return fmt.Errorf("read the metrics: %w", err)
		}
	}
	return nil
}

// Monitor follows the servers of one run. With no Options it reads nothing.
type Monitor struct {
	options *Options
	dialer  *wire.Dialer
	servers []*server
}

type server struct {
	index   int
	figures results.ServerFigures
	noMntr  bool
	last    Reading
	lastAt  time.Time
}

// New takes a first reading, from which the limits that the servers reach are counted.
func New(ctx context.Context, dialer *wire.Dialer, options *Options) *Monitor {
	m := &Monitor{options: options, dialer: dialer}
	if options == nil {
		return m
	}
	for i, address := range dialer.Servers {
		m.servers = append(m.servers, &server{index: i, figures: results.ServerFigures{
			Address: address, Cores: options.Cores, SharedCores: options.Usage != nil, LimitsReached: map[string]int64{},
		}})
	}
	m.each(func(s *server) { m.advance(ctx, s) })
	return m
}

func (m *Monitor) each(do func(*server)) (figures []results.ServerFigures) {
	var all sync.WaitGroup
	for _, s := range m.servers {
		all.Go(func() { do(s) })
	}
	all.Wait()
	for _, s := range m.servers {
		figures = append(figures, s.figures)
	}
	return figures
}

// SinceNew returns one sample of each server, for a run that never began.
func (m *Monitor) SinceNew(ctx context.Context) []results.ServerFigures {
	return m.each(func(s *server) { s.figures.Samples = []results.Sample{m.advance(ctx, s)} })
}

// Sample takes samples until ctx ends, and a last one then.
func (m *Monitor) Sample(ctx context.Context, begin time.Time) []results.ServerFigures {
	return m.each(func(s *server) {
		m.advance(context.WithoutCancel(ctx), s)
		for ended := false; !ended; {
			ended = wire.Sleep(ctx, m.options.Interval-time.Since(begin)%m.options.Interval) != nil
			if ended && len(s.figures.Samples) > 0 && time.Since(s.lastAt) < m.options.Interval/2 {
				return // Rates over so short a time would be noise.
			}
			sample := m.advance(context.WithoutCancel(ctx), s)
			sample.At = time.Since(begin).Seconds()
			s.figures.Samples = append(s.figures.Samples, sample)
		}
	})
}

func (m *Monitor) read(ctx context.Context, s *server) (r Reading) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if !s.noMntr {
		var allowed bool
		r, allowed = Mntr(ctx, s.figures.Address, m.dialer.TLS)
		s.noMntr = !allowed
	}
	if s.noMntr {
		r, _ = Srvr(ctx, s.figures.Address, m.dialer.TLS)
	}
	if len(m.options.MetricsURLs) > 0 {
		_ = r.addMetrics(ctx, client, m.options.MetricsURLs[s.index]) // A server that is down leaves a gap.
	}
	if m.options.Usage != nil {
		if usage, err := m.options.Usage(s.index); err == nil {
			r.Values["process_cpu_seconds_total"], r.Values["process_resident_memory_bytes"] = usage.CPU.Seconds(), float64(usage.RSSBytes)
		}
	}
	return r
}

var gauges = map[results.Figure]string{
	results.Outstanding: "outstanding_requests", results.Connections: "num_alive_connections", results.Watches: "watch_count",
	results.Znodes: "znode_count", results.Descriptors: "open_file_descriptor_count", results.MaxDescriptors: "max_file_descriptor_count",
	results.MemoryFull: "rookery_memory_full", results.DiskSpaceShort: "rookery_disk_space_short",
}

var counters = map[results.Figure]string{
	results.CPUCores: "process_cpu_seconds_total", results.RequestsPerSec: "packets_received", results.FsyncsPerSec: "cnt_fsynctime",
}

// advance reads a server, and compares that with its reading before.
func (m *Monitor) advance(ctx context.Context, s *server) results.Sample {
	now := m.read(ctx, s)
	before, seconds := s.last, time.Since(s.lastAt).Seconds()
	s.last, s.lastAt, s.figures.Version = now, time.Now(), cmp.Or(now.Version, s.figures.Version)
	// A counter that has gone back belongs to a server that has restarted.
	growth := func(name string) (float64, bool) {
		old, had := before.Values[name]
		value, has := now.Values[name]
		return value - old, had && has && value >= old
	}
	sample := results.Sample{Mode: now.Mode, Figures: map[results.Figure]float64{}}
	for figure, name := range gauges {
		if value, ok := now.Values[name]; ok {
			sample.Figures[figure] = value
		}
	}
	for figure, name := range counters {
		if grown, ok := growth(name); ok {
			sample.Figures[figure] = grown / seconds
		}
	}
	if bytes, ok := now.Values["process_resident_memory_bytes"]; ok {
		sample.Figures[results.ResidentMiB] = bytes / (1 << 20)
	}
	syncs, _ := growth("cnt_fsynctime")
	if millis, ok := growth("sum_fsynctime"); ok && syncs > 0 {
		sample.Figures[results.FsyncMillis] = millis / syncs
	}
	_, isRookery := now.Values["rookery_ready"]
	for name := range now.Values {
		limit, ok := strings.CutPrefix(name, "rookery_limits_reached_total_")
		if name == "connection_rejected" && !isRookery {
			limit, ok = "connections", true
		}
		if grown, known := growth(name); ok && known && grown > 0 {
			s.figures.LimitsReached[limit] += int64(grown)
		}
	}
	return sample
}
