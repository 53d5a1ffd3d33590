//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"

	"rookery/internal/fifo"
	"rookery/internal/heap"
	"rookery/pipeline"
	"rookery/reactor"
	"rookery/server"
)

// eventsPerBatch is as in package epoll.
const eventsPerBatch = 128

// serve does what `rookery serve` does, and also takes connections in memory.
func serve(configFile string) error {
	cores := runtime.GOMAXPROCS(0)
	running, err := server.Start(server.Options{ConfigFile: configFile})
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(cores + 2)
	go heap.Tend(context.Background(), pipeline.ClaimHeap())

	_ = os.Remove(linkName) // A killed server leaves it behind. If it stays, Listen says so.
	listener, err := net.Listen("unix", linkName)
	for number := 0; err == nil; number++ {
		var conn net.Conn
		conn, err = listener.Accept()
		if err == nil {
			go (&serverLink{server: running, number: number, conn: conn, served: make(chan struct{}, 1)}).run()
		}
	}
	return errors.Join(err, running.Close())
}

// serverLink brings the connections of one generator to one reactor.
type serverLink struct {
	server *server.Server
	number int
	conn   net.Conn
	// served passes unread back from the reactor to the goroutine that fills it.
	served chan struct{}
	unread []byte

	// The rest belongs to the reactor.
	sockets []*memorySocket
	// lastSlot keeps the compiler from dropping a read.
	lastSlot int32
	// backlog is the listener's. It has no limit, so no dial has to be repeated.
	backlog fifo.Queue[*memorySocket]
	// reopened have input that arrived while they were not watched, and are watched again.
	reopened        []*memorySocket
	unsent          []byte
	isSettlingAsked bool
}

func (l *serverLink) run() {
	defer l.conn.Close()
	buffer, serveBatch := make([]byte, linkBuffer), l.serveBatch
	for {
		kept := copy(buffer, l.unread)
		n, err := l.conn.Read(buffer[kept:])
		if err != nil {
			return // The run is over.
		}
		l.unread = buffer[:kept+n]
		for isWhole := true; isWhole; _, _, isWhole = nextPacket(l.unread) {
			l.server.Drive(l.number, serveBatch)
			<-l.served
		}
	}
}

func (l *serverLink) serveBatch(_ *reactor.Group, driver reactor.Driver) {
	var packets [eventsPerBatch]packet
	batch := packets[:0]
	for len(batch) < eventsPerBatch {
		p, rest, isWhole := nextPacket(l.unread)
		if !isWhole {
			break
		}
		batch, l.unread = append(batch, p), rest
	}
	// This reads only the transport's own memory. Its cache misses then overlap, and add less to the server's time.
	for _, p := range batch {
		if int(p.slot) < len(l.sockets) && l.sockets[p.slot] != nil {
			l.lastSlot = l.sockets[p.slot].slot
		}
	}
	for _, p := range batch {
		l.take(driver, p)
	}
	l.served <- struct{}{}
}

func (l *serverLink) take(driver reactor.Driver, p packet) {
	for int(p.slot) >= len(l.sockets) {
		l.sockets = append(l.sockets, nil)
	}
	switch s := l.sockets[p.slot]; {
	case p.kind == dialPacket:
		l.sockets[p.slot] = &memorySocket{link: l, slot: p.slot, attempt: p.attempt}
		l.backlog.Push(l.sockets[p.slot])
		l.settleSoon()
	case s == nil:
	case p.kind == closePacket:
		l.sockets[p.slot] = nil
		if s.conn != nil {
			driver.HungUp(s.conn)
		}
	case s.waiting != nil:
		*s.waiting = append(*s.waiting, p.data...)
	default:
		s.deliver(driver, p.data)
	}
}

func (l *serverLink) settleSoon() {
	if !l.isSettlingAsked {
		l.isSettlingAsked = true
		l.server.Drive(l.number, l.settle)
	}
}

// settle does once in a batch what the kernel and the listener's goroutine would do beside the reactor.
func (l *serverLink) settle(group *reactor.Group, driver reactor.Driver) {
	for range min(l.backlog.Len(), reactor.ArrivalsPerBatch) {
		l.accept(group, driver, l.backlog.Pop())
	}
	for _, s := range l.reopened {
		if waiting := s.waiting; waiting != nil {
			s.waiting = nil
			s.deliver(driver, *waiting)
		}
	}
	l.reopened = nil
	l.flush()
	l.isSettlingAsked = false
	if l.backlog.Empty() {
		l.backlog = fifo.Queue[*memorySocket]{}
	} else {
		l.settleSoon()
	}
}

func (l *serverLink) accept(group *reactor.Group, driver reactor.Driver, s *memorySocket) {
	// Each address has 256 connections, as if it were a host with that many clients.
	address := netip.AddrFrom4([4]byte{10, byte(l.number), byte(s.slot >> 16), byte(s.slot >> 8)})
	switch {
	case l.sockets[s.slot] != s: // Its client has given up.
	case !group.Admit(address):
		s.Close(nil)
	default:
		s.post(dialPacket, nil)
		s.conn = driver.Adopt(s, reactor.Arrival{Remote: netip.AddrPortFrom(address, 32768+uint16(s.slot&0xff))})
	}
}

// flush waits for no more than a copy, since a generator reads its links on goroutines that do nothing else.
func (l *serverLink) flush() {
	if len(l.unsent) > 0 {
		_, _ = l.conn.Write(l.unsent) // It fails only when the run is over.
		l.unsent = l.unsent[:0]
	}
}

// memorySocket is a reactor.Socket that takes all that it is sent.
type memorySocket struct {
	link *serverLink
	conn *reactor.Conn
	// waiting is input that the reactor does not want yet, or nil.
	waiting *[]byte
	slot    int32
	attempt uint8
}

func (s *memorySocket) deliver(driver reactor.Driver, data []byte) {
	for len(data) > 0 {
		buffer := driver.ReadBuffer(s.conn)
		if buffer == nil {
			s.waiting = new(append([]byte(nil), data...))
			return
		}
		n := copy(buffer, data)
		data = data[n:]
		driver.Received(s.conn, n)
	}
}

func (s *memorySocket) post(kind packetKind, data []byte) {
	l := s.link
	l.unsent = packet{slot: s.slot, attempt: s.attempt, kind: kind, data: data}.append(l.unsent)
	if len(l.unsent) >= linkBuffer {
		l.flush()
	}
	l.settleSoon()
}

func (s *memorySocket) Send(b []byte) (int, error) {
	s.post(dataPacket, b)
	return len(b), nil
}

func (s *memorySocket) Watch(_, wanted reactor.Interest) error {
	if s.waiting != nil && wanted&reactor.Readable != 0 {
		s.link.reopened = append(s.link.reopened, s)
		s.link.settleSoon()
	}
	return nil
}

func (s *memorySocket) CloseWrite() { s.post(closePacket, nil) }

func (s *memorySocket) Close(error) {
	if l := s.link; l.sockets[s.slot] == s {
		l.sockets[s.slot] = nil
		s.post(closePacket, nil)
	}
}
