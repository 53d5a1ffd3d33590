// Package membership says who is in an ensemble and what counts as a quorum.
//
// A Config is read-only once parsed, so any goroutine may use it.
package membership

import (
	"cmp"
	"maps"
	"slices"

	"rookery/jute"
)

// ServerID is the N of a server.N line, and the number in that server's myid file.
type ServerID int64

// Member is one server.N line.
type Member struct {
	ID ServerID
	// QuorumAddr and ElectionAddr are host:port, with the host unresolved.
	QuorumAddr, ElectionAddr string
	Observer                 bool
	// ClientPort is zero if the line names none. Otherwise ClientHost is set,
	// to 0.0.0.0 if the line gives only a port.
	ClientHost string
	ClientPort int
}

// Group is one group.N line.
type Group struct {
	ID      int64
	Servers []ServerID
}

// Config is the membership of an ensemble.
type Config struct {
	// Members is sorted by ID.
	Members []Member
	// Groups is sorted by ID. Without groups, a quorum is a majority of the voters.
	Groups []Group
	// Weights is empty without groups, and otherwise covers every voter.
	Weights map[ServerID]int64
	// Version is the zxid of the reconfiguration that made this Config, or zero.
	Version jute.Zxid
}

// Member finds a server's line.
func (c *Config) Member(id ServerID) (Member, bool) {
	i, found := slices.BinarySearchFunc(c.Members, id, func(m Member, id ServerID) int { return cmp.Compare(m.ID, id) })
	if !found {
		return Member{}, false
	}
	return c.Members[i], true
}

// IsVoter reports whether id is a member and not an observer.
func (c *Config) IsVoter(id ServerID) bool {
	member, found := c.Member(id)
	return found && !member.Observer
}

// Voters lists the members that are not observers, in order.
func (c *Config) Voters() []ServerID {
	var voters []ServerID
	for _, member := range c.Members {
		if !member.Observer {
			voters = append(voters, member.ID)
		}
	}
	return voters
}

// CanLead reports whether id is a voter whose weight is not zero.
func (c *Config) CanLead(id ServerID) bool {
	return c.IsVoter(id) && (len(c.Groups) == 0 || c.Weights[id] > 0)
}

// SameQuorums reports whether c and other have the same voters, groups and weights.
func (c *Config) SameQuorums(other *Config) bool {
	sameGroup := func(a, b Group) bool { return slices.Equal(a.Servers, b.Servers) }
	return slices.Equal(c.Voters(), other.Voters()) && slices.EqualFunc(c.Groups, other.Groups, sameGroup) && maps.Equal(c.Weights, other.Weights)
}

// IsQuorum reports whether the voters for which agrees is true make a quorum:
// a majority, or with groups, most of the weight in most of the groups that have any.
// It never asks about an observer, and does not allocate.
func (c *Config) IsQuorum(agrees func(ServerID) bool) bool {
	if len(c.Groups) > 0 {
		return c.isQuorumOfGroups(agrees)
	}
	var voters, agreeing int
	for i := range c.Members {
		if member := &c.Members[i]; !member.Observer {
			voters++
			if agrees(member.ID) {
				agreeing++
			}
		}
	}
	return agreeing > voters/2
}

func (c *Config) isQuorumOfGroups(agrees func(ServerID) bool) bool {
	var groups, agreeing int
	for _, group := range c.Groups {
		var total, weight int64
		for _, id := range group.Servers {
			total += c.Weights[id]
			if c.IsVoter(id) && agrees(id) {
				weight += c.Weights[id]
			}
		}
		if total > 0 {
			groups++
		}
		if weight > total/2 {
			agreeing++
		}
	}
	return agreeing > groups/2
}
