//go:build linux && interop

package interop

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rookery/internal/clientproto"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// The balancer calls the servers from balancerHost. Its clients come from 127.0.0.1.
const balancerHost = "127.0.0.9"

// haproxyBackend has the health check of docs/security.md.
const haproxyBackend = `
listen %s
  bind %s
  option tcp-check
  tcp-check send srvr
  tcp-check expect string Mode:
`

func TestHAProxyPassesTheClientsAddress(t *testing.T) {
	t.Parallel()
	ca, dir := tlstest.NewAuthority(t), t.TempDir()
	auditFile := filepath.Join(dir, "audit.log")
	settings := []string{
		"rookery.proxyAddresses=" + balancerHost, "maxClientCnxns=20", "client.portUnification=true", "audit.enable=true", "rookery.auditFile=" + auditFile,
	}
	for name, value := range ca.Settings(t, "ssl.", ca.Issue(t, "zk", "127.0.0.1")) {
		settings = append(settings, name+"="+value)
	}
	e := cluster.StartEnsemble(t, cluster.Rookery, 3, 0, cluster.Config{Settings: settings})

	spare := func() string { return fmt.Sprint("127.0.0.1:", cluster.SparePort(t)) }
	fronts := map[string]string{"send-proxy": spare(), "send-proxy-v2": spare()}
	conf := "global\n  maxconn 200\ndefaults\n  mode tcp\n  timeout connect 1m\n  timeout client 10m\n  timeout server 10m\n  timeout check 1m\n"
	for version, front := range fronts {
		conf += fmt.Sprintf(haproxyBackend, version, front) + "  option log-health-checks\n"
		for _, s := range e.Servers {
			conf += fmt.Sprintf("  server zk%d %s %s check inter 1s source %s\n", s.ID, s.Addr, version, balancerHost)
		}
	}
	balancer := cluster.StartProcess(t, exec.Command("/usr/sbin/haproxy", "-db", "-f", writeSecurityFile(t, dir, "haproxy.cfg", conf)))
	zktest.WaitFor(t, "a health check of each server with each version", func() bool {
		if balancer.Exited() {
			t.Fatalf("HAProxy ended:\n%s", balancer.Output())
		}
		return strings.Count(balancer.Output(), " succeeded") >= len(fronts)*len(e.Servers)
	})

	admin := e.Servers[0].ConnectAsSuper()
	for _, host := range []string{"127.0.0.1", balancerHost} {
		admin.OK(zktest.Create2("/"+host, nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "ip", ID: host}}, jute.Persistent))
	}
	for version, front := range fronts {
		for _, secure := range []*tls.Config{nil, ca.ClientConfig(ca.Issue(t, "ann")), nil} { // The members take turns.
			c := zktest.ConnectWith(t, front, zktest.Options{TLS: secure})
			c.OK(zktest.Sync("/"))
			if who := c.OK(zktest.WhoAmI()).Identities; !slices.Contains(who, "ip:127.0.0.1") || (secure != nil) != slices.Contains(who, "x509:CN=ann") {
				t.Errorf("%s: the client is %v", version, who)
			}
			c.Set("/127.0.0.1", version)
			c.Want(jute.NoAuth, zktest.GetData("/"+balancerHost, false))
			if !slices.ContainsFunc(e.Servers, func(s *cluster.Server) bool {
				listing, _ := zktest.FourLetter(s.Addr, "cons")
				return strings.Contains(listing, "/"+c.LocalAddr().String()+"[")
			}) {
				t.Errorf("%s: no member's cons shows %v", version, c.LocalAddr())
			}
			c.OK(zktest.CloseSession())
		}
	}
	zktest.WaitFor(t, "the writes in the audit log", func() bool {
		lines, _ := os.ReadFile(auditFile)
		return strings.Count(string(lines), "ip=127.0.0.1\toperation=setData") == 6
	})
	for _, s := range e.Servers {
		if strings.Contains(s.Log(), "PROXY") || strings.Contains(s.Log(), "closed a connection") || strings.Contains(s.Log(), "handshake failed") {
			t.Errorf("%v warns of a health check or a client", s)
		}
	}

	// More clients than maxClientCnxns allows one address on the three members together.
	for i := range 70 {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(i+1))}}
		conn, err := dialer.DialContext(t.Context(), "tcp", fronts["send-proxy-v2"])
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		var session clientproto.Session
		if err := session.Handshake(conn, zktest.Patience, false); err != nil {
			t.Fatalf("client %d: %v", i, err)
		}
	}
}
