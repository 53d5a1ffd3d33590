// Package poll moves bytes for many sockets on behalf of one goroutine.
package poll

import (
	"net"
	"time"
)

// Handler receives what happens on a Poller's sockets, inside Wait.
type Handler interface {
	// Received lends data until it returns.
	Received(slot int, data []byte)
	// Closed reports a broken connection. The slot is already free.
	Closed(slot int)
}

// Poller holds connections in numbered slots. Only Wake may be called from
// another goroutine.
type Poller interface {
	// Add takes over conn, even if it fails.
	Add(slot int, conn net.Conn) error
	// Remove closes the slot's connection. The Handler hears no more of it.
	Remove(slot int)
	// Send never blocks: it keeps what the socket refuses, which the caller's
	// window of requests bounds. A failure shows later, as Closed.
	Send(slot int, b []byte)
	// Wait handles one batch of activity, or returns at the deadline or on Wake.
	// Both now and deadline count from any one origin.
	Wait(now, deadline time.Duration, h Handler)
	Wake()
	// Close closes every connection.
	Close()
}
