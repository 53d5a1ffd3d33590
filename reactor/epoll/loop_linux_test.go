package epoll

import (
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/reactor"
)

func TestCloseSparesTheRepliesOfEndedTurns(t *testing.T) {
	var first *served
	var turns atomic.Int64
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		switch {
		case string(received) == "hello":
			c.Queue(append(c.Buffer(), "hi"...))
		case turns.Add(1) == 1:
			first = c
			c.Queue(append(c.Buffer(), "reply"...))
		default:
			first.Close(nil)
			c.Close(nil)
		}
		return len(received)
	})
	// Connections go to the two loops in turn.
	conns := []*net.TCPConn{f.dial("hello"), f.dial("hello"), f.dial("hello")}
	for _, conn := range conns {
		if _, err := io.ReadFull(conn, make([]byte, len("hi"))); err != nil {
			t.Fatal(err)
		}
	}
	conns = []*net.TCPConn{conns[0], conns[2]}
	var stalled, sent sync.WaitGroup
	stalled.Add(len(f.loops))
	sent.Add(1)
	for _, loop := range f.group.Loops() {
		loop.Post(func() { stalled.Done(); sent.Wait() })
	}
	stalled.Wait()
	for _, conn := range conns { // Both are ready in one batch.
		if _, err := conn.Write([]byte("go")); err != nil {
			t.Error(err)
		}
	}
	sent.Done()
	if got, err := io.ReadAll(io.MultiReader(conns[0], conns[1])); string(got) != "reply" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

// Each task is posted as the loop goes to sleep after the last, with no socket to wake it in case it misses one.
func TestALoopMissesNoPostWhicheverWayItWaits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{3, 8} { // Too few to wait without yielding, and enough.
		runtime.GOMAXPROCS(processors)
		f := start(t, reactor.Options{}, Options{}, echoBlocks)
		loop, ran := f.group.Loops()[0], make(chan struct{})
		for i := range 10_000 {
			task := func() { ran <- struct{}{} }
			if i%2 == 0 {
				loop.Post(task)
			} else {
				loop.Post(func() { loop.Post(task) })
			}
			select {
			case <-ran:
			case <-time.After(zktest.Patience):
				t.Fatalf("with %d processors, task %d never ran", processors, i)
			}
		}
	}
}
