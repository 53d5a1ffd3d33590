package scale

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// A bystander reads on one session and writes on another, each as an open loop.
// It is a process of its own, so that the benchmark's goroutines and garbage do not delay it.
const (
	bystanderVariable = "ROOKERY_SCALE_BYSTANDER"
	bystanderPeriod   = time.Millisecond
)

// trace holds the latency of each request, counted from when it was due.
type trace struct {
	Name      string
	Start     time.Time
	Latencies []time.Duration
}

func (t *trace) due(i int) time.Time { return t.Start.Add(time.Duration(i) * bystanderPeriod) }

// runBystander runs until standard input ends, and then prints its traces.
func runBystander(address string) error {
	const path = "/bystander"
	value := make([]byte, 100)
	traces := []trace{{Name: "get"}, {Name: "set"}}
	requests := []zktest.Request{zktest.GetData(path, false), zktest.SetData(path, value, jute.AnyVersion)}
	conns := make([]*zktest.Conn, len(traces))
	for i := range conns {
		var err error
		conns[i], err = dial(address, zktest.Options{})
		if err != nil {
			return err
		}
	}
	if err := allOK(conns[0], zktest.Create(path, value, jute.Persistent)); err != nil {
		return err
	}
	var stop atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, it means stop.
		stop.Store(true)
	}()
	for i := range traces {
		traces[i].Start = time.Now().Add(bystanderPeriod * time.Duration(i) / 2)
	}
	err := inParallel(1+len(traces), 1+len(traces), func(i int) error {
		if i < len(traces) {
			return traces[i].receive(conns[i])
		}
		return sendUntil(&stop, traces, conns, requests)
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(traces)
}

func sendUntil(stop *atomic.Bool, traces []trace, conns []*zktest.Conn, requests []zktest.Request) error {
	for n, last := 0, false; !last; n++ {
		last = stop.Load()
		for i, request := range requests {
			// time.Sleep can be a millisecond late.
			for due := traces[i].due(n); time.Now().Before(due); {
				wait := unix.NsecToTimespec(int64(time.Until(due)))
				_ = unix.Nanosleep(&wait, nil) // The loop makes up for an interruption.
			}
			if last {
				request = zktest.CloseSession()
			}
			if err := conns[i].Send(request); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trace) receive(conn *zktest.Conn) error {
	for {
		reply, err := conn.Receive()
		if err != nil || reply.Op == jute.OpCloseSession {
			return err
		}
		if reply.Code != jute.OK {
			return fmt.Errorf("got %v", reply)
		}
		t.Latencies = append(t.Latencies, time.Since(t.due(len(t.Latencies))))
	}
}

type bystander struct {
	b      *testing.B
	cmd    *exec.Cmd
	stop   io.Closer
	output bytes.Buffer
}

func (s *servers) startBystander(server int) *bystander {
	self, err := os.Executable()
	must(s.b, err)
	w := &bystander{b: s.b, cmd: exec.CommandContext(s.b.Context(), self)}
	w.cmd.Env, w.cmd.Stdout, w.cmd.Stderr = append(os.Environ(), bystanderVariable+"="+s.Addresses[server]), &w.output, os.Stderr
	w.stop, err = w.cmd.StdinPipe()
	must(s.b, err)
	must(s.b, w.cmd.Start())
	return w
}

type window struct{ from, to time.Time }

func within(windows []window, t time.Time) bool {
	return slices.ContainsFunc(windows, func(w window) bool { return !t.Before(w.from) && !t.After(w.to) })
}

// report stops the bystander, and reports on the requests due during the windows and on the calm rest.
func (w *bystander) report(windows []window, ignored ...window) {
	must(w.b, w.stop.Close())
	must(w.b, w.cmd.Wait())
	var traces []trace
	must(w.b, json.Unmarshal(w.output.Bytes(), &traces))
	for _, t := range traces {
		periods := map[string][]time.Duration{}
		for i, latency := range t.Latencies {
			if within(windows, t.due(i)) {
				periods["during"] = append(periods["during"], latency)
			} else if !within(ignored, t.due(i)) {
				periods["calm"] = append(periods["calm"], latency)
			}
		}
		for period, latencies := range periods {
			slices.Sort(latencies)
			w.b.ReportMetric(millis(latencies[len(latencies)*99/100]), t.Name+"-"+period+"-p99-ms")
			w.b.ReportMetric(millis(latencies[len(latencies)-1]), t.Name+"-"+period+"-max-ms")
			w.b.ReportMetric((time.Duration(len(latencies)) * bystanderPeriod).Seconds(), period+"-s")
		}
	}
}
