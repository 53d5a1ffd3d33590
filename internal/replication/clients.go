package replication

import "time"

// Load counts the client connections of one or more members. It leaves out members that take no clients.
type Load struct {
	Members, Connections int32
	// Most is the count of the member that has most.
	Most int32
	// LightWrites means that a connection which causes little work has written of late.
	LightWrites bool
}

// Plus returns the load of both groups of members.
func (l Load) Plus(other Load) Load {
	return Load{
		Members: l.Members + other.Members, Connections: l.Connections + other.Connections,
		Most: max(l.Most, other.Most), LightWrites: l.LightWrites || other.LightWrites,
	}
}

// Rebalance asks each member to close, evenly through Duration, the connections that it has beyond Share.
type Rebalance struct {
	Share    int32
	Duration time.Duration
}

// Clients is the side of a replica that has the client connections. No call blocks.
type Clients interface {
	// AnswerUntil sets the instant after which the server must take no request, because the others may have elected
	// another leader. Each stretch of serving begins with no such limit.
	AnswerUntil(time.Duration)
	// Load returns this server's own.
	Load() Load
	// ShareWrites says whether any member has LightWrites. The write path is the whole ensemble's.
	ShareWrites(bool)
	// IsDraining is true once the server has been told to send all its clients away.
	IsDraining() bool
	// Rebalance starts this server's part.
	Rebalance(Rebalance)
}
