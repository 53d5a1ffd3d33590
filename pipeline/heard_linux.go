package pipeline

import (
	"time"

	"rookery/internal/mpsc"
	"rookery/internal/replication"
)

// heard gathers the clients that have shown life, for whoever expires their sessions.
type heard struct {
	// clients holds each at most once.
	clients mpsc.Queue[*client]
}

// add takes no lock.
func (h *heard) add(c *client) {
	if !c.heard.Load() && !c.heard.Swap(true) {
		h.clients.Push(c)
	}
}

// take returns the sessions heard from since the last call. A client that
// the server itself keeps waiting counts as heard, for one timeout at most.
func (h *heard) take() []replication.Touch {
	clients := h.clients.Drain(nil)
	touches := make([]replication.Touch, len(clients))
	now := monotonicNow()
	for i, c := range clients {
		c.heard.Store(false)
		touches[i] = replication.Touch{Session: c.session, TimeoutMillis: c.timeoutMillis}
		if since := time.Duration(c.keptWaitingSince.Load()); since != 0 && now-since < millis(c.timeoutMillis) {
			c.touch()
		}
	}
	return touches
}

// touch notes that c's session is alive.
func (c *client) touch() {
	if p := c.shard.p; c.local.Load() {
		p.locals.heard.add(c)
	} else {
		p.heard.add(c)
	}
}
