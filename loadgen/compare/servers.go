package compare

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rookery/internal/fourletter"
	"rookery/loadgen/cluster"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/results"
)

// setup describes the servers that a workload needs.
type setup struct {
	servers        int
	secure         bool
	extraJavaFlags string
}

// runningTarget is a target and the servers that have been started for it.
type runningTarget struct {
	results.Target
	executable string
	cluster    *cluster.Cluster
	// logging is the folder with the settings of a running Java's logger.
	logging string
}

func (c *comparer) newRunningTarget(target results.Target) (*runningTarget, error) {
	e := &runningTarget{Target: target}
	kinds := slices.DeleteFunc([]string{e.Servers, e.Rookery, e.JavaClasspath}, func(s string) bool { return s == "" })
	if len(kinds) != 1 {
		return nil, errors.New("give exactly one of running servers, a Rookery executable and a Java classpath")
	}
	if !e.started() {
		_, _, err := c.Dialer(e.Servers)
		return e, err
	}
	if err := host.RequireDisk(c.Dir); err != nil {
		return nil, err
	}
	program := cmp.Or(e.Rookery, "java")
	if e.Rookery == "" {
		var err error
		e.JavaClasspath, err = resolveClasspath(e.JavaClasspath)
		if err != nil {
			return nil, err
		}
	}
	found, err := exec.LookPath(program)
	if err != nil {
		return nil, err
	}
	e.executable, err = filepath.Abs(found) // Servers run in their own directories.
	return e, err
}

func (e *runningTarget) started() bool  { return e.Servers == "" }
func (e *runningTarget) mayBeJVM() bool { return e.Rookery == "" }

func (e *runningTarget) connectString() string {
	switch {
	case !e.started():
		return e.Servers
	case e.cluster.TLS != nil:
		return strings.Join(e.cluster.SecureAddresses, ",")
	}
	return strings.Join(e.cluster.Addresses, ",")
}

func (e *runningTarget) command(s setup) []string {
	if e.Rookery != "" {
		return []string{e.executable, "serve"}
	}
	classpath := e.JavaClasspath
	if e.logging != "" {
		classpath = e.logging + string(filepath.ListSeparator) + classpath
	}
	return slices.Concat([]string{e.executable}, strings.Fields(javaFlags+" "+s.extraJavaFlags),
		[]string{"-cp", classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain"})
}

// stop kills the servers. SIGTERM would have them drain clients that nobody needs any more.
func (e *runningTarget) stop() error {
	var err error
	if e.cluster != nil {
		err = e.cluster.Close()
	}
	err = errors.Join(err, os.RemoveAll(e.logging))
	e.cluster, e.logging = nil, ""
	return err
}

func (c *comparer) canPin() bool { return !c.Unpinned && len(c.cores) > 1 }

// ensureServers starts e's servers unless it has some that rule lets it use again.
func (c *comparer) ensureServers(ctx context.Context, e *runningTarget, rule rule) error {
	if rule.fresh {
		if err := c.stopAll(); err != nil {
			return err
		}
	}
	if !e.started() || e.cluster != nil {
		return nil
	}
	var err error
	if e.JavaClasspath != "" {
		e.logging, err = writeQuietLogging(c.Dir)
		if err != nil {
			return err
		}
	}
	if c.Quick {
		rule.extraJavaFlags += " " + javaQuickFlags
	}
	config := cluster.Config{Command: e.command(rule.setup), Size: rule.servers, Dir: c.Dir, CPUs: c.cores, Secure: rule.secure}
	config.Settings = []string{"extendedTypesEnabled=true"} // A workload may create TTL znodes.
	if e.Rookery != "" {
		config.Scrape = c.Scrape
	}
	pin := c.canPin() && rule.servers == 1
	if pin {
		config.CPUs = c.cores[:1]
	}
	if err := c.pinGenerator(pin); err != nil {
		return err
	}
	e.cluster, err = cluster.Start(ctx, config)
	return err
}

// settle waits for work that the last run left behind, such as a snapshot. The targets
// share a core and a disk, so that work would slow the next run.
func (c *comparer) settle(ctx context.Context) error {
	for _, e := range c.running {
		if e.cluster == nil {
			continue
		}
		if err := e.cluster.Settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// askVersion leaves Version empty for a server that does not answer srvr.
func (e *runningTarget) askVersion(ctx context.Context) {
	answer, _ := e.cluster.Ask(ctx, 0, "srvr")
	e.Version = fourletter.ParseSrvr(answer).Version()
}

func (c *comparer) pinGenerator(pin bool) error {
	if pin == c.pinned {
		return nil
	}
	c.pinned = pin
	if pin {
		return host.PinSelf(c.cores[1:])
	}
	return host.PinSelf(c.cores)
}

func (c *comparer) stopAll() error {
	failures := []error{c.pinGenerator(false)}
	for _, e := range c.running {
		failures = append(failures, e.stop())
	}
	return errors.Join(failures...)
}
