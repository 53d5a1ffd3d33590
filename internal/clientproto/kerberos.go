package clientproto

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"rookery/internal/security/kerberos"
)

var (
	// ErrNoTicket means that a login could not begin. The server has seen nothing of it.
	ErrNoTicket = errors.New("no Kerberos ticket")
	// ErrUnproved means that the server did not do its part of a login.
	ErrUnproved = errors.New("the server did not complete the Kerberos login")
)

// Kerberos is a principal's means to log in. Any number of sessions may share it, and its tickets.
type Kerberos struct {
	client *kerberos.Client
	// service is NAME/HOST or NAME/HOST@REALM, where a host of _HOST stands for the server's.
	service string
	// hosts maps a server's host and address to the name that DNS gave it, for each that the KDC knows only by
	// that name. With it a session can reconnect on the ticket that it has, while the KDC or DNS is down.
	hosts sync.Map
}

// NewKerberos logs in as client. A service that is only a NAME means NAME/_HOST.
func NewKerberos(client *kerberos.Client, service string) *Kerberos {
	if !strings.ContainsAny(service, "/@") {
		service += "/_HOST"
	}
	return &Kerberos{client: client, service: service}
}

// Principal returns who logs in, as NAME@REALM.
func (k *Kerberos) Principal() string { return k.client.String() }

// KerberosLogin is one login, which has its ticket and has sent nothing yet.
type KerberosLogin struct {
	exchange *kerberos.Initiator
	first    []byte
}

// BeginKerberos gets a ticket for the server that was dialled as host:port and reached at remote.
// It comes before the session's handshake, so that a client without a ticket leaves no session behind.
func BeginKerberos(ctx context.Context, k *Kerberos, server string, remote net.Addr) (*KerberosLogin, error) {
	host, _, _ := net.SplitHostPort(server) // It has just been dialled.
	address, _, _ := net.SplitHostPort(remote.String())
	if known, found := k.hosts.Load([2]string{host, address}); found {
		if login, err := k.begin(ctx, known.(string)); !errors.Is(err, kerberos.ErrUnknownService) {
			return login, err
		}
	}
	login, err := k.begin(ctx, host)
	if !errors.Is(err, kerberos.ErrUnknownService) || !strings.Contains(k.service, "/_HOST") {
		return login, err
	}
	// The host may be an address, an alias, or one name for a whole ensemble. Java's client always asks DNS.
	names, _ := net.DefaultResolver.LookupAddr(ctx, address) // Without a name, the first error stands.
	if len(names) == 0 || strings.EqualFold(strings.TrimSuffix(names[0], "."), host) {
		return nil, err
	}
	login, err = k.begin(ctx, names[0])
	if err == nil {
		k.hosts.Store([2]string{host, address}, names[0])
	}
	return login, err
}

func (k *Kerberos) begin(ctx context.Context, host string) (*KerberosLogin, error) {
	service := strings.Replace(k.service, "/_HOST", "/"+strings.ToLower(strings.TrimSuffix(host, ".")), 1)
	login := &KerberosLogin{exchange: k.client.Initiate(k.client.WithRealm(service))}
	// The library takes no context, but gives each KDC only five seconds. A ticket that comes late is kept for the next attempt.
	result := make(chan error, 1)
	go func() {
		var err error
		login.first, _, err = login.exchange.Step(nil)
		result <- err
	}()
	select {
	case err := <-result:
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoTicket, err)
		}
		return login, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the KDC: %w", ctx.Err())
	}
}

// Finish runs the login. ask sends a token in a sasl request, and returns the token in the reply.
func (l *KerberosLogin) Finish(ask func(token []byte) ([]byte, error)) error {
	for token, done := l.first, false; ; {
		reply, err := ask(token)
		if err != nil || done {
			return err
		}
		if len(reply) == 0 {
			return fmt.Errorf("%w: it takes no SASL logins, or has refused this one; see its log", ErrUnproved)
		}
		token, done, err = l.exchange.Step(reply)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnproved, err)
		}
	}
}
