package tlsconf

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/tlstest"
)

var discard = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func store(t *testing.T, content []byte) Store {
	path := filepath.Join(t.TempDir(), "store")
	must(t, os.WriteFile(path, content, 0o600))
	return Store{Path: path}
}

func load(t *testing.T, options Options) *Source {
	t.Helper()
	source, err := Load(options)
	must(t, err)
	return source
}

// peer has the options of an ensemble's member.
func peer(t *testing.T, trusted *tlstest.Authority, own tls.Certificate) Options {
	return Options{
		KeyStore: store(t, tlstest.KeyPEM(t, own)), TrustStore: store(t, trusted.PEM()),
		ClientAuth: tls.RequireAndVerifyClientCert, VerifyServer: true, VerifyClient: true, ReverseLookup: true,
	}
}

// handshake connects over loopback, and returns the errors of both ends.
func handshake(t *testing.T, server *tls.Config, client *Source, host string) (tls.ConnectionState, error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer dialled.Close()
	accepted, err := listener.Accept()
	must(t, err)
	defer accepted.Close()
	serverErr := make(chan error)
	go func() { serverErr <- tls.Server(accepted, server).Handshake() }()
	conn := tls.Client(dialled, client.Client(host, dialled.RemoteAddr(), discard))
	err = errors.Join(conn.Handshake(), <-serverErr)
	return conn.ConnectionState(), err
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Errorf("error = %v; want %q", err, want)
	}
}

func TestEachEndChecksTheOther(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	good := load(t, peer(t, ca, ca.Issue(t, "good", "127.0.0.1")))
	wrongUse := tlstest.Template("x", "127.0.0.1")
	wrongUse.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}
	for name, tt := range map[string]struct {
		shown tls.Certificate
		want  string
	}{
		"address":                      {ca.Issue(t, "x", "127.0.0.1"), ""},
		"name by reverse lookup":       {ca.Issue(t, "x", "localhost"), ""},
		"common name":                  {ca.Issue(t, "LocalHost"), ""},
		"address as the common name":   {ca.Issue(t, "127.0.0.1"), ""},
		"common name beside any other": {ca.Issue(t, "localhost", "zk.test"), "does not name the host 127.0.0.1"},
		"another host":                 {ca.Issue(t, "x", "127.0.0.2"), "does not name the host"},
		"expired":                      {ca.IssueExpired(t, "x", "127.0.0.1"), "expired"},
		"untrusted":                    {tlstest.NewAuthority(t).Issue(t, "x", "127.0.0.1"), "unknown authority"},
		"made for another use":         {ca.Sign(t, wrongUse), "incompatible key usage"},
	} {
		t.Run(name, func(t *testing.T) {
			other := load(t, peer(t, ca, tt.shown))
			_, err := handshake(t, good.Server(discard), other, "127.0.0.1")
			wantError(t, err, tt.want)
			_, err = handshake(t, other.Server(discard), good, "127.0.0.1")
			wantError(t, err, tt.want)
		})
	}
}

func TestOptionsThatChangeTheChecks(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	byName, untrusted := ca.Issue(t, "x", "localhost", "*.zk.test"), tlstest.NewAuthority(t).Issue(t, "x", "localhost")
	for name, tt := range map[string]struct {
		host, want string
		edit       func(server, client *Options)
	}{
		"a wildcard covers one label": {"a.zk.test", "", func(_, _ *Options) {}},
		"but not two":                 {"a.b.zk.test", "does not name", func(_, _ *Options) {}},
		"no reverse lookup":           {"localhost", "does not name", func(s, _ *Options) { s.ReverseLookup = false }},
		"no check of the client":      {"localhost", "", func(s, _ *Options) { s.ReverseLookup, s.VerifyClient = false, false }},
		"no check of the server":      {"other.test", "", func(_, c *Options) { c.VerifyServer = false }},
		"which still checks its chain": {"other.test", "unknown authority", func(s, c *Options) {
			s.KeyStore, c.VerifyServer = store(t, tlstest.KeyPEM(t, untrusted)), false
		}},
		"need": {"localhost", "didn't provide a certificate", func(_, c *Options) { c.KeyStore = Store{} }},
		"want": {"localhost", "", func(s, c *Options) { s.ClientAuth, c.KeyStore = tls.VerifyClientCertIfGiven, Store{} }},
		"want checks what it gets": {"localhost", "unknown authority", func(s, c *Options) {
			s.ClientAuth, c.KeyStore = tls.VerifyClientCertIfGiven, store(t, tlstest.KeyPEM(t, untrusted))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := peer(t, ca, byName), peer(t, ca, byName)
			tt.edit(&server, &client)
			_, err := handshake(t, load(t, server).Server(discard), load(t, client), tt.host)
			wantError(t, err, tt.want)
		})
	}
}

