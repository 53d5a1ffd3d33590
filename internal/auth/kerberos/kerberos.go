// Package kerberos is both sides of SASL GSSAPI (RFC 4752) with a keytab. It
// offers authentication only, with no security layer, and only AES keys.
//
// No other package sees the Kerberos library. Some of that library's errors quote
// keys or checksums, and are replaced here.
package kerberos

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Config is the text of a krb5.conf.
type Config string

// The library refuses some valid files, so what a server needs is found without it.
var (
	defaultRealmLine = regexp.MustCompile(`(?m)^\s*default_realm\s*=\s*"?([^\s"]+)`)
	clockSkewLine    = regexp.MustCompile(`(?m)^\s*clockskew\s*=\s*(\d{1,6})s?\s*$`)
)

// DefaultRealm is "" if the file names none.
func (c Config) DefaultRealm() string {
	if match := defaultRealmLine.FindStringSubmatch(string(c)); match != nil {
		return match[1]
	}
	return ""
}

func (c Config) clockSkew() time.Duration {
	if match := clockSkewLine.FindStringSubmatch(string(c)); match != nil {
		seconds, _ := strconv.Atoi(match[1]) // The pattern admits only a number.
		return time.Duration(seconds) * time.Second
	}
	return 5 * time.Minute
}

const (
	maxKeytabBytes = 16 << 20
	// rereadInterval is the least time between two reads of a keytab.
	rereadInterval = time.Second
)

// Principal is a name with its keys. It is safe for concurrent use.
type Principal struct {
	name        types.PrincipalName
	realm, path string
	config      Config
	skew        time.Duration
	replays     replayCache

	mu   sync.Mutex
	keys *keytab.Keytab
	read time.Time
}

// Open reads the keys of name from the keytab at path. A name without a realm
// is in config's default one.
func Open(name, path string, config Config) (*Principal, error) {
	name, realm, hasRealm := strings.Cut(name, "@")
	if !hasRealm {
		realm = config.DefaultRealm()
	}
	if realm == "" {
		return nil, fmt.Errorf("the principal %q has no realm, and krb5.conf has no default_realm", name)
	}
	p := &Principal{
		name: types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, name), realm: realm,
		path: path, config: config, skew: config.clockSkew(),
	}
	var err error
	if p.keys, err = p.readKeytab(); err != nil {
		return nil, fmt.Errorf("keytab %q: %w", path, err)
	}
	return p, nil
}

// Realm is the realm of p's own name.
func (p *Principal) Realm() string { return p.realm }

func (p *Principal) String() string { return p.name.PrincipalNameString() + "@" + p.realm }

func (p *Principal) readKeytab() (*keytab.Keytab, error) {
	info, err := os.Stat(p.path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxKeytabBytes {
		return nil, fmt.Errorf("want a file of at most %d bytes", maxKeytabBytes)
	}
	content, err := os.ReadFile(p.path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	keys := keytab.New()
	if keys.Unmarshal(content) != nil {
		return nil, errors.New("it is damaged, or not a keytab")
	}
	if !slices.ContainsFunc(aesTypes, func(keyType int32) bool {
		_, _, err := keys.GetEncryptionKey(p.name, p.realm, 0, keyType)
		return err == nil
	}) {
		return nil, fmt.Errorf("it has no AES key for %q; `klist -ek` lists what it has", p)
	}
	return keys, nil
}

// currentKeys reads the keytab again, so that keys can change without a restart.
// While the file is bad, the last good keys stay.
func (p *Principal) currentKeys() (*keytab.Keytab, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) < rereadInterval {
		return p.keys, nil
	}
	p.read = time.Now()
	keys, err := p.readKeytab()
	if err != nil {
		return p.keys, fmt.Errorf("keytab %q: %w", p.path, err)
	}
	p.keys = keys
	return keys, nil
}

// keyFor touches the disk only for a key that it does not have.
func (p *Principal) keyFor(sealed types.EncryptedData) (types.EncryptionKey, error) {
	p.mu.Lock()
	keys := p.keys
	p.mu.Unlock()
	key, _, err := keys.GetEncryptionKey(p.name, p.realm, sealed.KVNO, sealed.EType)
	if err == nil {
		return key, nil
	}
	keys, readErr := p.currentKeys()
	if key, _, err = keys.GetEncryptionKey(p.name, p.realm, sealed.KVNO, sealed.EType); err != nil {
		return key, errors.Join(fmt.Errorf("the keytab has no key of version %d and type %d", sealed.KVNO, sealed.EType), readErr)
	}
	return key, nil
}
