package client

import (
	"time"

	"rookery/jute"
)

type (
	// Stat is a znode's metadata.
	Stat = jute.Stat
	// ACL grants permissions to one identity.
	ACL = jute.ACL
	// Perms is a set of permissions.
	Perms = jute.Perms
	// Zxid orders every change.
	Zxid = jute.Zxid
	// SessionID names a session.
	SessionID = jute.SessionID
)

// The permissions.
const (
	PermRead   = jute.PermRead
	PermWrite  = jute.PermWrite
	PermCreate = jute.PermCreate
	PermDelete = jute.PermDelete
	PermAdmin  = jute.PermAdmin
	PermAll    = jute.PermAll
)

// AnyVersion matches every version of a znode.
const AnyVersion = jute.AnyVersion

// CreateOptions say what kind of znode to create. The zero value is a persistent
// one that is open to all. Ephemeral, Container and TTL exclude each other.
type CreateOptions struct {
	// ACL lets anyone do anything if it is nil.
	ACL []ACL
	// Sequential appends a counter of ten digits to the name.
	Sequential bool
	// Ephemeral deletes the znode when the session ends.
	Ephemeral bool
	// Container deletes it some time after its last child. It cannot be Sequential.
	Container bool
	// TTL deletes it once it has no children and has not been set for this long.
	// The servers need extendedTypesEnabled.
	TTL time.Duration
}

// ReconfigOptions describe a change of membership: either Joining and Leaving, or Members.
type ReconfigOptions struct {
	// Joining holds lines such as "server.4=host:2888:3888;2181".
	Joining []string
	// Leaving holds server ids.
	Leaving []string
	// Members holds the lines of the whole new ensemble.
	Members []string
	// FromVersion, unless zero, is the version that the configuration must have.
	FromVersion Zxid
}

// Identity is one way in which the server knows a connection.
type Identity struct {
	Scheme, User string
}

// Result is the outcome of an Op. Fields that the Op does not yield are zero.
type Result struct {
	// Path is that of a created znode.
	Path     string
	Data     []byte
	Children []string
	Stat     Stat
	Err      error
}
