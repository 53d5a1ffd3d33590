package replay

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"rookery/jute"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/results"
	"rookery/loadgen/stats"
	"rookery/loadgen/workloads"
)

// score counts the answers, for any goroutine. A latency runs from the send: a step that waits for another
// session's waits for the replay's sake, and the application that wrote the log need not have.
type score struct {
	mutex        sync.Mutex
	began, ended time.Time
	cpu          time.Duration
	all, second  stats.Sum
	byName       map[string]*stats.Sum
	byCode       map[string]int64
	perSecond    []results.Summary
	// behind is the longest that a step was sent after it was due.
	behind time.Duration
}

func (c *score) begin() time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.all.Latency, c.second.Latency = stats.NewHistogram(), stats.NewHistogram()
	c.byName, c.byCode = map[string]*stats.Sum{}, map[string]int64{}
	c.began, c.cpu = time.Now(), host.OwnCPU()
	return c.began
}

func (c *score) record(s *step, code jute.Code) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.ended.IsZero() {
		return
	}
	now := time.Now()
	c.reach(now)
	if !s.due.IsZero() {
		c.behind = max(c.behind, s.sent.Sub(s.due))
	}
	if c.byName[s.name] == nil {
		c.byName[s.name] = &stats.Sum{Latency: stats.NewHistogram()}
	}
	for _, sum := range []*stats.Sum{&c.all, &c.second, c.byName[s.name]} {
		if code == s.want {
			_ = sum.Latency.RecordValue(int64(min(now.Sub(s.sent), stats.MaxLatency))) // Clamped, so in range.
		} else {
			sum.Errors++
		}
	}
	if code != s.want {
		c.byCode[code.String()]++
	}
}

// reach ends every second before now.
func (c *score) reach(now time.Time) {
	for len(c.perSecond) < int(now.Sub(c.began)/time.Second) {
		c.perSecond = append(c.perSecond, results.Summarize(c.second, 1))
		c.second.Latency.Reset()
		c.second.Errors = 0
	}
}

func (c *score) end() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.ended, c.cpu = time.Now(), host.OwnCPU()-c.cpu
	c.reach(c.ended)
	c.perSecond = append(c.perSecond, results.Summarize(c.second, (c.ended.Sub(c.began)%time.Second).Seconds()))
}

// result may be called once the score has ended, after which nothing changes it.
func (c *score) result(options Options, found survey, interrupted bool) *results.Run {
	seconds := c.ended.Sub(c.began).Seconds()
	r := &results.Run{
		Summary: results.Summarize(c.all, seconds), ErrorsByCode: c.byCode, PerOperation: map[string]results.Summary{}, PerSecond: c.perSecond,
		Start: c.began.Round(0).UTC(), Seconds: seconds, Interrupted: interrupted, Warnings: []string{}, Machine: results.ThisMachine(),
		Generator: results.Generator{Count: 1, CPU: c.cpu.Seconds() / seconds / float64(runtime.NumCPU())},
		Settings: results.Settings{
			Servers: options.Servers, DurationSeconds: seconds, Threads: runtime.NumCPU(), TLS: options.TLS != nil,
			Workload: workloads.Workload{Name: fmt.Sprintf("txns %v to %v", found.first, found.last), Scenario: "replay", Sessions: found.peakSessions},
		},
	}
	if options.Speed > 0 {
		r.Settings.Workload.Rate = math.Ceil(float64(found.txns) / max(found.span, time.Millisecond).Seconds() * options.Speed)
	}
	for name, sum := range c.byName {
		r.PerOperation[name] = results.Summarize(*sum, seconds)
	}
	if c.behind > 500*time.Millisecond {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the replay fell up to %v behind the log's pace, which the latencies leave out", c.behind.Round(time.Millisecond)))
	}
	if interrupted {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the replay ended early, after %.1f s", seconds))
	}
	return r
}
