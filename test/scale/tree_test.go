//go:build linux

package scale

import (
	"fmt"
	"path"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen/cluster"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
)

// grow builds a tree, and reports what it costs to create, to hold and to recover after kill -9.
func (s *servers) grow(shape script.Shape) (tree *script.Tree) {
	s.cost("create", func() int {
		tree = s.plant(shape)
		return shape.Znodes
	})
	s.settle()
	s.b.ReportMetric(mebibytes(s.usage().RSSBytes), "MiB")

	client := s.client()
	client.Close()
	client.RetryFor = cluster.StartTimeout
	s.Kill(0)
	began := time.Now()
	must(s.b, s.Launch(0))
	must(s.b, tree.Verify(s.b.Context(), client, 1))
	s.b.ReportMetric(millis(time.Since(began)), "restart-ms")
	s.b.ReportMetric(mebibytes(s.usage().RSSBytes), "restarted-MiB")
	client.Close()
	return tree
}

func BenchmarkZnodes(b *testing.B) {
	atSizes(b, []int{100_000, 1_000_000, 10_000_000}, func(b *testing.B, znodes int) {
		s := start(b, 1)
		tree := s.grow(ordinary(znodes))
		s.drive(tree, stats.Get, 32, 64)
		s.drive(tree, stats.Set, 32, 64)
		b.ReportMetric(mebibytes(s.usage().RSSBytes), "written-MiB")
	})
}

// BenchmarkChildren puts every znode under one parent.
func BenchmarkChildren(b *testing.B) {
	atSizes(b, []int{100_000, 1_000_000}, func(b *testing.B, children int) {
		s, shape := start(b, 1), ordinary(children)
		shape.Children = children
		tree := s.grow(shape)
		s.drive(tree, stats.Get, 32, 64)
		client := s.client()
		var paths []string
		s.cost("listed-child", func() int {
			const lists = 5
			for range lists {
				var err error
				paths, err = client.Children(b.Context(), path.Dir(tree.PathOf(0)))
				if err != nil || len(paths) != children {
					b.Fatalf("listed %d children, %v", len(paths), err)
				}
			}
			return lists * children
		})
		s.cost("delete", func() int {
			must(b, client.RemoveAll(b.Context(), paths...))
			return children
		})
	})
}

// BenchmarkValues holds 200 MB in values of each size.
func BenchmarkValues(b *testing.B) {
	atSizes(b, []int{10_000, 100_000, 1_000_000}, func(b *testing.B, size int) {
		s := start(b, 1)
		tree := s.grow(script.Shape{Znodes: 200_000_000 / size, Children: 100, MinValue: size, MaxValue: size})
		s.drive(tree, stats.Get, 8, 4)
		s.drive(tree, stats.Set, 8, 4)
		b.ReportMetric(mebibytes(s.usage().RSSBytes), "written-MiB")
	})
}

// BenchmarkWatches has 100 sessions watch a hundredth of the znodes each. Firing includes the write.
func BenchmarkWatches(b *testing.B) {
	const sessions, chunk = 100, 500
	atSizes(b, []int{100_000, 1_000_000}, func(b *testing.B, watches int) {
		s := start(b, 1)
		tree := s.plant(ordinary(watches))
		conns := s.open(sessions, sessionTimeout, func(int) []zktest.Request { return []zktest.Request{zktest.Ping()} })
		share := watches / sessions
		// forEveryKey has each session send a request for each of its keys, and receive that many events.
		forEveryKey := func(events int, request func(path string) zktest.Request) int {
			must(b, inParallel(sessions, 8, func(i int) error {
				for first := i * share; first < (i+1)*share; first += chunk {
					requests := make([]zktest.Request, chunk)
					for k := range requests {
						requests[k] = request(tree.PathOf(uint32(first + k)))
					}
					if err := allOK(conns[i], requests...); err != nil {
						return err
					}
					if got := len(conns[i].TakeEvents()); got != events*chunk {
						return fmt.Errorf("%d events for %d requests", got, chunk)
					}
				}
				return nil
			}))
			return watches
		}
		watch := func(path string) zktest.Request { return zktest.Exists(path, true) }
		write := func(path string) zktest.Request { return zktest.SetData(path, nil, jute.AnyVersion) }

		s.settle()
		before := s.usage().RSSBytes
		s.cost("watch", func() int { return forEveryKey(0, watch) })
		s.wantCounter("watch_count", watches)
		b.ReportMetric(float64(s.usage().RSSBytes-before)/float64(watches), "B/watch")
		s.cost("fired", func() int { return forEveryKey(1, write) })
		s.cost("unwatched-set", func() int { return forEveryKey(0, write) })
		forEveryKey(0, watch)
		s.cost("dropped", func() int {
			drop(conns)
			s.awaitCounter("watch_count", 0)
			return watches
		})
	})
}
