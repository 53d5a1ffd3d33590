package fleet

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"rookery/loadgen/internal/input"
)

// minTokenLength is that of 16 random bytes in hex. Anyone who can reach an agent sees a public key
// that follows from the token, and can test guesses against it elsewhere.
const minTokenLength = 32

// Token is the secret that a coordinator shares with its agents. The secret itself is never sent: each
// side derives a key pair from it, and accepts a TLS connection only from the other side's key.
type Token struct {
	agent, coordinator ed25519.PrivateKey
}

var errOtherToken = errors.New("the other side does not hold this token")

// ParseToken reads a token as an editor or a shell saves it.
func ParseToken(text []byte) (*Token, error) {
	secret := strings.TrimSpace(string(input.ToUTF8(text)))
	if len(secret) < minTokenLength {
		return nil, fmt.Errorf("the token has %d characters and needs at least %d; make one with: openssl rand -hex 16", len(secret), minTokenLength)
	}
	const rounds = 100_000
	seeds, err := pbkdf2.Key(sha256.New, secret, []byte("rookery bench agent"), rounds, 2*ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return &Token{agent: ed25519.NewKeyFromSeed(seeds[:ed25519.SeedSize]), coordinator: ed25519.NewKeyFromSeed(seeds[ed25519.SeedSize:])}, nil
}

// pinnedTLS serves either end. The handshake proves that the peer holds the key in its certificate, so that key is all there is to check.
func pinnedTLS(own, peer ed25519.PrivateKey) (*tls.Config, error) {
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, own.Public(), own)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !peer.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherToken
			}
			return nil
		},
	}, nil
}
