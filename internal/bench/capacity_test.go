package bench

import (
	"slices"
	"testing"
	"time"

	"rookery/internal/bench/fake"
	"rookery/jute"
)

func TestSearchClosesInOnTheLimit(t *testing.T) {
	s := span{lowest: 10, first: 1000, highest: 1_000_000}
	for _, limit := range []int{0, 9, 10, 11, 999, 1000, 1001, 77_777, 999_999, 1_000_000, 5_000_000} {
		var tried []int
		best := 0
		err := s.search(func(load int) (bool, error) {
			if slices.Contains(tried, load) || load < s.lowest || load > s.highest {
				t.Fatalf("limit %d: tried %d after %v", limit, load, tried)
			}
			tried = append(tried, load)
			if load <= limit {
				best = load
			}
			return load <= limit, nil
		})
		want := min(limit, s.highest)
		if limit < s.lowest {
			want = 0
		}
		if err != nil || best > want || float64(best)*resolution < float64(want) || len(tried) > 16 {
			t.Errorf("limit %d: found %d by %v, %v", limit, best, tried, err)
		}
	}
}

// capacityOfFive searches a server that refuses reads in any step with more than five sessions.
func capacityOfFive(t *testing.T, to int) *Capacity {
	t.Helper()
	sessions := 0
	_, address := startFake(t, fake.Options{Digest: "a:b", Tamper: func(op jute.Op, reply []byte) []byte {
		switch {
		case op == jute.OpAuth:
			sessions++
		case op == jute.OpCreate:
			sessions = 0
		case op == jute.OpGetData && sessions > 5:
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	found, err := FindCapacity(t.Context(), CapacityOptions{
		Options: Options{Servers: address, Access: Access{Digest: "a:b"}, Duration: 150 * time.Millisecond, Threads: 1, Workload: Workload{Sessions: 2, Znodes: 1}},
		Vary:    Sessions, Percentile: 99, Latency: time.Minute, To: to,
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestFindCapacity(t *testing.T) {
	found := capacityOfFive(t, 0)
	var loads []int
	for _, step := range found.Steps {
		loads = append(loads, step.Load)
	}
	if found.Capacity != 5 || !slices.Equal(loads, []int{2, 4, 5, 6, 8}) || found.Steps[3].Missed != "errors" {
		t.Errorf("want a capacity of 5, got\n%v", found)
	}
	found = capacityOfFive(t, 3)
	if found.Capacity != 3 || !found.AtLeast {
		t.Errorf("want at least 3, got\n%v", found)
	}
}

func TestNoRateMeetsAnImpossibleTarget(t *testing.T) {
	_, address := startFake(t, fake.Options{})
	found, err := FindCapacity(t.Context(), CapacityOptions{Options: quick(address), Percentile: 50, Latency: time.Nanosecond, From: 200})
	if err != nil || found.Capacity != 0 || len(found.Steps) != 2 || found.Steps[0].Run.Ops != 10 || found.Steps[1].Run.Ops != 20 {
		t.Errorf("want misses at 200 and 100 a second, got %v\n%v", err, found)
	}
}
