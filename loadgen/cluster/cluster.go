// Package cluster runs ZooKeeper servers (Rookery or Java) as child processes on loopback.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"rookery/internal/fourletter"
	"rookery/internal/launch"
	"rookery/loadgen/internal/host"
	"rookery/loadgen/wire"
)

// StartTimeout bounds the wait for servers to begin serving.
const StartTimeout = 2 * time.Minute

// Config describes the servers to start.
type Config struct {
	// Command starts one server when the path of its zoo.cfg is added.
	Command []string
	Size    int
	// Observers is how many of those servers, the last ones, have no vote.
	Observers int
	// Dir receives a new directory, which Close removes.
	Dir string
	// CPUs are the cores that the servers run on. Nil means all that this process may use.
	CPUs []int
	// Secure adds a port for mutual TLS.
	Secure bool
	// Scrape, unless 0, opens the HTTP ports and is how often the metrics are read.
	Scrape time.Duration
	// Settings are lines to add to each zoo.cfg, where they take the place of earlier ones.
	Settings []string
	// Relayed passes the links between the servers through this process, so that one can be cut off.
	Relayed bool
}

// Cluster is a standalone server or an ensemble. It is for one goroutine at a time.
type Cluster struct {
	// Addresses are the client ports.
	Addresses []string
	// SecureAddresses are reached with TLS. Both are nil without Config.Secure.
	SecureAddresses []string
	TLS             *tls.Config

	config       Config
	dir          string
	members      []*member
	reservations []*launch.Reservation
	stopScraping context.CancelFunc
	relays       *relays // Nil without Config.Relayed.
}

type member struct {
	launch.Member
	securePort, adminPort, metricsPort int

	dir     string
	process *launch.Process // Nil while the server is meant to be down.
}

// Start starts the servers on empty data directories and waits until all of them serve.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if err := host.RequireDisk(config.Dir); err != nil {
		return nil, err
	}
	parent, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "rookery-bench-")
	if err != nil {
		return nil, err
	}
	if config.CPUs == nil {
		config.CPUs = host.CPUs()
	}
	c := &Cluster{config: config, dir: dir, stopScraping: func() {}}
	if err := c.launchAll(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) launchAll(ctx context.Context) error {
	for range c.config.Size {
		if err := c.addMember(); err != nil {
			return err
		}
	}
	if c.config.Relayed {
		var err error
		c.relays, err = startRelays(c.members)
		if err != nil {
			return err
		}
	}
	if err := c.writeFiles(); err != nil {
		return err
	}
	for i := range c.members {
		if err := c.Launch(i); err != nil {
			return err
		}
	}
	_, err := c.Leader(ctx)
	if err != nil || c.config.Scrape == 0 {
		return err
	}
	return c.startScraping(ctx)
}

// addMember chooses the directory and the ports of one more server.
func (c *Cluster) addMember() error {
	var blocks [2]*launch.Reservation
	for i := range blocks {
		block, err := launch.Reserve()
		if err != nil {
			return err
		}
		blocks[i], c.reservations = block, append(c.reservations, block)
	}
	m := &member{Member: blocks[0].Member(), dir: filepath.Join(c.dir, strconv.Itoa(len(c.members)+1))}
	m.securePort, m.adminPort, m.metricsPort = blocks[1].Ports[0], blocks[1].Ports[1], blocks[1].Ports[2]
	c.members, c.Addresses = append(c.members, m), append(c.Addresses, m.ClientAddress())
	if c.config.Secure {
		c.SecureAddresses = append(c.SecureAddresses, launch.Loopback(m.securePort))
	}
	return nil
}

// Dir returns the directory of server i, which holds zoo.cfg, server.log and data.
func (c *Cluster) Dir(i int) string { return c.members[i].dir }

// AdminAddress returns the AdminServer of server i, which needs Config.Scrape.
func (c *Cluster) AdminAddress(i int) string { return launch.Loopback(c.members[i].adminPort) }

