//go:build linux

package fault

import (
	"strconv"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

func TestClientsCannotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 200
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{"snapCount=100"}})
	s.LimitDescriptors(limit)
	writer := s.Connect()
	var admitted []*zktest.Conn
	for range limit + 50 {
		c, err := zktest.Dial(s.Addr, zktest.Options{})
		if err == nil {
			defer c.Close()
			admitted = append(admitted, c)
		} else if !zktest.IsClosed(err) {
			t.Fatalf("after %d connections one got %v, want a session or a close", len(admitted), err)
		}
	}
	if len(admitted) < limit/2 {
		t.Errorf("only %d connections were admitted", len(admitted))
	}
	if answer, err := zktest.FourLetter(s.Addr, "mntr"); err != nil || mntrValue(answer, "zk_rookery_limits_reached_total_descriptors") < 50 {
		t.Errorf("a probe got %v, and these figures:\n%s", err, answer)
	}

	for range 300 { // Each hundred rolls the log and takes a snapshot, while silent callers keep coming.
		port{t: t, addr: s.Addr}.dialTCP()
		writer.Set("/", "x")
	}
	if log := s.Log(); !strings.Contains(log, "raise ulimit -n") || strings.Contains(log, "too many open files") {
		t.Errorf("the log does not explain the refusals, or something else lacked a descriptor:\n%s", log)
	}

	for _, c := range admitted[:10] {
		c.Close()
	}
	zktest.WaitFor(t, "a new client to be admitted", func() bool {
		c, err := zktest.Dial(s.Addr, zktest.Options{})
		return err == nil && c.Close() == nil
	})
}

// mntrValue returns a figure from the answer to mntr, or zero.
func mntrValue(answer, name string) int {
	_, rest, _ := strings.Cut(answer, name+"\t")
	line, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(line, 64)
	return int(value)
}
