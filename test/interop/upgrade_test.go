//go:build linux && interop && upgrade

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestUpgradeOneMemberAtATime(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("0123456789abcdef"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, stage := range []string{"", "accept", "issue", "require"} {
		t.Run("passwords="+stage, func(t *testing.T) {
			var config cluster.Config
			if stage != "" {
				config.Settings = []string{"rookery.sessionPasswords=" + stage, "rookery.sessionSecretFile=" + secret}
			}
			e := startLoadedWith(t, cluster.Release, config)
			old := e.Servers[0].Connect()
			e.replaceAll(cluster.Rookery)
			e.AwaitKeyedPasswords()
			e.WantNoTakeover()
			zktest.ConnectWith(t, e.Servers[1].Addr, old.Resume())
			if stage == "require" {
				e.Servers[1].WantRefused(cluster.Forged(old))
			}
			e.verify()
		})
	}
}

// With the leader first, the new release also leads the old.
func TestUpgradeWithTheNewReleaseLeading(t *testing.T) {
	e := cluster.StartLedBy(t, cluster.Config{}, cluster.Rookery, cluster.Release, cluster.Release)
	owner := e.Servers[2].Connect()
	for _, s := range e.Servers {
		zktest.ConnectWith(t, s.Addr, owner.Resume()).AllOK(zktest.Sync("/"), zktest.Create("/n", nil, jute.EphemeralSequential))
	}
	e.Tree()
}

func TestUpgradeStandalone(t *testing.T) {
	s := cluster.Standalone(t, cluster.Release, cluster.Config{})
	owner := s.Connect()
	owner.Create("/lock", "", jute.Ephemeral)
	s.Kill()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	if !zktest.ConnectWith(t, s.Addr, owner.Resume()).Has("/lock") {
		t.Error("the session lost its node")
	}
	s.WantRefused(cluster.Forged(s.Connect()))
}
