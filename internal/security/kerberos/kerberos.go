// Package kerberos is both sides of SASL GSSAPI (RFC 4752) with a keytab or, for a client,
// a ticket cache. It offers authentication only, with no security layer, and only AES keys.
//
// No other package sees the Kerberos library. Some of that library's errors quote
// keys or checksums, and are replaced here.
package kerberos

import (
	"fmt"
	"regexp"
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
	p.keys, err = p.readKeytab()
	if err != nil {
		return nil, fmt.Errorf("keytab %q: %w", path, err)
	}
	return p, nil
}

// Realm is the realm of p's own name.
func (p *Principal) Realm() string { return p.realm }

func (p *Principal) String() string { return p.name.PrincipalNameString() + "@" + p.realm }
