//go:build linux

package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestToolsOverTLS(t *testing.T) { testToolsOverTLS(t, cluster.Rookery) }

func testToolsOverTLS(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	authority, secure := tlstest.NewAuthority(t), cluster.NewServer(t, cluster.Config{}).Addr
	host, port, _ := strings.Cut(secure, ":")
	settings := []string{"secureClientPortAddress=" + host, "secureClientPort=" + port, "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory"}
	for key, value := range authority.Settings(t, "ssl.", authority.Issue(t, "server", host)) {
		settings = append(settings, key+"="+value)
	}
	cluster.Standalone(t, kind, cluster.Config{Settings: settings})
	zktest.WaitFor(t, "the secure port", func() bool {
		return !strings.Contains(rookery(t, "status", "--server", secure).stdout, "refused")
	})
	saveAsOnWindows := func(pem []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		must(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(pem), "\n", "\r\n")), 0o600))
		return file
	}
	ca, cert := saveAsOnWindows(authority.PEM()), saveAsOnWindows(tlstest.KeyPEM(t, authority.Issue(t, "ann", host)))

	rookery(t, "shell", "--server", secure, "--tls-ca", ca, "--tls-cert", cert, "-waitforconnection", "whoami").want(t, 0, "x509: CN=ann")
	rookery(t, "status", "--server", secure, "--tls-ca", ca, "--tls-cert", cert, "--timeout", "1m").want(t, 0, "standalone")
	rookery(t, "status", "--server", secure, "--tls", "--timeout", "1m").want(t, 1, "unknown authority")
}

func TestShellReadOnly(t *testing.T) { testShellReadOnly(t, cluster.Rookery) }

func testShellReadOnly(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{
		Settings: []string{"localSessionsEnabled=true"}, Properties: []string{"readonlymode.enabled=true"},
	}, cluster.Rookery, kind)
	left := e.Servers[0]
	left.Connect().Create("/a", "value", jute.Persistent)
	e.Servers[1].Kill()
	zktest.WaitFor(t, "read-only mode", func() bool { return left.Status().Mode == "read-only" })
	capture(t, tool(t, "shell", "-server", left.Addr, "-r", "-waitforconnection"), "get /a\nset /a x").want(t, 1, "value\n", "serves only reads")
	rookery(t, "status", "--server", left.Addr, "--timeout", "1m").want(t, 1, "read-only")
}
