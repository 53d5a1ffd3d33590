package epoll

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/scheduler"
	"rookery/internal/testing/zktest"
	"rookery/reactor"
)

const readSize, highWater, flushSize, farBehind, admittedInAll = 64 << 10, 256 << 10, 1 << 20, 5 << 19, 16

const unsentLimit = 10 << 20

// served is a connection with the loop and the group that serve it.
type served struct {
	*reactor.Conn
	loop  *reactor.Loop
	group *reactor.Group
}

// waiting returns the connection's unsent output.
func (c *served) waiting() int {
	if c.loop.IsTight() {
		return c.loop.SmallOutput() - c.Room()
	}
	return highWater - c.Room()
}

// scripted is a Handler and Receiver made of one function.
type scripted struct {
	conn   served
	input  func(c *served, received []byte) int
	closed chan error
}

func (s scripted) Open(c *reactor.Conn) reactor.Receiver { s.conn.Conn = c; return &s }
func (s scripted) Woken()                                {}
func (s *scripted) Input(received []byte) int            { return s.input(&s.conn, received) }
func (s *scripted) InputDone()                           {}
func (s *scripted) InputWaits()                          {}
func (s *scripted) Closed(reason error)                  { s.closed <- reason }

type fixture struct {
	*Server
	t      *testing.T
	closed chan error
}

func start(t *testing.T, limits reactor.Options, options Options, input func(*served, []byte) int) fixture {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{t: t, closed: make(chan error, 1000)}
	options.Listener, options.Logger = listener, slog.New(slog.DiscardHandler)
	limits.Loops, limits.Now, limits.Logger = 2, scheduler.System{}.Now, options.Logger
	limits.MaxUnsent, limits.MaxUnsentInAll, limits.MaxUnfinishedInAll = 4<<20, unsentLimit, unfinishedLimit
	limits.Sizes = reactor.Sizes{Read: readSize, HighWater: highWater, Flush: flushSize, FarBehind: farBehind, Admitted: admittedInAll}
	group := reactor.NewGroup(limits)
	for _, loop := range group.Loops() {
		loop.SetHandler(scripted{conn: served{loop: loop, group: group}, input: input, closed: f.closed})
	}
	f.Server, err = Start(group, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	return f
}

func (f fixture) dial(first string) *net.TCPConn {
	conn, err := net.DialTCP("tcp", nil, f.options.Listener.Addr().(*net.TCPAddr))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	if _, err := conn.Write([]byte(first)); err != nil || conn.SetDeadline(time.Now().Add(zktest.Patience)) != nil {
		f.t.Fatal(err)
	}
	return conn
}

// socketsInEpoll asks the kernel how many connections the loops watch.
func (f fixture) socketsInEpoll() (count int) {
	const eventFDs = 2 // netpoll's and the loop's own.
	for _, l := range f.loops {
		info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", l.poll.fd))
		if err != nil {
			f.t.Fatal(err)
		}
		count += bytes.Count(info, []byte("tfd:")) - eventFDs
	}
	return count
}

// echoBlocks answers whole blocks only, so that input is carried between reads.
func echoBlocks(c *served, received []byte) (consumed int) {
	const block = 1000
	for ; len(received)-consumed >= block && c.Room() > 0; consumed += block {
		c.Queue(append(c.Buffer(), received[consumed:][:block]...))
	}
	return consumed
}

func TestEveryByteComesBackInOrderOnEveryConnection(t *testing.T) {
	f := start(t, reactor.Options{}, Options{}, echoBlocks)
	var clients sync.WaitGroup
	for seed := range byte(6) {
		sent := make([]byte, 8_000_000)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(sent)
		conn := f.dial("")
		clients.Go(func() { _, _ = conn.Write(sent) })
		clients.Go(func() {
			got := make([]byte, len(sent))
			if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("seed %d: the echo differs: %v", seed, err)
			}
		})
	}
	clients.Wait()
}

func TestAClientThatDoesNotReadIsPausedAndLosesNothing(t *testing.T) {
	var mostHeld atomic.Int64
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		consumed := echoBlocks(c, received)
		mostHeld.Store(max(mostHeld.Load(), int64(len(received)+c.waiting())))
		return consumed
	})
	conn, sent := f.dial(""), 0
	for chunk := make([]byte, 100_000); ; {
		_ = conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		n, err := conn.Write(chunk)
		sent += n
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil || sent > 500<<20 {
			t.Fatalf("still sending after %d bytes: %v", sent, err)
		}
	}
	if _, err := io.CopyN(io.Discard, conn, int64(sent-sent%1000)); err != nil {
		t.Error(err)
	}
	if held := mostHeld.Load(); held > highWater+3*readSize {
		t.Errorf("the connection held %d bytes", held)
	}
}

