package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	mathstats "github.com/aclements/go-moremath/stats"

	"rookery/internal/bench/host"
)

// Target is one side of a comparison. Exactly one of Servers, Rookery and JavaClasspath is set.
type Target struct {
	Name string `json:"name"`
	// Servers is the connect string of servers that are already running.
	Servers string `json:"servers,omitempty"`
	// Rookery is an executable to start as "Rookery serve zoo.cfg".
	Rookery string `json:"rookery,omitempty"`
	// JavaClasspath holds a Java ZooKeeper to start.
	JavaClasspath string `json:"java_classpath,omitempty"`
	// Version is what a server said of itself, if one did.
	Version string `json:"version,omitempty"`
}

// CompareOptions describes a comparison.
type CompareOptions struct {
	// Targets are compared with the first of them. A single target is only measured.
	Targets []Target
	Access
	// Workloads defaults to those of the standard ones that every target can run.
	Workloads        []Workload
	Repeats          int
	Warmup, Duration time.Duration
	// JVMWarmup replaces Warmup in a workload's first run on a target that may be a JVM.
	JVMWarmup time.Duration
	Threads   int
	// Dir is where started servers keep their data. It must be on a disk.
	Dir string
	// Scrape, unless 0, turns on a started Rookery's AdminServer and metrics, and is how often those are read.
	Scrape time.Duration
	// Unpinned leaves a standalone server and the generator free to use any core.
	Unpinned bool
	// Progress, if set, is told in words of each run.
	Progress func(string)
	// Checkpoint, if set, is lent the results so far whenever every target has had another turn.
	Checkpoint func(*Comparison)
}

// Comparison is the outcome of Compare.
type Comparison struct {
	Contests []Contest `json:"workloads"`
	// Finished says that every repeat of every workload was tried.
	Finished bool     `json:"finished"`
	Targets  []Target `json:"targets"`
	// Method says in words how the figures were taken.
	Method  []string  `json:"method"`
	Start   time.Time `json:"start"`
	Machine Machine   `json:"machine"`
}

// Contest is one workload on every target.
type Contest struct {
	Workload Workload `json:"workload"`
	// Measure names the figure that is compared, and Unit its unit: "ops/s", "ms" or "MiB".
	Measure string `json:"measure"`
	Unit    string `json:"unit"`
	// Sides follows the order of the targets. It holds the complete rounds, and is empty if Error is set.
	Sides []Side `json:"sides"`
	Error string `json:"error,omitempty"`
}

// Side is one target's figures in a Contest.
type Side struct {
	Target string    `json:"target"`
	Values []float64 `json:"values"`
	// Value is the median of Values.
	Value float64 `json:"value"`
	// Ratio is how many times better the first target did than this one. Its 95%
	// confidence interval runs from RatioLow to RatioHigh, and needs two repeats.
	Ratio     float64 `json:"ratio,omitempty"`
	RatioLow  float64 `json:"ratio_low,omitempty"`
	RatioHigh float64 `json:"ratio_high,omitempty"`
	// These are medians over the repeats, summed over the servers, for started servers only.
	CPUMicrosPerOp float64   `json:"cpu_us_per_op,omitempty"`
	RSSBytes       int64     `json:"rss_bytes,omitempty"`
	Runs           []*Result `json:"runs,omitempty"`
}

// Compare runs each workload on each target, alternating between them. A
// workload that fails does not stop the others: Compare then returns the
// Comparison as well as the error. While it has a standalone server running, it
// confines the whole calling process to the other cores.
func Compare(ctx context.Context, options CompareOptions) (*Comparison, error) {
	c := &comparer{CompareOptions: options, cores: host.CPUs()}
	if err := c.prepare(); err != nil {
		return nil, err
	}
	comparison := &Comparison{Contests: []Contest{}, Targets: c.Targets, Method: c.method(), Start: time.Now().UTC(), Machine: thisMachine()}
	var failures []error
	for _, workload := range c.Workloads {
		err := c.contest(ctx, workload, comparison)
		failures = append(failures, c.stopAll())
		if ctx.Err() != nil {
			return comparison, errors.Join(append(failures, context.Cause(ctx))...)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", workload.Name, err))
		}
	}
	comparison.Finished = true
	return comparison, errors.Join(failures...)
}

