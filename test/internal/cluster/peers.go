//go:build linux

package cluster

import (
	"fmt"
	"strings"
	"testing"
)

// NewPeers prepares an ensemble and starts nothing. Server N has its peer ports on 127.0.0.N,
// so that all can use one observerMasterPort.
func NewPeers(t testing.TB, voters, observers int, config Config) *Ensemble {
	t.Helper()
	e := newEnsemble(t, voters, observers, config)
	lines := e.Servers[0].members // Shared by all.
	for i := range lines {
		lines[i] = strings.Replace(lines[i], "=127.0.0.1:", fmt.Sprintf("=127.0.0.%d:", i+1), 1)
	}
	return e
}

// StartInTurn starts the servers as each of kinds in turn, and waits until they all serve.
func (e *Ensemble) StartInTurn(kinds ...Kind) {
	e.t.Helper()
	for i, s := range e.Servers {
		s.Start(kinds[i%len(kinds)])
	}
	e.Settle()
}

// SparePort returns a port that nothing else will take during the test.
func SparePort(t testing.TB) int { return reservePorts(t).quorum }
