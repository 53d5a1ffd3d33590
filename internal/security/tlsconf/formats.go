package tlsconf

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/charmap"
)

// entries are what a store holds. None is parsed yet, so one that Go cannot use spoils no other.
type entries struct {
	keys         []keyEntry
	certificates []certificateEntry
}

type keyEntry struct {
	name string
	open func() (crypto.PrivateKey, error)
	// chain is nil if the key's certificates are to be found among the store's.
	chain []certificateEntry
}

type certificateEntry struct {
	name string
	der  []byte
	// trusted makes it an authority, if the store is a trust store.
	trusted bool
}

func (f storeFile) entries() (entries, error) {
	switch {
	case strings.HasPrefix(f.content, "\xfe\xed\xfe\xed"):
		return readJKS(f)
	case strings.Contains(f.content, "-----BEGIN "):
		return readPEM(f)
	}
	return readPKCS12(f)
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, fmt.Errorf("want an RSA, EC or Ed25519 key: %w", err)
	}
	return key, nil
}

// sealedKey is an encrypted PKCS #8 key.
type sealedKey struct {
	Scheme pkix.AlgorithmIdentifier
	Sealed []byte
}

func unsealKey(der []byte, p password) (crypto.PrivateKey, error) {
	var key sealedKey
	if !parseDER(der, &key) {
		return nil, errBadParameters
	}
	plain, err := decrypt(key.Scheme, key.Sealed, p)
	if errors.Is(err, errUnsupported) {
		// The library has more of PBES2 for keys, such as scrypt.
		if opened, libraryErr := pkcs8.ParsePKCS8PrivateKey(der, []byte(p.text)); libraryErr == nil {
			return opened, nil
		}
	}
	if err != nil {
		return nil, err
	}
	if !parseDER(plain, new(struct{ Version int })) {
		return nil, errWrongPassword
	}
	return parseKey(plain)
}

func readJKS(f storeFile) (found entries, err error) {
	// The library takes each byte for one of Java's characters.
	latin1, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(f.password))
	if err != nil {
		return found, errors.New("a JKS password must be in Latin-1; change it with keytool -storepasswd")
	}
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(strings.NewReader(f.content), latin1); err != nil {
		return found, fmt.Errorf("the password is wrong or the JKS file is damaged: %w", err)
	}
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			found.certificates = append(found.certificates, certificateEntry{fmt.Sprintf("the certificate %q", alias), entry.Certificate.Content, true})
			continue
		}
		entry, err := store.GetPrivateKeyEntry(alias, latin1)
		key := keyEntry{name: fmt.Sprintf("the key %q", alias), open: func() (crypto.PrivateKey, error) {
			if err != nil {
				return nil, fmt.Errorf("it must have the store's password: %w", err)
			}
			return parseKey(entry.PrivateKey)
		}}
		for _, certificate := range entry.CertificateChain {
			key.chain = append(key.chain, certificateEntry{name: "a certificate of " + key.name, der: certificate.Content})
		}
		found.keys = append(found.keys, key)
	}
	return found, nil
}

// pemMargin is what editors and YAML put before a line, and encoding/pem does not expect.
var pemMargin = regexp.MustCompile(`(?m)^[ \t\x{feff}]+`)

func readPEM(f storeFile) (found entries, err error) {
	rest := []byte(pemMargin.ReplaceAllString(f.content, ""))
	// pem.Decode passes over a damaged block, so the blocks are counted.
	for blocks := strings.Count(f.content, "-----BEGIN "); blocks > 0; blocks-- {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return found, errors.New("a PEM block is damaged or cut short")
		}
		switch {
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			open := func() (crypto.PrivateKey, error) { return pemKey(block, f.password) }
			found.keys = append(found.keys, keyEntry{name: fmt.Sprint("key ", len(found.keys)+1), open: open})
		case strings.HasSuffix(block.Type, "CERTIFICATE"):
			name := fmt.Sprint("certificate ", len(found.certificates)+1)
			// OpenSSL puts more after a TRUSTED CERTIFICATE, which Java passes over too.
			var first asn1.RawValue
			if !parseDER(block.Bytes, &first) {
				return found, fmt.Errorf("%s is damaged or cut short", name)
			}
			found.certificates = append(found.certificates, certificateEntry{name, first.FullBytes, true})
		}
	}
	return found, nil
}

func pemKey(block *pem.Block, password string) (crypto.PrivateKey, error) {
	switch {
	case block.Headers["DEK-Info"] != "":
		return nil, errors.New("it has OpenSSL's old encryption; `openssl pkcs8 -topk8 -v2 aes-256-cbc` converts it")
	case block.Type == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	case block.Type != "ENCRYPTED PRIVATE KEY":
		return parseKey(block.Bytes)
	case password == "":
		return nil, errors.New("it is encrypted, and no password is set")
	}
	return unsealKey(block.Bytes, newPassword(password))
}
