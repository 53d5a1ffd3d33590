//go:build linux

package fault

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func restartWith(s *cluster.Server, settings ...string) {
	s.Stop()
	s.Config.RookerySettings = settings
	s.Start(cluster.Rookery)
	s.AwaitServing()
}

func hasJavasPassword(c *zktest.Client) bool {
	return bytes.Equal(c.Password, cluster.Forged(c).Password)
}

func TestStandaloneServerKeepsItsOwnSecret(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	owner := s.Connect()
	owner.Create("/lock", "", jute.Ephemeral)
	s.WantRefused(cluster.Forged(owner))

	s.Kill()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	s.WantRefused(cluster.Forged(owner))
	if !zktest.ConnectWith(t, s.Addr, owner.Resume()).Has("/lock") {
		t.Error("the session lost its node")
	}
	secret := filepath.Join(s.DataDir, "version-2", "sessionSecret")
	if info, err := os.Stat(secret); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the secret's file is %v, %v; want it private", info, err)
	}

	s.Stop()
	saveFile(t, secret, []byte("damaged"))
	s.Start(cluster.Rookery)
	s.AwaitRefusal()
	if !strings.Contains(s.Log(), secret) {
		t.Errorf("the refusal does not name the file:\n%s", s.Log())
	}
}

func TestSessionsOutliveTheWayToJavasPasswordsAndBack(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	first := s.Connect()
	restartWith(s, "rookery.sessionPasswords=java")
	first, second := zktest.ConnectWith(t, s.Addr, first.Resume()), s.Connect()
	if !hasJavasPassword(first) || !hasJavasPassword(second) || s.Figure("rookery_keyed_passwords") != "0" {
		t.Error("a password is still keyed")
	}
	restartWith(s)
	zktest.ConnectWith(t, s.Addr, first.Resume())
	zktest.ConnectWith(t, s.Addr, second.Resume())
	s.WantRefused(cluster.Forged(s.Connect()))
	if old := s.Figure("rookery_old_password_sessions"); old != "2" {
		t.Errorf("%s sessions count as having Java's password; want 2", old)
	}
}

func TestEnsembleKeysPasswordsOnceEveryMemberCan(t *testing.T) {
	t.Parallel()
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 1, cluster.Config{})
	e.AwaitKeyedPasswords()
	e.WantNoTakeover()
	early := e.Servers[0].Connect()

	restartWith(e.Observers[0], "rookery.sessionPasswords=java")
	for _, s := range e.Servers {
		zktest.WaitFor(t, "the session to get Java's password", func() bool {
			conn, err := zktest.Dial(s.Addr, early.Resume())
			if err == nil {
				early = zktest.Wrap(t, conn)
			}
			return err == nil && hasJavasPassword(early)
		})
	}
	between := e.Servers[1].Connect()

	restartWith(e.Observers[0])
	e.AwaitKeyedPasswords()
	keyed := e.Servers[0].Connect()
	leader, _ := e.Settle()
	leader.Kill()
	leader.Wipe()
	leader.Start(cluster.Rookery)
	e.Settle()
	for _, s := range e.Servers {
		for _, c := range []*zktest.Client{early, between, keyed} {
			zktest.ConnectWith(t, s.Addr, c.Resume())
		}
		s.WantRefused(cluster.Forged(keyed))
	}
}

func TestOperatorsSecretKeysPasswordsWhileAMemberCannot(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef"
	required := func(content string) []string {
		return []string{"rookery.sessionPasswords=require", "rookery.sessionSecretFile=" + saveFile(t, filepath.Join(t.TempDir(), "secret"), []byte(content))}
	}
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{RookerySettings: []string{"rookery.sessionPasswords=java"}})
	_, followers := e.Settle()
	s := followers[0]
	open := s.Connect()
	restartWith(s, required(secret)...)
	s.WantRefused(open.Resume())
	owner := s.Connect()
	s.WantRefused(cluster.Forged(owner))

	restartWith(s, required("\ufeff" + secret + "\r\n")[1])
	if c := zktest.ConnectWith(t, s.Addr, owner.Resume()); !bytes.Equal(c.Password, owner.Password) {
		t.Error("the session was given another password")
	}
	if strings.Contains(s.Log(), secret) {
		t.Error("the log shows the secret")
	}
	restartWith(s, required(secret+"x")...)
	s.WantRefused(owner.Resume())
}