func TestPolicy(t *testing.T) {
	const gcm12, aes256, chacha = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"
	ca := tlstest.NewAuthority(t)
	options := peer(t, ca, ca.Issue(t, "x", "127.0.0.1"))
	with := func(names string) *Source {
		protocols, suites, _ := strings.Cut(names, ";")
		var err error
		options.Policy, _, err = NewPolicy(strings.Fields(protocols), strings.Fields(suites))
		must(t, err)
		return load(t, options)
	}
	for _, tt := range []struct{ server, client, want string }{
		{"", "", "TLS 1.3"},
		{"TLSv1.1 TLSv1.2", "", "TLS 1.2"},
		{"TLSv1.3", "TLSv1.2", "unsupported versions"},
		{";" + gcm12, "", "TLS 1.2 " + gcm12},
		{";" + aes256, "", "TLS 1.3 " + aes256},
		{";" + chacha + " " + gcm12, ";" + chacha, "TLS 1.3 " + chacha},
		{";" + aes256, "TLSv1.2", "unsupported versions"},
		{";" + aes256, ";" + chacha, "not in the configured list"},
	} {
		state, err := handshake(t, with(tt.server).Server(discard), with(tt.client), "127.0.0.1")
		got := tls.VersionName(state.Version) + " " + tls.CipherSuiteName(state.CipherSuite)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
	unsafe := []string{"TLS_RSA_WITH_RC4_128_SHA"}
	if _, skipped, err := NewPolicy([]string{"SSLv3", "TLSv1.2"}, append(unsafe, gcm12)); err != nil || !slices.Equal(skipped, []string{"SSLv3", unsafe[0]}) {
		t.Errorf("skipped %q, %v", skipped, err)
	}
	for _, lists := range [][2][]string{{{"TLSv1.1"}, nil}, {nil, unsafe}, {{"TLSv1.3"}, {gcm12}}} {
		if _, _, err := NewPolicy(lists[0], lists[1]); err == nil {
			t.Errorf("%q allows nothing, and is accepted", lists)
		}
	}
}

func TestReload(t *testing.T) {
	oldCA, newCA := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	old, next := peer(t, oldCA, oldCA.Issue(t, "old", "127.0.0.1")), peer(t, newCA, newCA.Issue(t, "new", "127.0.0.1"))
	oldClient, newClient, fixed := load(t, old), load(t, next), load(t, old)
	old.Reload = true
	var log bytes.Buffer
	source := load(t, old)
	server := source.Server(slog.New(slog.NewTextHandler(&log, nil)))
	wantOnly := func(served, refused *Source) {
		t.Helper()
		source.checked = time.Time{}
		_, err := handshake(t, server, served, "127.0.0.1")
		wantError(t, err, "")
		source.checked = time.Time{}
		_, err = handshake(t, server, refused, "127.0.0.1")
		wantError(t, err, "unknown authority")
	}

	must(t, os.Remove(old.TrustStore.Path))
	wantOnly(oldClient, newClient)
	must(t, os.WriteFile(old.TrustStore.Path, newCA.PEM()[:100], 0o600))
	wantOnly(oldClient, newClient)
	must(t, errors.Join(os.Rename(next.TrustStore.Path, old.TrustStore.Path), os.Rename(next.KeyStore.Path, old.KeyStore.Path)))
	wantOnly(newClient, oldClient)
	if strings.Count(log.String(), "level=WARN") != 2 || strings.Count(log.String(), "level=INFO") != 1 {
		t.Errorf("want one line for each change:\n%s", &log)
	}
	fixed.checked = time.Time{}
	_, err := handshake(t, fixed.Server(discard), oldClient, "127.0.0.1")
	wantError(t, err, "")
}
