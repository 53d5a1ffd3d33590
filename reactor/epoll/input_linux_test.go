package epoll

import (
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/reactor"
)

const unfinishedLimit, largeMessage = 2 << 20, 500_000

// acknowledge answers each message with its first byte. "s" is a whole message, and "L" starts a large one.
func acknowledge(mostHeld *atomic.Int64) func(*served, []byte) int {
	return func(c *served, received []byte) (consumed int) {
		mostHeld.Store(max(mostHeld.Load(), c.group.Usage().UnfinishedBytes))
		for consumed < len(received) {
			size := 1
			if received[consumed] == 'L' {
				size = largeMessage
			}
			if len(received)-consumed < size {
				break
			}
			c.Queue(append(c.Buffer(), received[consumed]))
			consumed += size
		}
		return consumed
	}
}

func TestManySendersOfLargeMessagesTakeTurnsAndLoseNothing(t *testing.T) {
	const senders, each = 100, 3
	var mostHeld atomic.Int64
	f := start(t, reactor.Options{}, Options{}, acknowledge(&mostHeld))
	messages := []byte(strings.Repeat("L", each*largeMessage))
	var clients sync.WaitGroup
	for range senders {
		conn := f.dial("")
		clients.Go(func() {
			_, _ = conn.Write(messages)
			if _, err := io.ReadFull(conn, make([]byte, each)); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	if bound := int64(unfinishedLimit + 2*admittedInAll*largeMessage); mostHeld.Load() > bound {
		t.Errorf("held %d bytes of input, want at most %d", mostHeld.Load(), bound)
	}
	zktest.WaitFor(t, "no input is held", func() bool { return f.group.Usage().UnfinishedBytes == 0 })
}

func TestUnfinishedMessagesAreClosedAndOthersServed(t *testing.T) {
	f := start(t, reactor.Options{}, Options{}, acknowledge(new(atomic.Int64)))
	unfinished := []byte(strings.Repeat("L", largeMessage-1))
	for range 20 {
		conn := f.dial("")
		go func() { _, _ = conn.Write(unfinished) }()
	}
	zktest.WaitFor(t, "the input is over its limit", func() bool { return f.group.Usage().UnfinishedBytes > unfinishedLimit })
	for _, message := range []string{"s", strings.Repeat("L", largeMessage)} {
		if _, err := io.ReadFull(f.dial(message), make([]byte, 1)); err != nil {
			t.Fatalf("a whole message of %d bytes: %v", len(message), err)
		}
	}
	if reason := <-f.closed; !errors.Is(reason, reactor.ErrSlowSender) {
		t.Errorf("closed with %v, want %v", reason, reactor.ErrSlowSender)
	}
}
