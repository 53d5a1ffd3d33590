package quorum

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"rookery/internal/security/auth"
	"rookery/internal/security/tlsconf"
	"rookery/internal/testing/tlstest"
	"rookery/quorum/wire"
)

func certificates(t *testing.T, trusted *tlstest.Authority, own tls.Certificate) *tlsconf.Source {
	t.Helper()
	files := trusted.Settings(t, "", own)
	source, err := tlsconf.Load(tlsconf.Options{
		KeyStore: tlsconf.Store{Path: files["keyStore.location"]}, TrustStore: tlsconf.Store{Path: files["trustStore.location"]},
		ClientAuth: tls.RequireAndVerifyClientCert, VerifyServer: true, VerifyClient: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func login(password string, learnerRequires, serverRequires bool) Options {
	return Options{SASL: &auth.Peers{
		LearnerRequires: learnerRequires, ServerRequires: serverRequires,
		User: "peer", Password: password, Passwords: map[string]string{"peer": password},
	}}
}

func (m *member) secure(like Options) {
	m.options.SSLQuorum, m.options.PortUnification, m.options.TLS, m.options.SASL = like.SSLQuorum, like.PortUnification, like.TLS, like.SASL
}

func TestWhichServersCanMakeAQuorum(t *testing.T) {
	ours, theirs := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	good := certificates(t, ours, ours.Issue(t, "peer", "127.0.0.1"))
	onlyTLS := func(source *tlsconf.Source) Options { return Options{SSLQuorum: true, TLS: source} }
	acceptsTLS, prefersTLS := Options{PortUnification: true, TLS: good}, Options{SSLQuorum: true, PortUnification: true, TLS: good}
	required := login("right", true, true)
	both := Options{SSLQuorum: true, TLS: good, SASL: required.SASL}
	tests := []struct {
		name          string
		strict, other Options
		// refusal is what the strict one logs, or "" if the two serve.
		refusal string
	}{
		{"first step to TLS", acceptsTLS, Options{}, ""},
		{"second step to TLS", prefersTLS, acceptsTLS, ""},
		{"third step to TLS", onlyTLS(good), prefersTLS, ""},
		{"first step to SASL", login("right", false, false), Options{}, ""},
		{"second step to SASL", login("right", true, false), login("right", false, false), ""},
		{"third step to SASL", required, login("right", true, false), ""},
		{"SASL inside TLS", both, both, ""},
		{"plaintext", onlyTLS(good), Options{}, "does not use TLS"},
		{"an untrusted certificate", onlyTLS(good), onlyTLS(certificates(t, ours, theirs.Issue(t, "peer", "127.0.0.1"))), "unknown authority"},
		{"an expired certificate", onlyTLS(good), onlyTLS(certificates(t, ours, ours.IssueExpired(t, "peer", "127.0.0.1"))), "expired"},
		{"another host's certificate", onlyTLS(good), onlyTLS(certificates(t, ours, ours.Issue(t, "peer", "127.0.0.9"))), "TLS handshake"},
		{"no login", required, Options{}, "did not log in"},
		{"a certificate but no login", both, onlyTLS(good), "did not log in"},
		{"a wrong password", required, login("wrong", true, true), "SASL login"},
		{"a wrong password where none is required", login("right", true, false), login("wrong", true, false), "SASL login"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			// The higher id keeps the election link that it dials, and leads.
			for i := range 2 {
				e := newEnsemble(t, voter, voter)
				strict, other := e.members[i], e.members[1-i]
				strict.secure(tt.strict)
				other.secure(tt.other)
				e.start(strict, other)
				if tt.refusal == "" {
					leader, _ := e.settle()
					e.write(leader, 3, 1<<20)
				} else {
					e.wantLog(strict, tt.refusal)
					if state := strict.peer.Status().State; state != "looking" {
						t.Errorf("server %d is %s", strict.options.ID, state)
					}
				}
				strict.stop()
				other.stop()
			}
		})
	}
}

func TestLearnerThatSkipsTheElectionNeedsCredentialsToo(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	onlyTLS := Options{SSLQuorum: true, TLS: certificates(t, authority, authority.Issue(t, "peer", "127.0.0.1"))}
	for _, tt := range []struct {
		secured Options
		wrap    func(net.Conn) net.Conn
		refusal string
	}{
		{login("right", true, true), nil, "did not log in"},
		{onlyTLS, nil, "does not use TLS"},
		{onlyTLS, func(conn net.Conn) net.Conn { return tls.Client(conn, authority.ClientConfig()) }, "provide a certificate"},
	} {
		e := newEnsemble(t, voter)
		leader := e.members[0]
		leader.secure(tt.secured)
		e.start(leader)
		e.settle()
		conn := dial(t, leader.options.Members.Members[0].QuorumAddr)
		if tt.wrap != nil {
			conn = tt.wrap(conn)
		}
		_, _ = conn.Write(wire.AppendPacket(nil, wire.ObserverInfo, 0, wire.LearnerInfo{ID: 9}.Encode()))
		if answer, _ := io.ReadAll(conn); len(answer) > 0 {
			t.Errorf("it was answered with %x", answer)
		}
		e.wantLog(leader, tt.refusal)
	}
}

func TestLoginMustProveTheServerToo(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, answers := range [][]wire.Login{
		{{Status: wire.LoginSucceeded}},
		{{Token: []byte(`realm="zk-quorum-sasl-md5",nonce="n",charset=utf-8,algorithm=md5-sess`)}, {Status: wire.LoginSucceeded, Token: []byte("rspauth=0")}},
	} {
		conn := dial(t, listener.Addr().String())
		impostor, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer impostor.Close()
		for _, answer := range answers {
			_, _ = impostor.Write(answer.Encode())
		}
		p := &Peer{options: login("right", true, true)}
		if err := p.logIn(newChannel(conn), listener.Addr().String()); err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "SASL") {
			t.Errorf("after %d answers, logIn = %v", len(answers), err)
		}
	}
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