// Launch starts server i, which is not running, and does not wait for it to serve.
func (c *Cluster) Launch(i int) error {
	m := c.members[i]
	cmd := exec.Command(c.config.Command[0], slices.Concat(c.config.Command[1:], []string{filepath.Join(m.dir, "zoo.cfg")})...)
	cmd.Dir = m.dir
	// Only Rookery reads settings from these variables, which would make a comparison unfair.
	cmd.Env = append(os.Environ(), "JVMFLAGS=", "SERVER_JVMFLAGS=")
	return host.OnCPUs(c.config.CPUs, func() (err error) {
		m.process, err = launch.Start(cmd, filepath.Join(m.dir, "server.log"))
		return err
	})
}

// PID returns the process of server i, which is running.
func (c *Cluster) PID(i int) int { return c.members[i].process.PID() }

// Kill ends server i as kill -9 does, and waits until it is gone.
func (c *Cluster) Kill(i int) {
	if m := c.members[i]; m.process != nil {
		m.process.Kill()
		m.process = nil
	}
}

// Crashed returns an error with the end of its log if a server has exited by itself.
func (c *Cluster) Crashed() error {
	for i, m := range c.members {
		if m.process != nil && m.process.Exited() {
			log, _ := m.process.Log() // The exit is reported even if the log cannot be read.
			return fmt.Errorf("server %d (%s) has exited; its log ends:\n%s", i+1, c.config.Command[0], log[max(len(log)-4000, 0):])
		}
	}
	return nil
}

// Ask sends a four-letter command to server i.
func (c *Cluster) Ask(ctx context.Context, i int, word string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return fourletter.Ask(ctx, c.Addresses[i], word, nil)
}

// Leader waits until every server serves, and returns the one that orders writes.
func (c *Cluster) Leader(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, StartTimeout, fmt.Errorf("the servers were not serving after %v", StartTimeout))
	defer cancel()
	for {
		leader, followers := -1, 0
		for i := range c.members {
			answer, _ := c.Ask(ctx, i, "srvr") // A server that is starting refuses.
			if mode := fourletter.ParseSrvr(answer)["Mode"]; mode == "follower" || mode == "observer" {
				followers++
			} else if mode != "" {
				leader = i
			}
		}
		if leader >= 0 && followers == len(c.members)-1 {
			return leader, nil
		}
		if err := errors.Join(c.Crashed(), wire.Sleep(ctx, 50*time.Millisecond)); err != nil {
			return 0, err
		}
	}
}

// Usage is the processor time and memory that servers have used.
type Usage = host.Usage

// Usage returns the sum over the running servers.
func (c *Cluster) Usage() (sum Usage, err error) {
	for _, m := range c.members {
		if m.process == nil {
			continue
		}
		usage, err := host.UsageOf(m.process.PID())
		if err != nil {
			return sum, err
		}
		sum.CPU += usage.CPU
		sum.RSSBytes += usage.RSSBytes
	}
	return sum, nil
}

// Settle waits until the servers use under 5% of a core, or for ten seconds, and then until their files are on disk.
func (c *Cluster) Settle(ctx context.Context) error {
	const window, windows = 100 * time.Millisecond, 100
	for range windows {
		before, beforeErr := c.Usage()
		if err := wire.Sleep(ctx, window); err != nil {
			return err
		}
		after, err := c.Usage()
		if err := errors.Join(c.Crashed(), beforeErr, err); err != nil {
			return err
		}
		if after.CPU-before.CPU < window/20 {
			break
		}
	}
	return host.SyncDisk(c.dir)
}

// Close kills the servers and removes their data.
func (c *Cluster) Close() error {
	c.stopScraping()
	for i := range c.members {
		c.Kill(i)
	}
	if c.relays != nil {
		c.relays.stop()
	}
	for _, block := range c.reservations {
		block.Release()
	}
	return os.RemoveAll(c.dir)
}