type comparer struct {
	CompareOptions
	cores   []int
	entries []*entrant
	pinned  bool
}

func (c *comparer) prepare() error {
	if len(c.Targets) == 0 || c.Repeats < 1 || c.Duration <= 0 || c.Warmup < 0 || c.JVMWarmup < 0 || c.Threads < 0 || c.Scrape < 0 {
		return errors.New("a comparison needs a target, at least one repeat, a duration above 0 and no negative warm-up, threads or scrape interval")
	}
	if c.Progress == nil {
		c.Progress = func(string) {}
	}
	if c.Checkpoint == nil {
		c.Checkpoint = func(*Comparison) {}
	}
	c.Targets = slices.Clone(c.Targets)
	for _, target := range c.Targets {
		if slices.ContainsFunc(c.entries, func(e *entrant) bool { return e.Name == target.Name }) {
			return fmt.Errorf("two targets are called %q; tell them apart with NAME=", target.Name)
		}
		entry, err := c.newEntrant(target)
		if err != nil {
			return fmt.Errorf("target %q: %w", target.Name, err)
		}
		c.entries = append(c.entries, entry)
	}
	running := slices.ContainsFunc(c.entries, func(e *entrant) bool { return !e.started() })
	unfit := func(w Workload) bool { return running && ruleFor(w).needsProcess }
	c.Workloads = slices.Clone(c.Workloads)
	if len(c.Workloads) == 0 {
		c.Workloads = slices.DeleteFunc(Builtins(), func(w Workload) bool {
			_, standard := standardRules[w.Name]
			return !standard || unfit(w)
		})
	}
	for i, w := range c.Workloads {
		if unfit(w) {
			return fmt.Errorf("workload %q needs targets that the comparison starts itself", w.Name)
		}
		c.Workloads[i] = w.withDefaults()
		if err := c.Workloads[i].validate(); err != nil {
			return fmt.Errorf("workload %q: %w", w.Name, err)
		}
	}
	return nil
}

// contest adds a workload to the comparison, and brings it up to date after each round.
func (c *comparer) contest(ctx context.Context, workload Workload, comparison *Comparison) error {
	rule, earlier := ruleFor(workload), comparison.Contests
	contest := Contest{Workload: workload, Measure: rule.measure, Unit: rule.unit}
	samples := make([][]sample, len(c.entries))
	for repeat := range c.Repeats {
		err := c.round(ctx, workload, rule, repeat, samples)
		if err != nil && ctx.Err() != nil {
			return err // The complete rounds stand.
		}
		if err == nil {
			contest.Sides = c.sides(samples, rule)
		} else {
			contest.Sides, contest.Error = nil, err.Error()
			c.Progress(printable(contest.failure()))
		}
		comparison.Contests = append(earlier, contest) //nolint:gocritic // Each round replaces the one before.
		c.Checkpoint(comparison)
		if err != nil {
			return err
		}
	}
	for _, side := range contest.Sides[1:] {
		c.Progress(fmt.Sprintf("%s ratio to %s: %s", workload.Name, printable(side.Target), formatRatio(side.Ratio)))
	}
	return nil
}

// round gives every target a turn, and adds to its samples.
func (c *comparer) round(ctx context.Context, workload Workload, rule rule, repeat int, samples [][]sample) error {
	for turn := range c.entries {
		// Every other round runs backwards, so that drift in the machine favours no side.
		if repeat%2 == 1 {
			turn = len(c.entries) - 1 - turn
		}
		entry := c.entries[turn]
		got, err := c.trial(ctx, entry, workload, rule, repeat == 0)
		if err != nil {
			return fmt.Errorf("on %s: %w", entry.Name, err)
		}
		c.Targets[turn].Version = entry.Version
		c.Progress(fmt.Sprintf("%s %d/%d on %s: %s", workload.Name, repeat+1, c.Repeats, printable(entry.Name), got.describe(rule)))
		samples[turn] = append(samples[turn], got)
	}
	return nil
}

