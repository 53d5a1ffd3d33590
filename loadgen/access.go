package loadgen

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path"
	"strings"
	"time"

	"rookery/internal/clientproto"
	"rookery/loadgen/script"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// Access says how sessions are opened.
type Access struct {
	// Digest is "user:password". With it, the run's znodes are open only to that user.
	Digest string
	// Kerberos, unless it is nil, logs each session in. client.NewKerberos makes one.
	Kerberos *clientproto.Kerberos
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Sources are local addresses to connect from, in turn. Each has its own ports and its own maxClientCnxns.
	Sources []net.IP
	// SessionTimeout defaults to 30 s.
	SessionTimeout time.Duration
}

// Dialer reads a connect string, "host:port,host:port/chroot".
func (a Access) Dialer(connect string) (_ *wire.Dialer, chroot string, _ error) {
	if a.Digest != "" && !strings.Contains(a.Digest, ":") {
		return nil, "", errors.New("digest credentials have the form user:password")
	}
	if a.SessionTimeout != 0 && (a.SessionTimeout < time.Second || a.SessionTimeout > 24*time.Hour) {
		return nil, "", fmt.Errorf("the session timeout is %v; it must be from 1s to 24h", a.SessionTimeout)
	}
	servers, chroot := clientproto.SplitConnectString(connect)
	if strings.HasPrefix(chroot, "/") || strings.Contains(chroot, ",") {
		return nil, "", fmt.Errorf("%q is not a connect string; write host:port,host:port/chroot", connect)
	}
	dialer := &wire.Dialer{Digest: a.Digest, Kerberos: a.Kerberos, TLS: a.TLS, Sources: a.Sources, SessionTimeout: cmp.Or(a.SessionTimeout, 30*time.Second)}
	for _, server := range servers {
		address := clientproto.WithDefaultPort(server)
		if !clientproto.ValidAddress(address) {
			return nil, "", fmt.Errorf("%q is not a server's address; write host:port, with an IPv6 address in brackets", server)
		}
		dialer.Servers = append(dialer.Servers, address)
	}
	return dialer, path.Join("/", chroot), nil
}

// NewTree names a tree under a root that no other run has.
func (a Access) NewTree(chroot string, w workloads.Workload) *script.Tree {
	return a.treeAt(newRoot(chroot), w.OwnPath().Shape())
}

func newRoot(chroot string) string {
	return path.Join(chroot, fmt.Sprintf("bench-%08x", rand.Uint32()))
}

func (a Access) treeAt(root string, shape script.Shape) *script.Tree {
	return script.NewTree(root, shape, a.Digest != "")
}
