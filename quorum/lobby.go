package quorum

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"rookery/internal/descriptors"
)

// maxUnintroduced bounds, on each port, the callers that have not yet said who they are.
const maxUnintroduced = 256

// lobby holds a port's callers until they have introduced themselves. When it is
// full the oldest goes, so that silent callers cannot keep a server out.
type lobby struct {
	mu      sync.Mutex
	waiting []*channel
}

func (l *lobby) enter(c *channel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) >= descriptors.ForStrangers(maxUnintroduced) {
		l.waiting[0].close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, c)
}

func (l *lobby) leave(c *channel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(other *channel) bool { return other == c })
}

// introduction reads who a caller is, and returns what then takes over its channel.
type introduction func(*channel) (serve func(), err error)

// receive lets nothing of a caller reach the state machine before TLS, login and greeting have passed.
func (p *Peer) receive(c *channel, portName string, from *lobby, introduce introduction) {
	stop := c.closeWith(p.ctx)
	_ = c.socket.SetDeadline(time.Now().Add(p.options.ConnectTimeout))
	var serve func()
	err := p.secureAccepted(c)
	if err == nil {
		serve, err = introduce(c)
	}
	stop()
	from.leave(c)
	if err != nil {
		c.close()
		// A probe only checks that the port is open.
		if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
			p.complain("refused a connection", "port", portName, "address", c.socket.RemoteAddr().String(), "reason", err.Error())
		}
		return
	}
	_ = c.socket.SetDeadline(time.Time{})
	serve()
}

// complain logs what another machine can make happen at will, at a bounded rate.
func (p *Peer) complain(message string, args ...any) {
	if p.complaints.Allow() {
		p.options.Logger.Warn(message, args...)
	}
}
