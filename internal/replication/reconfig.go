package replication

import (
	"rookery/internal/model/membership"
)

// ConfigStore keeps the membership across restarts. Each call returns once its
// change is durable, and an error stops the server.
type ConfigStore interface {
	// SaveActive stores a committed membership. It leaves the proposed one alone.
	SaveActive(*membership.Config) error
	// SaveNext stores a proposed membership, or with nil removes it.
	SaveNext(*membership.Config) error
}

// Roster is what a leader checks a reconfig request against.
type Roster struct {
	// Members is the committed membership.
	Members *membership.Config
	// InSync lists the leader and the followers that are serving, including those that are not members yet.
	InSync []membership.ServerID
}

// Reconfigurer is a Leader that can change the membership. An ensemble's Leader is one, and a standalone server's is
// not. The goroutine that proposes calls it.
type Reconfigurer interface {
	Leader
	// Roster returns the latest roster. A Reconfigure is still uncommitted while
	// the roster's Members.Version is below the version that it proposed.
	Roster() Roster
	// Reconfigure says that the txn with zxid next.Version, which is not yet proposed, changes the membership.
	Reconfigure(next *membership.Config)
}
