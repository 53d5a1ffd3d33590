package cluster

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"rookery/internal/launch"
	"rookery/jute"
	"rookery/loadgen/wire"
)

// relays carry every link between members, so that one can be cut off without privileges.
// Each member reaches each other through ports of its own, which is how a relay knows both ends.
type relays struct {
	// ports[from][to] has the quorum and election ports that from uses for to.
	ports [][]launch.Member
	ctx   context.Context
	stop  context.CancelFunc

	mu      sync.Mutex
	changed sync.Cond
	cut     []bool
}

func startRelays(members []*member) (*relays, error) {
	r := &relays{cut: make([]bool, len(members)), ports: make([][]launch.Member, len(members))}
	r.changed.L = &r.mu
	r.ctx, r.stop = context.WithCancel(context.Background())
	context.AfterFunc(r.ctx, func() { r.setCut(0, false) }) // This wakes whatever waits.
	var accepters []func()
	for from := range members {
		for to, peer := range members {
			seen := peer.Member
			for _, port := range []*int{&seen.QuorumPort, &seen.ElectionPort} {
				if from == to {
					break
				}
				listener, err := net.Listen("tcp", launch.Loopback(0))
				if err != nil {
					r.stop()
					return nil, err
				}
				context.AfterFunc(r.ctx, func() { listener.Close() })
				l := link{relays: r, from: from, to: to, target: launch.Loopback(*port), election: port == &seen.ElectionPort}
				accepters = append(accepters, func() { l.accept(listener) })
				*port = listener.Addr().(*net.TCPAddr).Port
			}
			r.ports[from] = append(r.ports[from], seen)
		}
	}
	for _, accept := range accepters {
		go accept()
	}
	return r, nil
}

func (r *relays) setCut(member int, cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut[member] = cut
	r.changed.Broadcast()
}

// link is one member's way to one port of another.
type link struct {
	*relays
	from, to int
	target   string
	election bool
}

// awaitOpen holds traffic back while either end is cut off. It then goes on, as TCP's would.
func (l link) awaitOpen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for (l.cut[l.from] || l.cut[l.to]) && l.ctx.Err() == nil {
		l.changed.Wait()
	}
}

func (l link) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go l.carry(conn.(*net.TCPConn))
	}
}

func (l link) carry(near *net.TCPConn) {
	defer near.Close()
	defer context.AfterFunc(l.ctx, func() { near.Close() })()
	l.awaitOpen()
	far, err := l.dial()
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(l.ctx, func() { far.Close() })()
	if l.election && l.passGreeting(far, near) != nil {
		return
	}
	go l.pump(near, far)
	l.pump(far, near)
}

// dial waits a little for a quorum port. A new leader's opens just after the election, and a follower tries again
// if it is refused. But the relay has already accepted, and a connection that is closed would send it back to the election.
func (l link) dial() (net.Conn, error) {
	const tries, pause = 50, 20 * time.Millisecond
	for try := 1; ; try++ {
		conn, err := net.Dial("tcp", l.target)
		if err == nil || l.election || try == tries || wire.Sleep(l.ctx, pause) != nil {
			return conn, err
		}
	}
}

// passGreeting changes the address in an election greeting, where the member gives its own. The peer may dial back to it, past the relays.
func (l link) passGreeting(far io.Writer, near io.Reader) error {
	const versionAndID, longestAddress = 16, 2048
	head := make([]byte, versionAndID+4)
	if _, err := io.ReadFull(near, head); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, near, int64(min(binary.BigEndian.Uint32(head[versionAndID:]), longestAddress))); err != nil {
		return err
	}
	_, err := far.Write(jute.AppendString(head[:versionAndID], launch.Loopback(l.ports[l.to][l.from].ElectionPort)))
	return err
}

func (l link) pump(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := from.Read(buffer)
		l.awaitOpen()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
