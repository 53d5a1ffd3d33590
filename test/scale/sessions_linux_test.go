package scale

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen/stats"
)

var churnFor = flag.Duration("churn", 30*time.Second, "how long BenchmarkChurn runs")

var sessionCounts = []int{1500, 15_000}

// BenchmarkSessions has one request in flight on every session.
func BenchmarkSessions(b *testing.B) {
	atSizes(b, sessionCounts, func(b *testing.B, sessions int) {
		s := start(b, 1)
		tree := s.plant(ordinary(10_000))
		var conns []*zktest.Conn
		s.cost("open", func() int {
			conns = s.open(sessions, sessionTimeout, func(int) []zktest.Request { return []zktest.Request{zktest.Ping()} })
			return sessions
		})
		s.cost("idle-session-second", func() int {
			const seconds = 2
			time.Sleep(seconds * time.Second)
			return seconds * sessions
		})
		s.cost("close", func() int {
			must(b, inParallel(sessions, 64, func(i int) error { return allOK(conns[i], zktest.CloseSession()) }))
			return sessions
		})
		drop(conns)
		s.drive(tree, stats.Get, sessions, 1)
		s.drive(tree, stats.Set, sessions, 1)
		b.ReportMetric(mebibytes(s.usage().RSSBytes), "MiB")
	})
}

// kernelMemory returns the whole machine's bytes in kernel objects and TCP buffers.
func kernelMemory(b *testing.B) int64 {
	meminfo, err := os.ReadFile("/proc/meminfo")
	must(b, err)
	sockstat, err := os.ReadFile("/proc/net/sockstat")
	must(b, err)
	return int64(number(b, string(meminfo), `Slab: +(\d+) kB`))<<10 + int64(number(b, string(sockstat), `TCP: .* mem (\d+)`)*os.Getpagesize())
}

// BenchmarkConnectionMemory needs an otherwise idle machine. Each session is idle and has a watch.
func BenchmarkConnectionMemory(b *testing.B) {
	const sessions = 15_000
	s := start(b, 1)
	s.settle()
	process, kernel := s.usage().RSSBytes, kernelMemory(b)
	s.open(sessions, sessionTimeout, func(int) []zktest.Request { return []zktest.Request{zktest.Exists("/", true)} })
	s.settle()
	process = s.usage().RSSBytes - process
	// Both ends are on this machine, and each is a socket in an epoll set.
	kernel = (kernelMemory(b) - kernel) / 2
	b.ReportMetric(float64(process)/sessions, "process-B/conn")
	b.ReportMetric(float64(kernel)/sessions, "kernel-B/conn")
	b.ReportMetric(float64(process+kernel)/sessions*1e6/(1<<30), "projected-GiB/million")
}

func memberPath(i int) string { return "/member-" + strconv.Itoa(i) }

// join opens sessions that each have an ephemeral znode and a watch on it, and have all just been heard from.
func (s *servers) join(sessions int, timeout time.Duration) []*zktest.Conn {
	conns := s.open(sessions, timeout, func(i int) []zktest.Request {
		return []zktest.Request{zktest.Create(memberPath(i), nil, jute.Ephemeral), zktest.Exists(memberPath(i), true)}
	})
	must(s.b, inParallel(sessions, 64, func(i int) error { return allOK(conns[i], zktest.Ping()) }))
	return conns
}

// BenchmarkReconnect breaks every connection, and dials them all again at the same moment.
func BenchmarkReconnect(b *testing.B) {
	const timeout = 10 * time.Second
	atSizes(b, sessionCounts, func(b *testing.B, sessions int) {
		s := start(b, 1)
		conns := s.join(sessions, timeout)
		znodes := s.counter("znode_count")
		var began time.Time
		s.cost("resume", func() int {
			began = time.Now()
			drop(conns)
			must(b, inParallel(sessions, sessions, func(i int) (err error) {
				old := conns[i].Resume()
				conns[i], err = dial(s.Addresses[0], old)
				if err != nil {
					return err
				}
				return allOK(conns[i], zktest.SetWatches(old.LastZxidSeen, zktest.Watches{Data: []string{memberPath(i)}}))
			}))
			return sessions
		})
		b.ReportMetric(millis(time.Since(began)), "all-resumed-ms")
		s.wantCounter("znode_count", znodes)
		s.wantCounter("watch_count", sessions)
	})
}

