package monitor_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/monitor"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
)

// serveWords answers four-letter commands. It tells answer how often it has been asked.
func serveWords(t *testing.T, answer func(word string, asked int) string) *wire.Dialer {
	t.Helper()
	listener := loadtest.Listen(t)
	go func() {
		for asked := 1; ; asked++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			word := make([]byte, 4)
			_, _ = io.ReadFull(conn, word) // A short word gets no figures.
			_, _ = io.WriteString(conn, answer(string(word), asked))
			conn.Close()
		}
	}()
	return &wire.Dialer{Servers: []string{listener.Addr().String()}}
}

func TestFiguresOfJavaFromMntr(t *testing.T) {
	dialer := serveWords(t, func(_ string, n int) string {
		return fmt.Sprintf("zk_version\t3.8.0\nzk_server_state\tleader\nzk_outstanding_requests\t7\nzk_cnt_fsynctime\t%d\nzk_sum_fsynctime\t%d\n"+
			"zk_connection_rejected\t%d\nzk_avg_x\tNaN\n", 10*n, 80*n, 100+n)
	})
	ended, end := context.WithCancel(t.Context())
	end()
	figures := monitor.New(t.Context(), dialer, &monitor.Options{Interval: time.Hour}).Sample(ended, time.Now())
	sample := figures[0].Samples[0]
	if sample.Mode != "leader" || sample.Figures[results.Outstanding] != 7 || sample.Figures[results.FsyncMillis] != 8 || figures[0].LimitsReached["connections"] != 2 {
		t.Errorf("got %+v", figures)
	}
}

func TestFiguresFromSrvrAndMetricsWhereMntrIsRefused(t *testing.T) {
	dialer := serveWords(t, func(word string, _ int) string {
		if word == "srvr" {
			return "Outstanding: 3\nZxid: 0x5\nMode: follower\n"
		}
		return word + " is not executed because it is not in the whitelist.\n"
	})
	var asked atomic.Int64
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := asked.Add(1)
		fmt.Fprintf(w, "# HELP x y\nprocess_resident_memory_bytes 2.097152E6\nmax_file_descriptor_count 1024\nfsynctime_count %d\nfsynctime_sum %d\n"+
			"rookery_limits_reached_total{limit=\"descriptors\"} %[1]d\n", n, 4*n)
	}))
	defer page.Close()
	options := &monitor.Options{MetricsURLs: []string{page.URL}}
	loadtest.WantError(t, options.Check(t.Context(), 3), "3 servers and 1 metrics")
	figures := monitor.New(t.Context(), dialer, options).SinceNew(t.Context())
	if got := figures[0].Samples[0].Figures; got[results.Outstanding] != 3 || got[results.ResidentMiB] != 2 || got[results.FsyncMillis] != 4 {
		t.Errorf("got %+v", figures)
	}
	if limit := results.HardLimit(figures); limit == nil || limit.What != "descriptors" || !strings.Contains(limit.Evidence, "ulimit -n is 1024") {
		t.Errorf("got %v", limit)
	}
}
