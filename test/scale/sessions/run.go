//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"rookery/internal/fourletter"
	"rookery/internal/testing/zktest"
	"rookery/loadgen/cluster"
)

const (
	// patience bounds each event.
	patience = 3 * time.Minute
	poll     = 50 * time.Millisecond
	// opening is how many sessions are being opened at once.
	opening = 2048
	// scrapeInterval is how often the metrics are read, as Prometheus would.
	scrapeInterval = 15 * time.Second
)

// trial is one run.
type trial struct {
	options
	ctx     context.Context
	out     io.Writer
	servers *cluster.Cluster
	fleet   generators
	// superUser are the credentials that may ask for a snapshot.
	superUser string
	// tally is the latest.
	tally tally
	cost
}

// cost is that of the event under way.
type cost struct {
	began time.Time
	// took is zero until the clock is stopped.
	took, slowestPing time.Duration
	// spent is the servers' processor time, up to when they had used counted.
	spent, counted time.Duration
	peakBytes      int64
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	if o.voters < 1 || o.voters == 2 || o.observers < 0 || o.generators < 1 || o.generators > 250 || o.sessions < 2*o.generators ||
		o.timeout < 4*time.Second || o.timeout > 40*time.Second {
		return errors.New("want 1 voter or at least 3, 1 to 250 generators with 2 sessions or more each, and a timeout of 4s to 40s")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	executable, transport := self, "in memory"
	if o.rookery != "" {
		transport = "on real sockets"
		executable, err = filepath.Abs(o.rookery)
		if err != nil {
			return err
		}
	}
	t := &trial{options: o, ctx: ctx, out: out, superUser: "super:" + rand.Text()}
	t.servers, err = cluster.Start(ctx, cluster.Config{
		Command: []string{executable, asServer}, Size: o.voters + o.observers, Observers: o.observers, Dir: o.dir, Scrape: scrapeInterval,
		Settings: []string{"DigestAuthenticationProvider.superDigest=" + zktest.DigestID(t.superUser)},
	})
	if err != nil {
		return err
	}
	defer func() {
		t.fleet.stop()
		err = errors.Join(err, t.servers.Crashed(), t.servers.Close())
	}()
	if err := t.startGenerators(self); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d sessions %s, with a timeout of %v. Voters: %d. Observers: %d. Generators: %d.\n\n", o.sessions, transport, o.timeout, o.voters, o.observers, o.generators)
	fmt.Fprintf(out, "%-28s %8s %12s %10s %13s\n", "Event", "Time", "Servers' CPU", "Peak RSS", "Slowest ping")
	for _, e := range t.events() {
		if err := t.measure(e); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
	}
	_, err = fmt.Fprintln(out, "\nNo live session expired.")
	return err
}

func (t *trial) startGenerators(self string) error {
	leader, err := t.servers.Leader(t.ctx)
	if err != nil {
		return err
	}
	part := share{Servers: t.servers.Addresses, InMemory: t.rookery == "", Timeout: t.timeout, Opening: opening / t.generators}
	part.Resuming = (max(t.resuming, 0) + t.generators - 1) / t.generators
	if part.InMemory { // One server has them all. In an ensemble that is a follower, which will hold them through the election.
		part.Servers, part.Homes = nil, []int{(leader + 1) % t.voters}
	}
	for server := range t.servers.Addresses {
		if part.InMemory {
			part.Servers = append(part.Servers, filepath.Join(t.servers.Dir(server), linkName))
		} else {
			part.Homes = append(part.Homes, server)
		}
	}
	for number := range t.generators {
		part.Number, part.Sessions = number, (t.sessions+number)/t.generators
		g, err := startGenerator(self, part)
		if err != nil {
			return err
		}
		t.fleet = append(t.fleet, g)
	}
	return nil
}

func (t *trial) measure(e event) error {
	if err := t.startClock(); err != nil {
		return err
	}
	remark, err := e.happen()
	if err != nil {
		return err
	}
	t.stopClock()
	_, err = fmt.Fprintf(t.out, "%-28s %6.2f s %10.2f s %6d MiB %10d ms   %s\n",
		e.name, t.took.Seconds(), t.spent.Seconds(), t.peakBytes>>20, t.slowestPing.Milliseconds(), remark)
	return err
}

// startClock drops what has been measured of the event so far.
func (t *trial) startClock() error {
	err := t.tell(report)
	t.cost = cost{began: time.Now(), counted: t.readUsage().CPU}
	return err
}

// stopClock leaves the rest of the event unmeasured.
func (t *trial) stopClock() {
	if t.took == 0 {
		t.readUsage()
		t.took = time.Since(t.began)
	}
}

func (t *trial) readUsage() cluster.Usage {
	usage, err := t.servers.Usage()
	if err == nil && t.took == 0 { // If a server has crashed, await says so.
		t.spent, t.counted = t.spent+usage.CPU-t.counted, usage.CPU
		t.peakBytes = max(t.peakBytes, usage.RSSBytes)
	}
	return usage
}

func (t *trial) kill(server int) {
	t.readUsage()
	t.servers.Kill(server)
	left, _ := t.servers.Usage() // As in readUsage.
	t.counted = left.CPU
}

func (t *trial) tell(o order) (err error) {
	t.tally, err = t.fleet.tell(o)
	if t.took == 0 {
		t.slowestPing = max(t.slowestPing, t.tally.SlowestPing)
	}
	if t.tally.Failure != "" {
		return errors.New(t.tally.Failure)
	}
	return err
}

// await keeps the tally and the cost up to date until a condition holds.
func (t *trial) await(holds func() bool) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(poll) {
		t.readUsage()
		if err := errors.Join(t.tell(report), t.servers.Crashed(), t.ctx.Err()); err != nil || holds() {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("it was not over after %v; the sessions are %+v", patience, t.tally)
		}
	}
}

func (t *trial) isEveryoneReady() bool { return t.tally.ready() == t.sessions-t.tally.Abandoned }

// pass lets time go by.
func (t *trial) pass(d time.Duration) error {
	end := time.Now().Add(d)
	return t.await(func() bool { return time.Now().After(end) })
}

// figure returns a line of a server's mntr, or -1 if it gives none.
func (t *trial) figure(server int, name string) int {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	answer, _ := fourletter.Ask(ctx, t.servers.Addresses[server], "mntr", nil)
	_, line, _ := strings.Cut(answer, "zk_"+name+"\t")
	line, _, _ = strings.Cut(line, "\n")
	if value, err := strconv.Atoi(line); err == nil {
		return value
	}
	return -1
}
