//go:build linux && interop

package interop

import (
	"crypto/tls"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestEachKindServesTheOthersObservers(t *testing.T) {
	withEachKindLeading(t, workload.ObserverMasters)
}

// peerHosts are the addresses that three servers from cluster.NewPeers listen on and call from.
var peerHosts = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}

func peerTLS(t *testing.T, trusted *tlstest.Authority, own tls.Certificate, settings ...string) cluster.Config {
	for key, value := range trusted.Settings(t, "ssl.quorum.", own) {
		settings = append(settings, key+"="+value)
	}
	return cluster.Config{Settings: settings}
}

func peerSASL(t *testing.T, jaas string, settings ...string) cluster.Config {
	file := filepath.Join(t.TempDir(), "jaas.conf")
	if err := os.WriteFile(file, []byte(jaas), 0o600); err != nil {
		t.Fatal(err)
	}
	return cluster.Config{Settings: settings, Properties: []string{"java.security.auth.login.config=" + file}}
}

func peerPassword(password string) string {
	return fmt.Sprintf(`
		QuorumServer { org.apache.zookeeper.server.auth.DigestLoginModule required user_peer=%[1]q; };
		QuorumLearner { org.apache.zookeeper.server.auth.DigestLoginModule required username="peer" password=%[1]q; };`, password)
}

var requireSASL = []string{"quorum.auth.enableSasl=true", "quorum.auth.learnerRequireSasl=true", "quorum.auth.serverRequireSasl=true"}

// startPair starts servers 3 and 1 of three, and waits until server 1 has read a write of the leader's.
func startPair(t *testing.T, leads, other cluster.Kind, leader, follower cluster.Config) *cluster.Ensemble {
	e := cluster.NewPeers(t, 3, 0, leader)
	e.Servers[0].Config = follower
	e.Servers[2].Start(leads)
	e.Servers[0].Start(other)
	e.Settle()
	e.Servers[0].Connect().Create("/secret", string(make([]byte, 500<<10)), jute.Persistent)
	e.Tree()
	return e
}

// wantOnlyMembersAdmitted has server 2 try each outsider's settings, when its vote alone would make a quorum.
func wantOnlyMembersAdmitted(t *testing.T, member cluster.Config, outsiders ...cluster.Config) {
	withEachKindLeading(t, func(t *testing.T, leads, other cluster.Kind) {
		e := startPair(t, leads, other, member, member)
		second, leader := e.Servers[1], e.Servers[2]
		e.Servers[0].Kill()
		zktest.WaitFor(t, "the leader to lose its quorum", func() bool { return leader.Status().Mode == "" })
		for _, second.Config = range outsiders {
			before := len(leader.Log())
			second.Initialize()
			second.Start(cluster.Rookery)
			zktest.WaitFor(t, "a refusal", func() bool { return refusal.MatchString(leader.Log()[before:]) })
			if leader.Status().Mode != "" || second.Status().Mode != "" || len(second.Syncs()) > 0 {
				t.Fatalf("an outsider with %v was let in", second.Config)
			}
			second.Kill()
		}
		second.Config = member
		second.Initialize()
		second.Start(other)
		e.Settle()
		second.Connect().Get("/secret")
	})
}

var refusal = regexp.MustCompile(`refused a connection|SSL\w*Exception|SaslException`)

func TestMixedEnsembleOverTLS(t *testing.T) {
	ours, theirs := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	wantOnlyMembersAdmitted(t, peerTLS(t, ours, ours.Issue(t, "peer", peerHosts...), "sslQuorum=true"),
		cluster.Config{},
		peerTLS(t, ours, theirs.Issue(t, "peer", peerHosts...), "sslQuorum=true"),
		peerTLS(t, ours, ours.Issue(t, "elsewhere", "127.0.0.9"), "sslQuorum=true"))
}

func TestMixedEnsembleWithPeerSASL(t *testing.T) {
	wantOnlyMembersAdmitted(t, peerSASL(t, peerPassword("right"), requireSASL...), cluster.Config{}, peerSASL(t, peerPassword("wrong"), requireSASL...))
}

// The leader has taken the second step of both rolling changes, and the follower only the first.
func TestMixedEnsembleHalfwayToTLSAndSASL(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	step := func(settings ...string) cluster.Config {
		secured := peerTLS(t, authority, authority.Issue(t, "peer", peerHosts...), "portUnification=true", "quorum.auth.enableSasl=true")
		return peerSASL(t, peerPassword("right"), slices.Concat(secured.Settings, settings)...)
	}
	withEachKindLeading(t, func(t *testing.T, leads, other cluster.Kind) {
		startPair(t, leads, other, step("sslQuorum=true", "quorum.auth.learnerRequireSasl=true"), step())
	})
}

func TestRookeryFollowsJavaThroughTheLastZxidOfAnEpoch(t *testing.T) {
	t.Parallel()
	const left = 1000
	e := cluster.NewPeers(t, 3, 0, cluster.Config{})
	rookery, leader := e.Servers[0], e.Servers[2]
	leader.Config.Properties = []string{fmt.Sprint("zookeeper.testingonly.initialZxid=", uint32(math.MaxUint32-left))}
	leader.Start(cluster.Java)
	e.Servers[1].Start(cluster.Java)
	e.Settle()
	leader.Connect()
	rookery.Start(cluster.Rookery)
	e.Settle()
	began := rookery.Status().Zxid
	if began.Counter() < math.MaxUint32-left {
		t.Fatalf("the load would begin at %v", began)
	}
	load := workload.Start(t, []string{rookery.Addr}, 10*time.Millisecond)
	zktest.WaitFor(t, "a new epoch", func() bool { return rookery.Status().Zxid.Epoch() > began.Epoch() })
	leader.Kill() // It would leap again.
	load.Stop()
	rookery.Kill()
	rookery.Start(cluster.Rookery)
	load.Check(e.Tree())
}
