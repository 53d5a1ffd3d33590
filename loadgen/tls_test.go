package loadgen_test

import (
	"crypto/tls"
	"testing"

	"rookery/internal/testing/fakeserver"
	"rookery/internal/testing/tlstest"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/workloads"
)

func TestTLS(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	trusting := authority.ClientConfig(authority.Issue(t, "client"))
	start := func(version uint16, options fakeserver.Options) (*fakeserver.Server, string) {
		server, listener := fakeserver.New(options), loadtest.Listen(t)
		go server.Serve(tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{authority.Issue(t, "server", "127.0.0.1")},
			ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: trusting.RootCAs, MaxVersion: version,
		}))
		return server, listener.Addr().String()
	}

	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run("values of several records, through a lost connection, in "+tls.VersionName(version), func(t *testing.T) {
			gets := 0
			server, address := start(version, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
				if op == jute.OpGetData {
					gets++
					if gets == 100 {
						return nil
					}
				}
				return reply
			}})
			result := runUntil(t, loadgen.Options{Servers: address, Access: loadgen.Access{TLS: trusting}, Workload: workloads.Workload{
				Sessions: 3, Depth: 16, Mix: loadtest.Weights{"get": 3, "set": 1}, Znodes: 20, ValueBytes: 8, MaxValueBytes: 50_000,
			}}, server, jute.OpGetData, 600)
			if result.Ops < 500 || result.Reconnects != 3 || !result.Settings.TLS {
				t.Errorf("got\n%v", result)
			}
		})
	}
	t.Run("an unknown server is named as the cause", func(t *testing.T) {
		_, address := start(tls.VersionTLS13, fakeserver.Options{})
		options := loadtest.Quick(address)
		options.TLS = tlstest.NewAuthority(t).ClientConfig()
		_, err := loadgen.Run(t.Context(), options)
		loadtest.WantError(t, err, "unknown authority")
	})
}
