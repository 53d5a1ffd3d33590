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

// maxPendingCallers bounds, on each port, the accepted connections that have not yet said which server they are from.
const maxPendingCallers = 256

// pendingCallers holds a port's accepted connections until their handshake has ended. When it is full the oldest is
// closed, so that silent connections cannot keep a real server out.
type pendingCallers struct {
	mu      sync.Mutex
	waiting []*channel
}

func (l *pendingCallers) add(c *channel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) >= descriptors.ForStrangers(maxPendingCallers) {
		l.waiting[0].close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, c)
}

func (l *pendingCallers) remove(c *channel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(other *channel) bool { return other == c })
}

// handshake reads which server a connection is from, and returns the function that then takes the connection over.
type handshake func(*channel) (serve func(), err error)

// serveCaller handles an accepted connection. Nothing from it reaches the state machine until it has passed TLS, the
// SASL login and the greeting.
func (p *Peer) serveCaller(c *channel, portName string, from *pendingCallers, greet handshake) {
	stop := c.closeWith(p.ctx)
	_ = c.socket.SetDeadline(time.Now().Add(p.options.ConnectTimeout))
	var serve func()
	err := p.secureAccepted(c)
	if err == nil {
		serve, err = greet(c)
	}
	stop()
	from.remove(c)
	if err != nil {
		c.close()
		// A connection that just closes is usually a health check of the port, and is not worth a warning.
		if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
			p.warnLimited("refused a connection", "port", portName, "address", c.socket.RemoteAddr().String(), "reason", err.Error())
		}
		return
	}
	_ = c.socket.SetDeadline(time.Time{})
	serve()
}

// warnLimited logs at a bounded rate. It is for warnings that another machine can cause as often as it likes.
func (p *Peer) warnLimited(message string, args ...any) {
	if p.warnings.Allow() {
		p.options.Logger.Warn(message, args...)
	}
}
