package auth

import (
	"errors"
	"testing"
)

func converse(client, server Exchange) (err error) {
	var token []byte
	for clientDone := false; !clientDone && err == nil; {
		token, clientDone, err = client.Step(token)
		if err == nil && !clientDone {
			token, _, err = server.Step(token)
		}
	}
	return err
}

// impostor accepts any response, with a proof that it cannot make.
type impostor struct{}

func (impostor) Step([]byte) ([]byte, bool, error) { return []byte("nonce=1,rspauth=00"), false, nil }

func TestPeerDigestLogin(t *testing.T) {
	passwords := map[string]string{`pé"er\`: "pw"}
	server := &Peers{Passwords: passwords}
	for name, tt := range map[string]struct {
		password string
		server   Exchange
		want     error
	}{
		"right password":              {"pw", server.Accept(nil), nil},
		"wrong password":              {"no", server.Accept(nil), ErrBadCredentials},
		"server without the password": {"pw", impostor{}, ErrBadCredentials},
		"a client port":               {"pw", &digestAcceptor{service: clientService, passwords: passwords}, ErrSASL},
	} {
		if err := converse((&Peers{User: `pé"er\`, Password: tt.password}).Initiate("zk1"), tt.server); !errors.Is(err, tt.want) {
			t.Errorf("%s: %v; want %v", name, err, tt.want)
		}
	}
}

type loggedIn string

func (loggedIn) Step([]byte) ([]byte, bool, error) { return nil, true, nil }
func (l loggedIn) User() string                    { return string(l) }

func TestAKerberosPeerMustNameAMembersHost(t *testing.T) {
	for user, want := range map[loggedIn]bool{"zk/zk1@R": true, "zk/laptop@R": false, "zk1@R": false, "a/zk1/b@R": false} {
		_, done, err := memberAcceptor{user, func(host string) bool { return host == "zk1" }}.Step(nil)
		if done != want || (err == nil) != want {
			t.Errorf("%s: done = %v, %v", user, done, err)
		}
	}
}
