//go:build linux

package cluster

import (
	"slices"
	"strings"
	"testing"

	"rookery/internal/launch"
	"rookery/internal/testing/zktest"
)

// Ensemble is a set of servers that know each other.
type Ensemble struct {
	// Servers holds the voters and then the observers.
	Servers, Voters, Observers []*Server

	t testing.TB
}

// StartEnsemble starts servers of one kind and waits until they all serve.
func StartEnsemble(t testing.TB, kind Kind, voters, observers int, config Config) *Ensemble {
	t.Helper()
	e := newEnsemble(t, voters, observers, config)
	for _, s := range e.Servers {
		s.Start(kind)
	}
	e.Settle()
	return e
}

// StartLedBy starts a voter of each given kind and waits until they all serve. The leader is the last of Servers.
func StartLedBy(t testing.TB, config Config, leader Kind, followers ...Kind) *Ensemble {
	t.Helper()
	e := newEnsemble(t, len(followers)+1, 0, config)
	// A bare majority must all agree, so it elects its highest id.
	for i, kind := range slices.Backward(slices.Concat(followers, []Kind{leader})) {
		e.Servers[i].Start(kind)
		if started := len(e.Servers) - i; started > len(e.Servers)/2 {
			e.Settle()
		}
	}
	if elected, _ := e.Settle(); elected != e.Servers[len(followers)] {
		t.Fatalf("%v took the lead", elected)
	}
	return e
}

// GrowTo starts an ensemble whose first voter has a copy of a stopped standalone server's data, and waits until it serves.
func (s *Server) GrowTo(voters int) *Ensemble {
	s.t.Helper()
	e := newEnsemble(s.t, voters, 0, s.Config)
	s.copyDataTo(e.Servers[0])
	for _, member := range e.Servers {
		member.Start(s.Kind)
		zktest.WaitFor(s.t, member.String()+" to look for a leader", func() bool { return strings.Contains(member.Log(), "role=looking") })
	}
	e.Settle()
	return e
}

func newEnsemble(t testing.TB, voters, observers int, config Config) *Ensemble {
	t.Helper()
	e := &Ensemble{t: t}
	var members []string
	for id := 1; id <= voters+observers; id++ {
		s := NewServer(t, config)
		s.ID = id
		s.must(launch.WriteMyID(s.DataDir, id))
		role := "participant"
		if id > voters {
			role = "observer"
		}
		members = append(members, s.Line(id, role))
		e.Servers = append(e.Servers, s)
	}
	e.Voters, e.Observers = e.Servers[:voters:voters], e.Servers[voters:]
	for _, s := range e.Servers {
		s.members = members
	}
	return e
}

// Addrs returns every client address.
func (e *Ensemble) Addrs() []string {
	var addrs []string
	for _, s := range e.Servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

func (e *Ensemble) awake() []*Server {
	return slices.DeleteFunc(slices.Clone(e.Servers), func(s *Server) bool { return s.process == nil || s.paused })
}

// Settle waits until every server that runs and is not paused serves in its
// role, under exactly one leader. It returns the leader and the other voters.
func (e *Ensemble) Settle() (leader *Server, followers []*Server) {
	e.t.Helper()
	zktest.WaitFor(e.t, "the ensemble to settle", func() bool {
		leader, followers = nil, nil
		for _, s := range e.awake() {
			switch mode, observer := s.Status().Mode, slices.Contains(e.Observers, s); {
			case observer && mode == "observer":
			case !observer && mode == "follower":
				followers = append(followers, s)
			case !observer && mode == "leader" && leader == nil:
				leader = s
			default:
				return false
			}
		}
		return leader != nil
	})
	return leader, followers
}

// Tree returns the tree of an ensemble at rest, having checked that every
// running server holds the same data, Stats and ACLs.
func (e *Ensemble) Tree() zktest.Tree {
	e.t.Helper()
	e.Settle()
	var first zktest.Tree
	for _, s := range e.awake() {
		c := s.ConnectAsSuper()
		c.OK(zktest.Sync("/"))
		tree := c.Tree()
		c.OK(zktest.CloseSession())
		if first == nil {
			first = tree
		} else if diff := tree.Diff(first); diff != "" {
			e.t.Fatalf("%v differs from %v:\n%s", s, e.awake()[0], diff)
		}
	}
	return first
}
