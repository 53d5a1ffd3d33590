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
	files.keys, err = keys.read()
	if err != nil {
		return files, fmt.Errorf("key store: %w", err)
	}
	files.trust, err = trust.read()
	if err != nil {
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
		file.password, err = readFile(s.PasswordFile)
		if err != nil {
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
	for _, store := range []struct {
		role string
		file storeFile
		take func(entries) (unusable []error, err error)
	}{{"key store", f.keys, loaded.takeKeys}, {"trust store", f.trust, loaded.takeAuthorities}} {
		if store.file.path == "" {
			continue
		}
		var unusable []error
		found, err := store.file.entries()
		if err == nil {
			unusable, err = store.take(found)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", store.role, store.file.path, errors.Join(append(unusable, err)...))
		}
		for _, cause := range unusable {
			loaded.leftOut = append(loaded.leftOut, fmt.Errorf("%s %q: leaving out %w", store.role, store.file.path, cause))
		}
	}
	return &loaded, nil
}

// takeKeys needs only one key that works, as Java does.
func (m *material) takeKeys(found entries) (unusable []error, err error) {
	for _, entry := range found.keys {
		candidates := entry.chain
		if candidates == nil {
			candidates = found.certificates
		}
		certificates, refused := parseCertificates(candidates)
		unusable = append(unusable, refused...)
		var chain tls.Certificate
		key, err := entry.open()
		if err == nil {
			chain, err = chainOf(key, certificates)
		}
		if err != nil {
			unusable = append(unusable, fmt.Errorf("%s: %w", entry.name, err))
			continue
		}
		m.certificates = append(m.certificates, chain)
	}
	if len(m.certificates) == 0 {
		return unusable, errors.New("it holds no private key that can be used")
	}
	return unusable, nil
}

// takeAuthorities leaves out the certificates that Go cannot read. That is safe, since trusting fewer lets nobody more in.
func (m *material) takeAuthorities(found entries) (unusable []error, err error) {
	trusted, unusable := parseCertificates(slices.DeleteFunc(found.certificates, func(c certificateEntry) bool { return !c.trusted }))
	if len(trusted) == 0 {
		return unusable, errors.New("it holds no trusted certificate that can be used; `keytool -importcert` adds one")
	}
	m.authorities = x509.NewCertPool()
	for _, certificate := range trusted {
		m.authorities.AddCert(certificate)
	}
	return unusable, nil
}

func parseCertificates(found []certificateEntry) (parsed []*x509.Certificate, unusable []error) {
	for _, entry := range found {
		certificate, err := x509.ParseCertificate(entry.der)
		if err != nil {
			unusable = append(unusable, fmt.Errorf("%s: %w", entry.name, err))
			continue
		}
		parsed = append(parsed, certificate)
	}
	return parsed, unusable
}

// chainOf picks key's certificate and its issuers from certificates, which may
// be in any order.
func chainOf(key crypto.PrivateKey, certificates []*x509.Certificate) (chain tls.Certificate, err error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return chain, errors.New("it cannot sign; want an RSA, EC or Ed25519 key")
	}
	next := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if next < 0 {
		return chain, errors.New("the store holds no certificate for its private key")
	}
	chain.PrivateKey, chain.Leaf = key, certificates[next]
	rest := slices.Clone(certificates)
	for next >= 0 {
		link := rest[next]
		chain.Certificate, rest = append(chain.Certificate, link.Raw), slices.Delete(rest, next, next+1)
		if bytes.Equal(link.RawIssuer, link.RawSubject) {
			break
		}
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return link.CheckSignatureFrom(c) == nil })
	}
	return chain, nil
}
