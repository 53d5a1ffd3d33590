package message

import (
	"errors"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
)

// What concerns one connection. Its frontend ignores these once the connection has closed.
type (
	// SessionResumed closes a connection whose session has a newer one.
	SessionResumed struct {
		toFrontend
		Conn *Conn
	}
	// LocalSessionExpired closes the connection of a local session.
	LocalSessionExpired struct {
		toFrontend
		Conn *Conn
	}
	// CommandOutput is a part of the reply to a four-letter command. The Call fails with ErrNoRoom if the part must be sent again later.
	CommandOutput struct {
		toFrontend
		Conn *Conn
		Part []byte
		Call *Call
	}
	// CommandEnded closes the connection of a four-letter command. Refused means that too many were running.
	CommandEnded struct {
		toFrontend
		Conn    *Conn
		Refused bool
	}
)

// ErrNoRoom means that a client has not yet read what it was sent.
var ErrNoRoom = errors.New("the connection has too much unsent output")

// LeaseRenewed wakes the connections that have waited because the server could not be sure of its leader.
type LeaseRenewed struct{ toFrontend }

// ResetCounts is srst.
type ResetCounts struct {
	toFrontend
	Call *Call
}

// Listing says what a Page is for.
type Listing uint8

// The listings. Each goes through a frontend's connections, but for those of watches, and CountPauses.
const (
	ListConnections Listing = iota
	ListWatches
	ListAllWatches
	CountPauses
	ResetConnectionCounts
)

// Page asks a frontend for the next part of a listing, so that no listing keeps it from its
// clients for long. The asker sends the same Page again until it is Finished.
type Page struct {
	toFrontend
	Of   Listing
	Call *Call

	// The frontend writes the rest. It replaces Connections and Watches, and adds to Pauses.
	NextSlot    int
	Finished    bool
	Connections []figures.Connection
	Watches     []figures.SessionPath
	Pauses      []figures.Count
}

// Touches are the sessions that a learner has heard from.
type Touches struct {
	toWrites
	Service  *Service
	Sessions []replication.Touch
}
