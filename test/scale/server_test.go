//go:build linux

package scale

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen/cluster"
	"rookery/loadgen/engine"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
)

var (
	executable = flag.String("rookery", "../../bin/rookery", "the server's executable")
	dataDir    = flag.String("dir", "/var/tmp", "a directory on a disk for the servers' data")
)

// sessionTimeout is the longest that the servers grant. No benchmark leaves a session it needs idle for so long.
const sessionTimeout = 40 * time.Second

func TestMain(m *testing.M) {
	if address := os.Getenv(bystanderVariable); address != "" {
		if err := runBystander(address); err != nil {
			fmt.Fprintln(os.Stderr, "bystander:", err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// servers is a standalone server or an ensemble, on its defaults, whose methods fail the benchmark.
type servers struct {
	*cluster.Cluster
	b      *testing.B
	dialer *wire.Dialer
}

func start(b *testing.B, size int) *servers {
	path, err := filepath.Abs(*executable)
	must(b, err)
	c, err := cluster.Start(b.Context(), cluster.Config{Command: []string{path, "serve"}, Size: size, Dir: *dataDir})
	must(b, err)
	b.Cleanup(func() { must(b, errors.Join(c.Crashed(), c.Close())) })
	b.ReportMetric(0, "ns/op") // Zero hides it.
	return &servers{Cluster: c, b: b, dialer: &wire.Dialer{Servers: c.Addresses, SessionTimeout: sessionTimeout}}
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func atSizes(b *testing.B, sizes []int, run func(b *testing.B, size int)) {
	for _, size := range sizes {
		b.Run(strconv.Itoa(size), func(b *testing.B) { run(b, size) })
	}
}

func (s *servers) usage() cluster.Usage {
	usage, err := s.Usage()
	must(s.b, err)
	return usage
}

func (s *servers) settle() { must(s.b, s.Settle(s.b.Context())) }

func mebibytes(n int64) float64      { return float64(n) / (1 << 20) }
func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }

// cost reports the servers' processor time for each of the operations that work says it did.
func (s *servers) cost(name string, work func() int) {
	s.settle()
	before := s.usage().CPU
	count := work()
	s.b.ReportMetric((s.usage().CPU-before).Seconds()*1e6/float64(count), "cpu-us/"+name)
}

// counter reads a line of the first server's mntr.
func (s *servers) counter(name string) int {
	answer, err := s.Ask(s.b.Context(), 0, "mntr")
	must(s.b, err)
	return number(s.b, answer, `zk_`+name+`\t(\d+)`)
}

func (s *servers) wantCounter(name string, want int) {
	s.b.Helper()
	if got := s.counter(name); got != want {
		s.b.Fatalf("%s is %d; want %d", name, got, want)
	}
}

func (s *servers) awaitCounter(name string, want int) {
	s.b.Helper()
	zktest.WaitFor(s.b, fmt.Sprint(name, " to be ", want), func() bool { return s.counter(name) == want })
}

func number(b *testing.B, text, pattern string) int {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("found no %s in\n%s", pattern, text)
	}
	n, err := strconv.Atoi(match[1])
	must(b, err)
	return n
}

func (s *servers) client() *wire.Client {
	client, err := wire.NewClient(s.b.Context(), s.dialer)
	must(s.b, err)
	s.b.Cleanup(client.Close)
	return client
}

func ordinary(znodes int) script.Shape {
	return script.Shape{Znodes: znodes, Children: 100, MinValue: 100, MaxValue: 100}
}

func (s *servers) plant(shape script.Shape) *script.Tree {
	tree, client := script.NewTree("/scale", shape, false), s.client()
	must(s.b, tree.CreateRoot(s.b.Context(), client))
	must(s.b, tree.Fill(s.b.Context(), client, 0))
	client.Close()
	return tree
}

// drive runs a closed loop of one kind of request on random keys, and reports its cost and rate.
func (s *servers) drive(tree *script.Tree, kind stats.Kind, sessions, depth int) {
	const duration = 3 * time.Second
	load := s.openLoad(tree, kind, sessions, depth)
	defer load.Close()
	s.cost(kind.String(), func() int {
		var total stats.Tally
		var intervals sync.WaitGroup
		intervals.Add(int(duration / time.Second))
		load.Start(engine.Schedule{Duration: duration, Interval: func(_ int, tallies []stats.Tally) {
			for server := range tallies {
				total.Add(&tallies[server])
			}
			intervals.Done()
		}})
		must(s.b, load.Wait(s.b.Context()))
		intervals.Wait()
		sum := stats.Total(total)
		if sum.Errors > 0 {
			s.b.Fatalf("%v failed: %v", kind, total.ByCode)
		}
		s.b.ReportMetric(float64(sum.Latency.TotalCount())/duration.Seconds(), kind.String()+"/s")
		return int(sum.Latency.TotalCount())
	})
}

func (s *servers) openLoad(tree *script.Tree, kind stats.Kind, sessions, depth int) *engine.Engine {
	var mix script.MixConfig
	mix.Weights[kind] = 1
	load, err := engine.Open(s.b.Context(), engine.Config{
		Dialer: s.dialer, Threads: 1, Dialers: 32,
		Populations: []engine.Population{{Sessions: sessions, Depth: depth, NewScript: script.Mix(tree, mix)}},
	})
	must(s.b, err)
	return load
}

// dial opens a session whose socket leaves no TIME_WAIT behind, or the ports would run out.
func dial(address string, options zktest.Options) (*zktest.Conn, error) {
	conn, err := zktest.Dial(address, options)
	if err != nil {
		return nil, err
	}
	return conn, conn.Conn.(*net.TCPConn).SetLinger(0)
}

// open opens count sessions, and sends each its first requests.
func (s *servers) open(count int, timeout time.Duration, first func(i int) []zktest.Request) []*zktest.Conn {
	conns := make([]*zktest.Conn, count)
	s.b.Cleanup(func() { drop(conns) })
	must(s.b, inParallel(count, 64, func(i int) (err error) {
		conns[i], err = dial(s.Addresses[0], zktest.Options{Timeout: timeout})
		if err != nil {
			return err
		}
		return allOK(conns[i], first(i)...)
	}))
	return conns
}

// drop breaks connections without ending their sessions.
func drop(conns []*zktest.Conn) {
	for _, conn := range conns {
		if conn != nil {
			conn.Close()
		}
	}
}

func allOK(conn *zktest.Conn, requests ...zktest.Request) error {
	replies, err := conn.DoAll(requests...)
	for _, reply := range replies {
		if err == nil && reply.Code != jute.OK {
			err = fmt.Errorf("got %v", reply)
		}
	}
	return err
}

// inParallel calls do for each number below count, until one fails.
func inParallel(count, workers int, do func(i int) error) error {
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for i := int(next.Add(1) - 1); i < count && failure.Load() == nil; i = int(next.Add(1) - 1) {
				if err := do(i); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	group.Wait()
	if failure.Load() != nil {
		return *failure.Load()
	}
	return nil
}
