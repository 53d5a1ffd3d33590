package loadgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"rookery/loadgen/internal/host"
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
}

// CompareOptions describes a comparison.
type CompareOptions struct {
	// Targets are compared with the first of them. A single target is only measured.
	Targets []Target
	Access
	// Workloads defaults to those of the standard thirteen that every target can run.
	Workloads        []Workload
	Repeats          int
	Warmup, Duration time.Duration
	// JVMWarmup replaces Warmup in a workload's first run on a target that may be a JVM.
	JVMWarmup time.Duration
	Threads   int
	// Dir is where started servers keep their data. It must be on a disk.
	Dir string
	// Unpinned leaves a standalone server and the generator free to use any core.
	Unpinned bool
	// Progress, if set, is told in words of each run.
	Progress func(string)
}

// Comparison is the outcome of Compare.
type Comparison struct {
	Contests []Contest `json:"workloads"`
	Targets  []Target  `json:"targets"`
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
	// Sides follows the order of the targets. It is empty if Error is set.
	Sides []Side `json:"sides"`
	Error string `json:"error,omitempty"`
}

// Side is one target's figures in a Contest.
type Side struct {
	Target string    `json:"target"`
	Values []float64 `json:"values"`
	// Value is the geometric mean of Values.
	Value float64 `json:"value"`
	// Ratio is how many times better the first target did than this one. Its 95%
	// confidence interval runs from RatioLow to RatioHigh, and needs two repeats.
	Ratio     float64 `json:"ratio,omitempty"`
	RatioLow  float64 `json:"ratio_low,omitempty"`
	RatioHigh float64 `json:"ratio_high,omitempty"`
	// These are means over the repeats, summed over the servers, for started servers only.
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
	comparison := &Comparison{Targets: c.Targets, Method: c.method(), Start: time.Now().UTC(), Machine: thisMachine()}
	var failures []error
	for _, workload := range c.Workloads {
		rule := ruleFor(workload)
		contest := Contest{Workload: workload, Measure: rule.measure, Unit: rule.unit}
		var err error
		if contest.Sides, err = c.contest(ctx, workload, rule); err != nil {
			contest.Error = err.Error()
			failures = append(failures, fmt.Errorf("%s: %w", workload.Name, err), c.stopAll())
		}
		comparison.Contests = append(comparison.Contests, contest)
		if ctx.Err() != nil {
			break
		}
	}
	return comparison, errors.Join(append(failures, c.stopAll())...)
}

type comparer struct {
	CompareOptions
	cores   []int
	entries []*entrant
	pinned  bool
}

func (c *comparer) prepare() error {
	if len(c.Targets) == 0 || c.Repeats < 1 || c.Duration <= 0 || c.Warmup < 0 || c.JVMWarmup < 0 {
		return errors.New("a comparison needs a target, at least one repeat, a duration above 0 and no negative warm-up")
	}
	if c.Progress == nil {
		c.Progress = func(string) {}
	}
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
	if c.Workloads = slices.Clone(c.Workloads); len(c.Workloads) == 0 {
		c.Workloads = slices.DeleteFunc(Builtins(), func(w Workload) bool {
			_, standard := standardRules[w.Name]
			return !standard || unfit(w)
		})
	}
	for i, w := range c.Workloads {
		if unfit(w) {
			return fmt.Errorf("workload %q measures the server's process, so it needs targets that the comparison starts itself", w.Name)
		}
		c.Workloads[i] = w.withDefaults()
		if err := c.Workloads[i].validate(); err != nil {
			return fmt.Errorf("workload %q: %w", w.Name, err)
		}
	}
	return nil
}

func (c *comparer) contest(ctx context.Context, workload Workload, rule rule) ([]Side, error) {
	sides := make([]Side, len(c.entries))
	for repeat := range c.Repeats {
		for turn := range c.entries {
			// Every other round runs backwards, so that drift in the machine favours no side.
			if repeat%2 == 1 {
				turn = len(c.entries) - 1 - turn
			}
			entry, side := c.entries[turn], &sides[turn]
			got, err := c.trial(ctx, entry, workload, rule, repeat == 0)
			if err != nil {
				return nil, fmt.Errorf("on %s: %w", entry.Name, err)
			}
			c.Progress(fmt.Sprintf("%s %d/%d on %s: %s", workload.Name, repeat+1, c.Repeats, entry.Name, got.describe(rule)))
			side.Target, side.Values = entry.Name, append(side.Values, got.value)
			side.CPUMicrosPerOp += got.cpuMicrosPerOp / float64(c.Repeats)
			side.RSSBytes += got.rssBytes / int64(c.Repeats)
			if got.run != nil {
				side.Runs = append(side.Runs, got.run)
			}
		}
	}
	for i := range sides {
		side := &sides[i]
		side.Value = stat.GeometricMean(side.Values, nil)
		if i > 0 && rule.unit == unitRate {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(sides[0].Values, side.Values)
		} else if i > 0 {
			side.Ratio, side.RatioLow, side.RatioHigh = ratio(side.Values, sides[0].Values)
		}
	}
	return sides, nil
}

// ratio divides the geometric means of two equally long samples. The bounds
// are Welch's 95% interval on their logarithms, or 0 for samples of one.
func ratio(above, below []float64) (mean, low, high float64) {
	mean = stat.GeometricMean(above, nil) / stat.GeometricMean(below, nil)
	n := float64(len(above))
	if n < 2 {
		return mean, 0, 0
	}
	a, b := logVariance(above)/n, logVariance(below)/n
	if a+b == 0 {
		return mean, mean, mean
	}
	freedom := (a + b) * (a + b) * (n - 1) / (a*a + b*b)
	margin := math.Exp(distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(0.975) * math.Sqrt(a+b))
	return mean, mean / margin, mean * margin
}

func logVariance(values []float64) float64 {
	logs := make([]float64, len(values))
	for i, value := range values {
		logs[i] = math.Log(value)
	}
	return stat.Variance(logs, nil)
}

func (c *comparer) method() []string {
	method := []string{
		fmt.Sprintf("Each workload ran %d times on each target, alternating between them, for %v after a warm-up of %v. "+
			"Every reply was checked, and an error failed the workload.", c.Repeats, c.Duration, c.Warmup),
		"A figure is the geometric mean of the repeats. A ratio says how many times better the first target did; " +
			"its spread is the 95% confidence interval (Welch's, on logarithms).",
	}
	if slices.ContainsFunc(c.entries, (*entrant).mayBeJVM) {
		method = append(method, fmt.Sprintf("On a target that may be a JVM, each workload's first warm-up was %v. "+
			"Memory and restart were measured on fresh servers.", max(c.JVMWarmup, c.Warmup)))
	}
	if slices.ContainsFunc(c.entries, (*entrant).started) {
		method = append(method, "Started servers ran on loopback with fsync on and maxClientCnxns=0. CPU and RSS are sums over an ensemble's servers.")
		if c.canPin() {
			method = append(method, "A standalone server was pinned to one core and the generator to the rest. Ensembles of three shared all cores with the generator.")
		}
	}
	if slices.ContainsFunc(c.Targets, func(t Target) bool { return t.JavaClasspath != "" }) {
		method = append(method, fmt.Sprintf("Java ran with %s; for memory also %s; for failover also %s.", javaFlags, javaMemoryFlags, javaFailoverFlags))
	}
	return method
}
