package tlsconf

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/charmap"
	"software.sslmate.com/src/go-pkcs12"
)

// A format reads one kind of store.
type format interface {
	keys(storeFile) ([]tls.Certificate, error)
	trusted(storeFile) ([]*x509.Certificate, error)
}

func (f storeFile) format() format {
	switch {
	case strings.HasPrefix(f.content, "\xfe\xed\xfe\xed"):
		return jksFormat{}
	case strings.Contains(f.content, "-----BEGIN "):
		return pemFormat{}
	}
	return pkcs12Format{}
}

type jksFormat struct{}

func (jksFormat) open(f storeFile) (store keystore.KeyStore, password []byte, err error) {
	// The library takes each byte for one of Java's characters.
	if password, err = charmap.ISO8859_1.NewEncoder().Bytes([]byte(f.password)); err != nil {
		return store, nil, errors.New("a JKS password must be in Latin-1; change it with keytool -storepasswd")
	}
	store = keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(strings.NewReader(f.content), password); err != nil {
		return store, nil, fmt.Errorf("the password is wrong or the JKS file is damaged: %w", err)
	}
	return store, password, nil
}

func (j jksFormat) keys(f storeFile) ([]tls.Certificate, error) {
	store, password, err := j.open(f)
	if err != nil {
		return nil, err
	}
	var chains []tls.Certificate
	for _, alias := range store.Aliases() {
		if !store.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := store.GetPrivateKeyEntry(alias, password)
		if err != nil {
			return nil, fmt.Errorf("the key %q must have the store's password: %w", alias, err)
		}
		chain, err := j.chain(entry)
		if err != nil {
			return nil, fmt.Errorf("the key %q: %w", alias, err)
		}
		chains = append(chains, chain)
	}
	return chains, nil
}

func (jksFormat) chain(entry keystore.PrivateKeyEntry) (chain tls.Certificate, err error) {
	key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	if err != nil {
		return chain, fmt.Errorf("want an RSA, EC or Ed25519 key: %w", err)
	}
	certificates := make([]*x509.Certificate, len(entry.CertificateChain))
	for i, certificate := range entry.CertificateChain {
		if certificates[i], err = x509.ParseCertificate(certificate.Content); err != nil {
			return chain, err
		}
	}
	chain, _, err = chainOf(key, certificates)
	return chain, err
}

func (j jksFormat) trusted(f storeFile) ([]*x509.Certificate, error) {
	store, _, err := j.open(f)
	if err != nil {
		return nil, err
	}
	var trusted []*x509.Certificate
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			certificate, err := x509.ParseCertificate(entry.Certificate.Content)
			if err != nil {
				return nil, fmt.Errorf("the certificate %q: %w", alias, err)
			}
			trusted = append(trusted, certificate)
		}
	}
	return trusted, nil
}

type pkcs12Format struct{}

func (pkcs12Format) explain(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return errors.New("the password is wrong")
	}
	return fmt.Errorf("it is not JKS or PEM, and cannot be used as PKCS12: %w", err)
}

func (pkcs12Format) chain(f storeFile) (tls.Certificate, []*x509.Certificate, error) {
	key, first, others, err := pkcs12.DecodeChain([]byte(f.content), f.password)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	return chainOf(key, append([]*x509.Certificate{first}, others...))
}

func (p pkcs12Format) keys(f storeFile) ([]tls.Certificate, error) {
	chain, _, err := p.chain(f)
	if err != nil {
		return nil, p.explain(err)
	}
	return []tls.Certificate{chain}, nil
}

func (p pkcs12Format) trusted(f storeFile) ([]*x509.Certificate, error) {
	trusted, err := pkcs12.DecodeTrustStore([]byte(f.content), f.password)
	if err == nil {
		return trusted, nil
	}
	// One file may be both stores. The library then hides which certificates are
	// marked as trusted, but keytool writes those apart from the key's own chain.
	if _, rest, chainErr := p.chain(f); chainErr == nil {
		return rest, nil
	}
	return nil, p.explain(err)
}

type pemFormat struct{}

// pemMargin is what editors and YAML put before a line, and encoding/pem does not expect.
var pemMargin = regexp.MustCompile(`(?m)^[ \t\x{feff}]+`)

func (pemFormat) decode(f storeFile) (certificates []*x509.Certificate, keys []*pem.Block, err error) {
	rest := []byte(pemMargin.ReplaceAllString(f.content, ""))
	// pem.Decode passes over a damaged block, so the blocks are counted.
	for blocks := strings.Count(f.content, "-----BEGIN "); blocks > 0; blocks-- {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, nil, errors.New("a PEM block is damaged or cut short")
		}
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			keys = append(keys, block)
		} else if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
			}
			certificates = append(certificates, certificate)
		}
	}
	return certificates, keys, nil
}

func (p pemFormat) keys(f storeFile) ([]tls.Certificate, error) {
	certificates, blocks, err := p.decode(f)
	if err != nil {
		return nil, err
	}
	chains := make([]tls.Certificate, len(blocks))
	for i, block := range blocks {
		key, err := p.privateKey(block, f.password)
		if err != nil {
			return nil, err
		}
		if chains[i], _, err = chainOf(key, certificates); err != nil {
			return nil, err
		}
	}
	return chains, nil
}

func (pemFormat) privateKey(block *pem.Block, password string) (crypto.PrivateKey, error) {
	const convert = "`openssl pkcs8 -topk8 -v2 aes-256-cbc` converts it"
	switch {
	case block.Headers["DEK-Info"] != "":
		return nil, errors.New("its key has OpenSSL's old encryption; " + convert)
	case block.Type == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	case block.Type != "ENCRYPTED PRIVATE KEY":
		return x509.ParsePKCS8PrivateKey(block.Bytes)
	case password == "":
		return nil, errors.New("its key is encrypted, and no password is set")
	}
	if key, ok := asTripleDESKey(block.Bytes); ok {
		return key.decrypt(password)
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
	if err != nil {
		return nil, fmt.Errorf("%w; if the password is right, %s", err, convert)
	}
	return key, nil
}

func (p pemFormat) trusted(f storeFile) ([]*x509.Certificate, error) {
	certificates, _, err := p.decode(f)
	return certificates, err
}
