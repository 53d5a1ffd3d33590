package tlsconf

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// Store names a JKS, PKCS12 or PEM file. Its content tells which, since keytool
// writes PKCS12 even to a file called .jks, and Java reads it.
type Store struct {
	Path, Password string
	// PasswordFile, if set, holds the password in place of Password.
	PasswordFile string
}

// maxStoreBytes is many times the size of a bundle of every public authority.
const maxStoreBytes = 16 << 20

// storeFile is a store as it was read. The zero value is no store.
type storeFile struct{ path, content, password string }

type storeFiles struct{ keys, trust storeFile }

func readStores(keys, trust Store) (files storeFiles, err error) {
	if files.keys, err = keys.read(); err != nil {
		return files, fmt.Errorf("key store: %w", err)
	}
	if files.trust, err = trust.read(); err != nil {
		return files, fmt.Errorf("trust store: %w", err)
	}
	return files, nil
}

func (s Store) read() (file storeFile, err error) {
	if s.Path == "" {
		return file, nil
	}
	file.path, file.password = s.Path, s.Password
	if s.PasswordFile != "" {
		if file.password, err = readFile(s.PasswordFile); err != nil {
			return file, err
		}
		file.password = strings.TrimRight(strings.TrimPrefix(file.password, "\ufeff"), "\r\n")
	}
	file.content, err = readFile(s.Path)
	return file, err
}

func readFile(path string) (string, error) {
	var content []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	}
	if err != nil {
		return "", fmt.Errorf("%q: %w", path, errors.Unwrap(err))
	}
	if len(content) > maxStoreBytes {
		return "", fmt.Errorf("%q is over the limit of %d bytes", path, maxStoreBytes)
	}
	return string(content), nil
}

func (f storeFiles) parse() (*material, error) {
	var loaded material
	var err error
	if f.keys.path != "" {
		loaded.certificates, err = f.keys.format().keys(f.keys)
		if err == nil && len(loaded.certificates) == 0 {
			err = errors.New("it holds no private key")
		}
		if err != nil {
			return nil, fmt.Errorf("key store %q: %w", f.keys.path, err)
		}
	}
	if f.trust.path != "" {
		trusted, err := f.trust.format().trusted(f.trust)
		if err == nil && len(trusted) == 0 {
			err = errors.New("it holds no trusted certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("trust store %q: %w", f.trust.path, err)
		}
		loaded.authorities = x509.NewCertPool()
		for _, certificate := range trusted {
			loaded.authorities.AddCert(certificate)
		}
	}
	return &loaded, nil
}

// chainOf picks key's certificate and its issuers from certificates, which may
// be in any order. It also returns those that are left.
func chainOf(key crypto.PrivateKey, certificates []*x509.Certificate) (chain tls.Certificate, rest []*x509.Certificate, err error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return chain, nil, errors.New("its private key cannot sign; want an RSA, EC or Ed25519 key")
	}
	next := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if next < 0 {
		return chain, nil, errors.New("it holds no certificate for its private key")
	}
	chain.PrivateKey, chain.Leaf, rest = key, certificates[next], slices.Clone(certificates)
	for next >= 0 {
		link := rest[next]
		chain.Certificate, rest = append(chain.Certificate, link.Raw), slices.Delete(rest, next, next+1)
		if bytes.Equal(link.RawIssuer, link.RawSubject) {
			break
		}
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return link.CheckSignatureFrom(c) == nil })
	}
	return chain, rest, nil
}
