//go:build linux

package cluster

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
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
func SparePort(t testing.TB) int { return reservePorts(t).QuorumPort }

// PeerAddrs returns the addresses of the quorum and election ports of a server from NewPeers.
func (s *Server) PeerAddrs() (quorum, election string) {
	return fmt.Sprintf("127.0.0.%d:%d", s.ID, s.ports.QuorumPort), fmt.Sprintf("127.0.0.%d:%d", s.ID, s.ports.ElectionPort)
}

// AcceptedOn counts the open connections to a port on the peer address of a server from NewPeers.
func (s *Server) AcceptedOn(port int) (count int) {
	s.t.Helper()
	const established = "01"
	local := fmt.Sprintf("%02X00007F:%04X", s.ID, port)
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		sockets, _ := os.ReadFile(s.procFile(table))
		for line := range strings.Lines(string(sockets)) {
			if fields := strings.Fields(line); strings.HasSuffix(fields[1], local) && fields[3] == established {
				count++
			}
		}
	}
	return count
}

// AwaitLog waits until the latest run has logged something that matches.
func (s *Server) AwaitLog(pattern string) {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	zktest.WaitFor(s.t, s.String()+" to log "+pattern, func() bool { return wanted.MatchString(s.Log()) })
}
