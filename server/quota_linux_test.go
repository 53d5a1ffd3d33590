package server

import (
	"slices"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func setQuota(limits string) []zktest.Request {
	return []zktest.Request{
		zktest.Create("/zookeeper/quota/q", nil, jute.Persistent),
		zktest.Create("/zookeeper/quota/q/zookeeper_limits", []byte(limits), jute.Persistent),
		zktest.Create("/zookeeper/quota/q/zookeeper_stats", nil, jute.Persistent),
	}
}

// Every case is sent in one piece, with the quota, so all of it is in flight together.
func TestAHardQuotaCountsWritesInFlight(t *testing.T) {
	creates := func(count, size int) []zktest.Request {
		return slices.Repeat([]zktest.Request{zktest.Create("/q/n", make([]byte, size), jute.PersistentSequential)}, count)
	}
	one := func(r zktest.Request) []zktest.Request { return []zktest.Request{r} }
	const first = "/q/n0000000000"
	ten, hundredBytes := setQuota("countHardLimit=10"), setQuota("byteHardLimit=100")
	tests := []struct {
		name     string
		requests [][]zktest.Request
		refused  int
		stats    string
	}{
		{"creates", [][]zktest.Request{ten, creates(200, 0)}, 191, "count=10,bytes=0"},
		{"bytes", [][]zktest.Request{hundredBytes, creates(2, 30), one(zktest.SetData(first, make([]byte, 70), -1)), creates(1, 1)}, 1, "count=3,bytes=100"},
		{"entries of a multi", [][]zktest.Request{ten, one(zktest.Multi(creates(10, 0)...)), creates(9, 0)}, 1, "count=10,bytes=0"},
		{"a delete makes room", [][]zktest.Request{ten, creates(9, 0), one(zktest.Delete(first, -1)), creates(2, 0)}, 1, "count=10,bytes=0"},
		{"a quota counts what came before it", [][]zktest.Request{creates(7, 1), ten, creates(7, 1)}, 5, "count=10,bytes=9"},
		{"a lifted quota refuses nothing", [][]zktest.Request{ten, one(zktest.Delete("/zookeeper/quota/q/zookeeper_limits", -1)), creates(20, 0)}, 0, "count=1,bytes=0"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := startWith(t, settings{"enforceQuota": "true"}).connect()
			c.Create("/q", "", jute.Persistent)
			codes := tally(t, c, slices.Concat(tt.requests...))
			delete(codes, jute.OK)
			refused := codes[jute.QuotaExceeded]
			delete(codes, jute.QuotaExceeded)
			if stats := c.Get("/zookeeper/quota/q/zookeeper_stats"); refused != tt.refused || stats != tt.stats || len(codes) > 0 {
				t.Errorf("%d were refused, leaving %s, with other errors %v; want %d and %s", refused, stats, codes, tt.refused, tt.stats)
			}
		})
	}
}

func TestASessionCloseInFlightMakesRoomInAQuota(t *testing.T) {
	f := startWith(t, settings{"enforceQuota": "true"})
	owner, next := f.connect(), f.connect()
	owner.Create("/q", "", jute.Persistent)
	owner.AllOK(setQuota("countHardLimit=2")...)
	owner.Create("/q/old", "", jute.Ephemeral)
	stalled, release := f.stallSyncs()
	send(t, owner, zktest.CloseSession())
	<-stalled
	send(t, next, zktest.Create("/q/new", nil, jute.Persistent))
	f.waitForMetric("outstanding_requests", 2)
	release()
	if reply := receive(t, next); reply.Code != jute.OK {
		t.Errorf("the create got %v", reply.Code)
	}
}

// tally pipelines the requests and counts their outcomes.
func tally(t *testing.T, c *zktest.Client, requests []zktest.Request) map[jute.Code]int {
	t.Helper()
	replies, err := c.DoAll(requests...)
	if err != nil {
		t.Fatalf("after %d replies: %v", len(replies), err)
	}
	codes := map[jute.Code]int{}
	for _, reply := range replies {
		codes[reply.Outcome()]++
	}
	return codes
}