// BenchmarkExpiry abandons every session at once.
func BenchmarkExpiry(b *testing.B) {
	const timeout, poll = 10 * time.Second, 20 * time.Millisecond
	atSizes(b, sessionCounts, func(b *testing.B, sessions int) {
		s := start(b, 1)
		lasting := s.counter("znode_count") + 1 // The bystander makes one.
		drop(s.join(sessions, timeout))
		s.settle()
		watcher := s.startBystander(0)
		// Sessions expire on ticks, so there may be several bursts. Each poll that saw the count fall is a window.
		var bursts []window
		deadline := time.Now().Add(2 * timeout)
		for left, since := sessions-1, time.Now(); left > 0; time.Sleep(poll) {
			asked := time.Now()
			now := s.counter("znode_count") - lasting
			if now < left {
				bursts = append(bursts, window{since, time.Now()})
			}
			left, since = now, asked
			if asked.After(deadline) {
				b.Fatalf("%d sessions have not expired", left)
			}
		}
		watcher.report(bursts)
	})
}

// BenchmarkChurn makes and ends sessions, znodes and watches, never under the same name twice, and prints the RSS as it goes.
func BenchmarkChurn(b *testing.B) {
	const workers, readings = 32, 10
	s := start(b, 1)
	znodes := s.counter("znode_count")
	var lives atomic.Int64
	rss := make([]float64, readings)
	began := time.Now()
	for reading := range rss {
		end := began.Add(*churnFor * time.Duration(reading+1) / readings)
		must(b, inParallel(workers, workers, func(int) error {
			for time.Now().Before(end) {
				if err := live(s.Addresses[0], lives.Add(1)); err != nil {
					return err
				}
			}
			return nil
		}))
		rss[reading] = mebibytes(s.usage().RSSBytes)
		fmt.Printf("%v: %.1f MiB after %d sessions\n", time.Since(began).Round(time.Second), rss[reading], lives.Load())
	}
	s.awaitCounter("znode_count", znodes)
	s.awaitCounter("watch_count", 0)
	b.ReportMetric(float64(lives.Load()), "sessions")
	b.ReportMetric(rss[readings/2-1], "halfway-MiB")
	b.ReportMetric(rss[readings-1], "final-MiB")
}

// live is one session of the churn. Some of its watches fire and some never do. One session in ten is left to expire.
func live(address string, id int64) error {
	const children = 10
	conn, err := dial(address, zktest.Options{Timeout: 4 * time.Second})
	if err != nil {
		return err
	}
	defer conn.Close()
	dir := fmt.Sprint("/churn-", id)
	ownACL := append([]jute.ACL{{Perms: jute.PermRead, Scheme: "digest", ID: dir + ":hash"}}, zktest.OpenACL...)
	requests := []zktest.Request{
		zktest.Create2(dir, nil, ownACL, jute.Persistent), zktest.GetChildren(dir, true),
		zktest.AddWatch(dir, zktest.Recursive), zktest.AddWatch(dir+"-never", zktest.Persistent),
		zktest.Create(dir+"-ephemeral", nil, jute.Ephemeral), zktest.Exists(dir+"-ephemeral", true),
	}
	for i := range children {
		child, value := fmt.Sprint(dir, "/", i), make([]byte, 1+(int(id)*children+i)%500)
		requests = append(requests, zktest.Create(child, value, jute.Persistent), zktest.GetData(child, true))
	}
	for i := range children {
		requests = append(requests, zktest.Delete(fmt.Sprint(dir, "/", i), jute.AnyVersion))
	}
	requests = append(requests, zktest.Delete(dir, jute.AnyVersion))
	if id%10 != 0 {
		requests = append(requests, zktest.CloseSession())
	}
	return allOK(conn, requests...)
}