func TestHeldInputIsOfferedAgainAfterResume(t *testing.T) {
	held := make(chan *served, 1)
	first := true
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		if first {
			first = false
			c.Hold()
			held <- c
			return 0
		}
		c.Queue(append(c.Buffer(), received...))
		c.Finish(nil)
		return len(received)
	})
	conn := f.dial("hello")
	c := <-held
	c.loop.Post(c.Resume)
	if got, err := io.ReadAll(conn); string(got) != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAHalfClosedClientGetsItsWholeLateReply(t *testing.T) {
	const size = 16 << 20
	asked := make(chan *served, 1)
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		c.OutliveEOF()
		c.CloseAfter(zktest.Patience, nil)
		asked <- c
		return len(received)
	})
	conn := f.dial("word")
	if err := conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c := <-asked
	zktest.WaitFor(t, "the server to see the half-close", func() bool { return f.socketsInEpoll() == 0 })
	c.loop.Post(func() {
		c.Queue(append(c.Buffer(), make([]byte, size)...))
		c.Finish(nil)
	})
	if n, err := io.Copy(io.Discard, conn); n != size || err != nil {
		t.Errorf("got %d bytes, %v", n, err)
	}
}

func TestEachCloseHasItsReason(t *testing.T) {
	late := errors.New("late")
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		switch string(received) {
		case "deadline":
			c.CloseAfter(time.Millisecond, late)
		case "flood":
			for c.IsOpen() {
				c.Queue(append(c.Buffer(), make([]byte, 1<<20)...))
				c.loop.FlushIfLarge()
			}
		}
		return len(received)
	})
	for word, want := range map[string]error{"deadline": late, "flood": reactor.ErrSlowReader, "": io.EOF} {
		if conn := f.dial(word); word == "" {
			conn.Close()
		}
		if got := <-f.closed; !errors.Is(got, want) {
			t.Errorf("after %q the reason is %v, want %v", word, got, want)
		}
	}
}

func TestConnectionsPastALimitAreRefusedUntilOneCloses(t *testing.T) {
	for _, options := range []reactor.Options{{MaxConns: 2}, {MaxConnsPerAddress: 2}} {
		f := start(t, options, Options{}, echoBlocks)
		answers := func(conn net.Conn) bool {
			_, _ = conn.Write(make([]byte, 1000))
			_, err := conn.Read(make([]byte, 1))
			return err == nil
		}
		first := f.dial("")
		if !answers(first) || !answers(f.dial("")) || answers(f.dial("")) {
			t.Errorf("%+v does not admit exactly two", options)
		}
		first.Close()
		if reason := <-f.closed; !answers(f.dial("")) {
			t.Errorf("%+v: a connection closed with %v still counts", options, reason)
		}
	}
}

func TestUnsentOutputIsBoundedInAll(t *testing.T) {
	const clients, each = 8, farBehind + flushSize + 1
	filled := make(chan struct{})
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		for c.IsOpen() && c.waiting() < each {
			c.Queue(append(c.Buffer(), make([]byte, flushSize)...))
			c.loop.FlushIfLarge()
		}
		filled <- struct{}{}
		return len(received)
	})
	for range clients {
		f.dial("fill")
		<-filled
	}
	if unsent, reason := f.group.Usage().UnsentBytes, <-f.closed; unsent > unsentLimit || !errors.Is(reason, reactor.ErrSlowReader) {
		t.Errorf("%d bytes are unsent, and a connection closed for %v", unsent, reason)
	}
}

// Epoll reports a readable socket again and again, so one that is not read must leave it.
func TestAConnectionHeldBetweenTurnsDoesNotSpinItsLoop(t *testing.T) {
	filled := make(chan *served, 1)
	f := start(t, reactor.Options{}, Options{}, func(c *served, received []byte) int {
		if len(received) == readSize {
			filled <- c
		}
		return 0
	})
	conn := f.dial(string(make([]byte, readSize)))
	c := <-filled
	polled := make(chan bool)
	c.loop.Post(func() {
		c.Hold()
		polled <- true
	})
	<-polled
	if watched := f.socketsInEpoll(); watched != 1 {
		t.Fatalf("epoll watches %d sockets before more input comes, want 1", watched)
	}
	if _, err := conn.Write([]byte("more")); err != nil {
		t.Fatal(err)
	}
	zktest.WaitFor(t, "the socket to leave epoll", func() bool { return f.socketsInEpoll() == 0 })
}
