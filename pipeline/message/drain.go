package message

import (
	"time"

	"rookery/internal/replication"
)

// What an operator or the server asks of the drain stage. Each takes the place of the one before, until the server is about to stop.
type (
	// Drain turns away every handshake, and closes PerSecond connections. Within is not zero if the server is about to stop,
	// and raises that pace as far as needed.
	Drain struct {
		toDrain
		PerSecond int
		Within    time.Duration
	}
	// Undrain takes clients again.
	Undrain struct{ toDrain }
	// Rebalance is ignored by a server that drains.
	Rebalance struct {
		toDrain
		replication.Rebalance
	}
)

// Admission says which handshakes a frontend turns away, so that their clients try another server.
type Admission struct {
	// Draining turns away all. Otherwise each session is turned away once, while the server has Share connections or more.
	Draining bool
	// Stopping keeps the sessions alive that it turns away. Their clients may know no other server, and this one is soon back.
	Stopping bool
	Share    int
}

// Dismiss has a frontend close Fraction of the connections that it had when it first heard of Round,
// which is another for each drain or rebalance.
type Dismiss struct {
	toFrontend
	Round    int
	Fraction float64
}