func (c *comparer) sides(samples [][]sample, rule rule) []Side {
	sides := make([]Side, len(samples))
	for i := range sides {
		side := &sides[i]
		var cpu, rss []float64
		for _, got := range samples[i] {
			side.Values, cpu, rss = append(side.Values, got.value), append(cpu, got.cpuMicrosPerOp), append(rss, float64(got.rssBytes))
			if got.run != nil {
				side.Runs = append(side.Runs, got.run)
			}
		}
		side.Target, side.Value, side.CPUMicrosPerOp, side.RSSBytes = c.entries[i].Name, median(side.Values), median(cpu), int64(median(rss))
		if i > 0 && rule.unit == unitRate {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(sides[0].Values, side.Values)
		} else if i > 0 {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(side.Values, sides[0].Values)
		}
	}
	return sides
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratio divides the medians of two equally long samples. The bounds are Welch's
// 95% interval on their logarithms, or 0 for samples of one. That interval is
// about the means, so it is widened if it leaves the ratio out.
func ratio(above, below []float64) (value, low, high float64) {
	value = median(above) / median(below)
	n := float64(len(above))
	if n < 2 {
		return value, 0, 0
	}
	a, b := logVariance(above)/n, logVariance(below)/n
	if a+b == 0 {
		return value, value, value
	}
	mean := mathstats.GeoMean(above) / mathstats.GeoMean(below)
	freedom := (a + b) * (a + b) * (n - 1) / (a*a + b*b)
	margin := math.Exp(mathstats.InvCDF(mathstats.TDist{V: freedom})(0.975) * math.Sqrt(a+b))
	return value, min(mean/margin, value), max(mean*margin, value)
}

func logVariance(values []float64) float64 {
	logs := make([]float64, len(values))
	for i, value := range values {
		logs[i] = math.Log(value)
	}
	return mathstats.Variance(logs)
}

func (c *comparer) method() []string {
	method := []string{
		fmt.Sprintf("Each workload ran %d times on each target, alternating between them, for %v after a warm-up of %v. "+
			"Every reply was checked, and an error failed the workload.", c.Repeats, c.Duration, c.Warmup),
		"A figure is the median of the repeats. A ratio says how many times better the first target did; " +
			"its spread is the 95% confidence interval (Welch's, on logarithms).",
	}
	if slices.ContainsFunc(c.entries, (*entrant).mayBeJVM) {
		method = append(method, fmt.Sprintf("On a target that may be a JVM, each workload's first warm-up was %v, "+
			"as was the warm-up before every failover. Memory and restart were measured on fresh servers.", max(c.JVMWarmup, c.Warmup)))
	}
	if slices.ContainsFunc(c.entries, (*entrant).started) {
		method = append(method, "Each workload had new servers, on loopback with fsync on and maxClientCnxns=0. "+
			"A run began once all of them were idle and their files were on disk. CPU and RSS are sums over an ensemble's servers.")
		for _, name := range []string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"} {
			if value := os.Getenv(name); value != "" {
				method = append(method, fmt.Sprintf("The servers had %s=%s in their environment.", name, value))
			}
		}
		if c.canPin() {
			method = append(method, "A standalone server was pinned to one core and the generator to the rest. Ensembles of three shared all cores with the generator.")
		}
	}
	if slices.ContainsFunc(c.Targets, func(t Target) bool { return t.JavaClasspath != "" }) {
		method = append(method, fmt.Sprintf("Java ran with %s; for memory also %s; for failover also %s; for TLS also %s.",
			javaFlags, javaMemoryFlags, javaFailoverFlags, javaTLSFlags))
	}
	if c.Scrape > 0 && slices.ContainsFunc(c.Targets, func(t Target) bool { return t.Rookery != "" }) {
		method = append(method, fmt.Sprintf("Rookery ran with its AdminServer and Prometheus endpoint on, and was scraped every %v.", c.Scrape))
	}
	if c.TLS != nil && slices.ContainsFunc(c.entries, func(e *entrant) bool { return !e.started() }) {
		method = append(method, "Servers that were already running were reached with TLS.")
	}
	return method
}
