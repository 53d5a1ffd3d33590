// Package tlsconf makes TLS configurations from the key stores, trust stores
// and options that Java ZooKeeper uses.
//
// A Source is safe for concurrent use. It does nothing by itself: a handshake is what makes it
// look for changed files and revocation lists, so a handshake may read files, ask DNS and download.
package tlsconf

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"
)

// Options describe one end of TLS connections.
type Options struct {
	// A server needs a KeyStore. Without a TrustStore, the system's authorities are trusted.
	KeyStore, TrustStore Store
	// Reload makes new connections use the stores as they are then.
	Reload bool

	// ClientAuth is NoClientCert, VerifyClientCertIfGiven or RequireAndVerifyClientCert.
	ClientAuth tls.ClientAuthType
	// VerifyServer and VerifyClient require that end's certificate to name its host.
	VerifyServer, VerifyClient bool
	// ReverseLookup lets a certificate name a host that is known only by its address.
	ReverseLookup bool

	// CheckRevocation refuses the other end's certificate unless a current revocation list of its issuer leaves it out.
	// The list comes from RevocationFile, if that is set and has one, or else from the certificate's distribution points.
	CheckRevocation bool
	RevocationFile  string

	Policy Policy
}

// reloadInterval is the least time between two looks at the files.
const reloadInterval = time.Second

// Source makes configurations from the current content of the stores.
type Source struct {
	options Options
	// revocations is nil without CheckRevocation.
	revocations *revocations

	mu      sync.Mutex
	current *material
	// seen is what the files last held, even if that could not be used.
	seen    storeFiles
	checked time.Time
	failure string
}

// material never changes once made.
type material struct {
	certificates []tls.Certificate
	authorities  *x509.CertPool
	leftOut      []error
}

// Load reads the stores. No error holds a password.
func Load(options Options) (*Source, error) {
	s := &Source{options: options, checked: time.Now()}
	if err := s.refresh(); err != nil {
		return nil, err
	}
	if options.CheckRevocation {
		s.revocations = &revocations{file: options.RevocationFile, sources: map[sourceKey]*listSource{}}
		if err := s.revocations.checkFile(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Options returns what s was loaded with.
func (s *Source) Options() Options { return s.options }

func (s *Source) refresh() error {
	files, err := readStores(s.options.KeyStore, s.options.TrustStore)
	if err != nil || (files == s.seen && s.current != nil) {
		return err
	}
	s.seen = files
	loaded, err := files.parse()
	if err == nil {
		s.current = loaded
	}
	return err
}

// material keeps the last good stores while the files are bad, as they are
// halfway through a copy.
func (s *Source) material(logger *slog.Logger) *material {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.options.Reload || time.Since(s.checked) < reloadInterval {
		return s.current
	}
	before := s.current
	err := s.refresh()
	s.checked = time.Now()
	if err != nil && err.Error() != s.failure {
		s.failure = err.Error()
		logger.Warn("TLS stores cannot be reloaded; keeping the earlier ones", "error", err)
	} else if s.current != before {
		s.failure = ""
		logger.Info("reloaded TLS stores", "keyStore", s.options.KeyStore.Path, "trustStore", s.options.TrustStore.Path)
		for _, cause := range s.current.leftOut {
			logger.Warn(cause.Error())
		}
	}
	return s.current
}

// base turns off session resumption, since a resumed session would skip the check against a changed trust store.
func (s *Source) base() *tls.Config {
	policy := s.options.Policy
	return &tls.Config{
		MinVersion: max(policy.minVersion, tls.VersionTLS12), MaxVersion: policy.maxVersion,
		CipherSuites: policy.suites, SessionTicketsDisabled: true,
	}
}

// Server returns the configuration for accepted connections. It follows reloads.
func (s *Source) Server(logger *slog.Logger) *tls.Config {
	outer := s.base()
	outer.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		s.options.Policy.hideForbidden(hello)
		stores, config := s.material(logger), s.base()
		config.Certificates, config.ClientCAs, config.ClientAuth = stores.certificates, stores.authorities, s.options.ClientAuth
		// The connection keeps config, which must not keep the whole hello.
		ctx, remote := hello.Context(), hello.Conn.RemoteAddr()
		config.VerifyConnection = func(state tls.ConnectionState) error {
			err := errors.Join(s.options.Policy.check(state), s.revocations.check(state.VerifiedChains, logger))
			if err != nil || !s.options.VerifyClient || len(state.PeerCertificates) == 0 {
				return err
			}
			return s.verifyHost(ctx, state.PeerCertificates[0], "", remote)
		}
		return config, nil
	}
	return outer
}

// Client returns the configuration for one connection to host, which is a name
// or an address. Unless remote is nil, the certificate may name that instead.
func (s *Source) Client(host string, remote net.Addr, logger *slog.Logger) *tls.Config {
	stores, config := s.material(logger), s.base()
	config.Certificates, config.ServerName = stores.certificates, host
	// crypto/tls cannot check a chain without its own rule for names, which is narrower than Java's.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf, intermediates := state.PeerCertificates[0], x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		chains, err := leaf.Verify(x509.VerifyOptions{Roots: stores.authorities, Intermediates: intermediates})
		err = errors.Join(err, s.options.Policy.check(state), s.revocations.check(chains, logger))
		if err != nil || !s.options.VerifyServer {
			return err
		}
		return s.verifyHost(context.Background(), leaf, host, remote)
	}
	return config
}

// LeftOut reports the keys and certificates in the stores that cannot be used.
func (s *Source) LeftOut() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current.leftOut
}

// LacksLists reports whether revocation is checked, and yet there is no place to find a list for the key store's
// own certificate. Those of the other ends are most likely from the same authority, and would all be refused.
func (s *Source) LacksLists() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revocations != nil && !slices.ContainsFunc(s.current.certificates, func(c tls.Certificate) bool {
		return len(s.revocations.locations(c.Leaf)) > 0
	})
}

// CheckDates reports a key store whose certificates peers would all refuse now.
func (s *Source) CheckDates(now time.Time) error {
	s.mu.Lock()
	certificates := s.current.certificates
	s.mu.Unlock()
	if len(certificates) == 0 || slices.ContainsFunc(certificates, func(c tls.Certificate) bool {
		return now.After(c.Leaf.NotBefore) && now.Before(c.Leaf.NotAfter)
	}) {
		return nil
	}
	leaf := certificates[0].Leaf
	return fmt.Errorf("the certificate is valid only from %s to %s", leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
}
