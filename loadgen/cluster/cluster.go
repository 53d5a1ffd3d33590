// Package cluster runs ZooKeeper servers of any make as subprocesses on loopback.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"rookery/loadgen/internal/host"
	"rookery/loadgen/wire"
)

// StartPatience bounds the wait for servers to begin serving.
const StartPatience = 2 * time.Minute

// Config describes the servers to start.
type Config struct {
	// Command starts one server when the path of its zoo.cfg is added.
	Command []string
	Size    int
	// Dir receives a new directory, which Close removes.
	Dir string
	// CPUs are the cores that the servers run on. Nil means all that this process may use.
	CPUs []int
	// Secure adds a port for mutual TLS.
	Secure bool
	// Scrape, unless 0, opens the HTTP ports and is how often the metrics are read.
	Scrape time.Duration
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
	stopScraping context.CancelFunc
}

type member struct {
	dir     string
	process *os.Process
	exited  chan struct{}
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
	size := c.config.Size
	free, err := freePorts(6 * size)
	if err != nil {
		return err
	}
	ports := slices.Collect(slices.Chunk(free, size))
	client, quorum, election, secure, admin, metrics := ports[0], ports[1], ports[2], ports[3], ports[4], ports[5]
	var id *identity
	if c.config.Secure {
		id, err = newIdentity()
		if err != nil {
			return err
		}
		c.TLS = id.client
	}
	common := "tickTime=2000\ninitLimit=30\nsyncLimit=10\nmaxClientCnxns=0\nclientPortAddress=127.0.0.1\n" +
		"admin.enableServer=false\n4lw.commands.whitelist=*\ndataDir=data\n"
	for i := 0; size > 1 && i < size; i++ {
		common += fmt.Sprintf("server.%d=127.0.0.1:%d:%d\n", i+1, quorum[i], election[i])
	}
	for i := range size {
		m := &member{dir: filepath.Join(c.dir, strconv.Itoa(i+1))}
		c.members = append(c.members, m)
		c.Addresses = append(c.Addresses, loopback(client[i]))
		settings := fmt.Sprintf("%sclientPort=%d\n", common, client[i])
		err := os.MkdirAll(filepath.Join(m.dir, "data"), 0o700)
		if c.config.Secure {
			c.SecureAddresses = append(c.SecureAddresses, loopback(secure[i]))
			settings += fmt.Sprintf("%ssecureClientPort=%d\n", tlsSettings, secure[i])
			err = errors.Join(err, id.writeStores(m.dir))
		}
		if c.config.Scrape > 0 {
			settings += fmt.Sprintf(monitorSettings, admin[i], metrics[i])
		}
		if err := errors.Join(err,
			os.WriteFile(filepath.Join(m.dir, "data", "myid"), fmt.Appendln(nil, i+1), 0o600),
			os.WriteFile(filepath.Join(m.dir, "zoo.cfg"), []byte(settings), 0o600),
		); err != nil {
			return err
		}
		if err := c.Launch(i); err != nil {
			return err
		}
	}
	_, err = c.Leader(ctx)
	if err != nil || c.config.Scrape == 0 {
		return err
	}
	return c.startScraping(ctx, metrics)
}

// Dir returns the directory of server i, which holds zoo.cfg, server.log and data.
func (c *Cluster) Dir(i int) string { return c.members[i].dir }

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// freePorts picks below the range that outgoing connections use, or one of
// thousands of sessions could take a server's port while it restarts.
func freePorts(count int) (ports []int, err error) {
	for range 100 * count {
		port := 10_000 + rand.IntN(20_000)
		var listener net.Listener
		listener, err = net.Listen("tcp", loopback(port))
		if err != nil {
			continue
		}
		defer listener.Close()
		ports = append(ports, port)
		if len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("find free ports: %w", err)
}

// Launch starts server i, which is not running, and does not wait for it to serve.
func (c *Cluster) Launch(i int) error {
	m := c.members[i]
	log, err := os.Create(filepath.Join(m.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(c.config.Command[0], slices.Concat(c.config.Command[1:], []string{filepath.Join(m.dir, "zoo.cfg")})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.dir, log, log
	// Settings that only one make of server reads would tilt a comparison.
	cmd.Env = append(os.Environ(), "JVMFLAGS=", "SERVER_JVMFLAGS=")
	if err := host.Start(cmd, c.config.CPUs); err != nil {
		return err
	}
	exited := make(chan struct{})
	m.process, m.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // The log says more than the status does.
		close(exited)
	}()
	return nil
}

// PID returns the process of server i, which is running.
func (c *Cluster) PID(i int) int { return c.members[i].process.Pid }

// Kill ends server i as kill -9 does, and waits until it is gone.
func (c *Cluster) Kill(i int) {
	if m := c.members[i]; m.process != nil {
		_ = m.process.Kill() // It may have exited already.
		<-m.exited
		m.process = nil
	}
}

// Crashed returns an error with the end of its log if a server has exited by itself.
func (c *Cluster) Crashed() error {
	for i, m := range c.members {
		if m.process == nil {
			continue
		}
		select {
		case <-m.exited:
			log, _ := os.ReadFile(filepath.Join(m.dir, "server.log")) // The exit is the news, with or without a log.
			return fmt.Errorf("server %d (%s) has exited; its log ends:\n%s", i+1, c.config.Command[0], log[max(len(log)-4000, 0):])
		default:
		}
	}
	return nil
}

// Leader waits until every server serves, and returns the one that orders writes.
func (c *Cluster) Leader(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, StartPatience, fmt.Errorf("the servers were not serving after %v", StartPatience))
	defer cancel()
	for {
		leader, followers := -1, 0
		for i, address := range c.Addresses {
			answer, _ := wire.Ask(ctx, address, "srvr") // A server that is starting refuses.
			if strings.Contains(answer, "Mode: follower") {
				followers++
			} else if strings.Contains(answer, "Mode: ") {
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
		usage, err := host.UsageOf(m.process.Pid)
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
	return os.RemoveAll(c.dir)
}
