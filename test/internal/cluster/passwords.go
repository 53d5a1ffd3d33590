//go:build linux

package cluster

import (
	"errors"
	"slices"

	"rookery/internal/model/session"
	"rookery/internal/testing/zktest"
)

// AwaitKeyedPasswords waits until every member gives new sessions keyed passwords.
func (e *Ensemble) AwaitKeyedPasswords() {
	e.t.Helper()
	zktest.WaitFor(e.t, "keyed passwords", func() bool {
		return !slices.ContainsFunc(e.Servers, func(s *Server) bool { return s.Figure("rookery_keyed_passwords") != "1" })
	})
}

// Forged returns what a client that knows only the id of c's session would resume it with.
func Forged(c *zktest.Client) zktest.Options {
	password := new(session.Passwords).Issue(c.Session, session.Java)
	return zktest.Options{Session: c.Session, Password: password[:]}
}

// WantRefused checks that the server tells a client that its session has expired.
func (s *Server) WantRefused(with zktest.Options) {
	s.t.Helper()
	if _, err := zktest.Dial(s.Addr, with); !errors.Is(err, zktest.ErrSessionExpired) {
		s.t.Errorf("%v: resuming %v gives %v; want it refused", s, with.Session, err)
	}
}

// WantNoTakeover checks that no member takes a password computed from the id of a new session, and that each takes the real one.
func (e *Ensemble) WantNoTakeover() {
	e.t.Helper()
	for _, home := range e.Servers {
		owner := home.Connect()
		for _, s := range e.Servers {
			s.WantRefused(Forged(owner))
		}
		for _, s := range e.Servers {
			zktest.ConnectWith(e.t, s.Addr, owner.Resume())
		}
	}
}
