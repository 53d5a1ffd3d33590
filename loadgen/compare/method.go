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
			"as was the warm-up before every failover and disturbance. Memory and restart were measured on fresh servers.", max(c.JVMWarmup, c.Warmup)))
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
		method = append(method, fmt.Sprintf("Java ran with %s; for memory also %s; for failover and disturbance also %s; for TLS also %s; for shared watches also %s.",
			javaFlags, javaMemoryFlags, javaFailoverFlags, javaTLSFlags, javaWatchFlags))
		if c.Quick {
			method = append(method, "This was a quick comparison. Java also had "+javaQuickFlags+", and may not have been fully warm.")
		}
	}
	if c.Scrape > 0 && slices.ContainsFunc(c.Targets, func(t results.Target) bool { return t.Rookery != "" }) {
		method = append(method, fmt.Sprintf("Rookery ran with its AdminServer and Prometheus endpoint on, and was scraped every %v.", c.Scrape))
	}
	if c.TLS != nil && slices.ContainsFunc(c.running, func(e *runningTarget) bool { return !e.started() }) {
		method = append(method, "Servers that were already running were reached with TLS.")
	}
	if slices.ContainsFunc(c.Workloads, isApplication) {
		method = append(method, fmt.Sprintf("A workload of populations ran at its own rate, on three servers if they were started for it. "+
			"Its p99 and p50 cover operations and event delays together. A JVM was warmed at %d times that rate.", jvmWarmupFactor))
	}
	for _, w := range c.Workloads {
		if text := ownMethods[w.Name]; text != "" {
			method = append(method, text)
		}
	}
	return method
}

// ownMethods describe the workloads that do more than run a load.
var ownMethods = map[string]string{
	"disturbance": "In disturbance, each session wrote and read a znode of its own in turn, and repeated a request that failed. " +
		"It paused for up to a second before each attempt to reconnect, as the Java client does. Errors were counted and did not fail the workload. " +
		"The leader got kill -9. Then new sessions went through a SIGTERM and a restart of each member, the leader last.",
	"neighbour": "In neighbour, a light client ran in the calm and then beside each heavy one, which had a process of its own. " +
		"Its latencies count from when a request was due, and include those that it could not send.",
	"shared-watches": "In shared-watches, every session watched every znode. The figure is the growth of Rookery's RSS, and of Java's live heap after a full collection.",
}
