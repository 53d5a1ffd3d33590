package compare

import (
	"fmt"
	"os"
	"slices"

	"rookery/loadgen/results"
)

// method says in words how the figures were taken.
func (c *comparer) method() []string {
	method := []string{
		fmt.Sprintf("Each workload ran %d times on each target, alternating between them, for %v after a warm-up of %v. "+
			"Every reply was checked, and an error failed the workload.", c.Repeats, c.Duration, c.Warmup),
		"A figure is the median of the repeats. A ratio says how many times better the first target did; " +
			"its spread is the 95% confidence interval (Welch's, on logarithms).",
	}
	if slices.ContainsFunc(c.running, (*runningTarget).mayBeJVM) {
		method = append(method, fmt.Sprintf("On a target that may be a JVM, each workload's first warm-up was %v, "+
			"as was the warm-up before every failover. Memory and restart were measured on fresh servers.", max(c.JVMWarmup, c.Warmup)))
	}
	if slices.ContainsFunc(c.running, (*runningTarget).started) {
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
	if slices.ContainsFunc(c.Targets, func(t results.Target) bool { return t.JavaClasspath != "" }) {
		method = append(method, fmt.Sprintf("Java ran with %s; for memory also %s; for failover also %s; for TLS also %s.",
			javaFlags, javaMemoryFlags, javaFailoverFlags, javaTLSFlags))
	}
	if c.Scrape > 0 && slices.ContainsFunc(c.Targets, func(t results.Target) bool { return t.Rookery != "" }) {
		method = append(method, fmt.Sprintf("Rookery ran with its AdminServer and Prometheus endpoint on, and was scraped every %v.", c.Scrape))
	}
	if c.TLS != nil && slices.ContainsFunc(c.running, func(e *runningTarget) bool { return !e.started() }) {
		method = append(method, "Servers that were already running were reached with TLS.")
	}
	return method
}
