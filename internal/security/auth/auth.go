// Package auth decides who a connection is and what an ACL lets it do.
//
// An Authority never changes and is safe for concurrent use. Each connection
// keeps its own list of identities. No function here modifies such a list, so a
// queued request may hold the one that it arrived with.
package auth

import (
	"cmp"
	"crypto"
	_ "crypto/md5" // These register the hashes in digestAlgorithms.
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"rookery/internal/security/kerberos"
)

// The schemes of identities, ACL entries and auth requests.
const (
	SchemeWorld    = "world"
	SchemeAuth     = "auth"
	SchemeDigest   = "digest"
	SchemeIP       = "ip"
	SchemeSASL     = "sasl"
	SchemeX509     = "x509"
	SchemeSuper    = "super"
	SchemeEnsemble = "ensemble"
)

// Bounds on the identities of one connection. They travel with every write
// that a follower forwards.
const (
	DefaultMaxIdentities = 1024
	// LeastMaxIdentities fits an address, a login and the super identity.
	LeastMaxIdentities = 3
	// MostMaxIdentities is what a leader takes with one forwarded request.
	MostMaxIdentities = 4096
	MaxIdentityBytes  = 128 << 10
)

// Reasons for a failed login.
var (
	ErrUnknownScheme     = errors.New("no such authentication scheme")
	ErrBadCredentials    = errors.New("credentials are not accepted")
	ErrTooManyIdentities = errors.New("connection has too many identities")
	// ErrWrongEnsemble calls for a close with no reply, so that the client
	// tries its next server instead of giving up.
	ErrWrongEnsemble = errors.New("client asked for another ensemble")
)

// Identity is something that a connection has shown itself to be.
type Identity struct{ Scheme, ID string }

var superIdentity = Identity{Scheme: SchemeSuper}

// Options holds the settings that bear on access. The zero value is
// ZooKeeper's default.
type Options struct {
	// SkipACL grants every permission to everyone.
	SkipACL bool
	// SuperDigest is the digest id that passes every check.
	SuperDigest string
	// DigestAlg is Java's name for the digest scheme's hash. Empty means SHA1.
	DigestAlg      string
	DigestDisabled bool

	// SASLProvider lets ACLs name sasl ids.
	SASLProvider bool
	// SASLUsers maps names to passwords. Nil means no JAAS Server section.
	SASLUsers map[string]string
	// Kerberos, if set, is the service that SASL clients log in to, in place of SASLUsers.
	Kerberos *kerberos.Principal
	// Names turns the name that logged in with SASL into its id.
	Names NameMapping
	// SuperUsers are the SASL users that pass every check.
	SuperUsers []string
	// SASLSuperPassword replaces the password of the SASL user "super".
	SASLSuperPassword string
	// AnySASLUserID is a sasl id that, in an ACL, stands for every SASL user.
	AnySASLUserID   string
	AllowSASLFailed bool

	// X509Provider lets ACLs name x509 ids.
	X509Provider bool
	// X509SuperUser is the subject that passes every check.
	X509SuperUser string

	// MaxIdentities is per connection. Zero means DefaultMaxIdentities.
	MaxIdentities int

	// RequiredSchemes, unless empty, admits only a connection that has an
	// identity in one of them.
	RequiredSchemes []string

	// EnsembleProvider turns on the ensemble scheme, as any EnsembleNames do.
	EnsembleProvider bool
	// EnsembleNames are the names that this ensemble answers to. None means any.
	EnsembleNames []string
}

// Authority applies one set of Options.
type Authority struct {
	options    Options
	digestHash crypto.Hash
}

var digestAlgorithms = map[string]crypto.Hash{
	"": crypto.SHA1, "SHA": crypto.SHA1, "SHA1": crypto.SHA1, "SHA-1": crypto.SHA1, "MD5": crypto.MD5,
	"SHA224": crypto.SHA224, "SHA-224": crypto.SHA224, "SHA256": crypto.SHA256, "SHA-256": crypto.SHA256,
	"SHA384": crypto.SHA384, "SHA-384": crypto.SHA384, "SHA512": crypto.SHA512, "SHA-512": crypto.SHA512,
	"SHA-512/224": crypto.SHA512_224, "SHA-512/256": crypto.SHA512_256,
	"SHA3-224": crypto.SHA3_224, "SHA3-256": crypto.SHA3_256, "SHA3-384": crypto.SHA3_384, "SHA3-512": crypto.SHA3_512,
}

// New checks options and keeps a copy of them.
func New(options Options) (*Authority, error) {
	hash, ok := digestAlgorithms[strings.ToUpper(options.DigestAlg)]
	if !ok {
		return nil, fmt.Errorf("unknown digest algorithm %q; use SHA1, SHA-256, SHA-512 or SHA3-256", options.DigestAlg)
	}
	options.MaxIdentities = cmp.Or(options.MaxIdentities, DefaultMaxIdentities)
	options.SASLUsers = maps.Clone(options.SASLUsers)
	options.SuperUsers = slices.Clone(options.SuperUsers)
	options.RequiredSchemes = slices.Clone(options.RequiredSchemes)
	options.EnsembleNames = slices.Clone(options.EnsembleNames)
	if _, listed := options.SASLUsers[saslSuper]; listed && options.SASLSuperPassword != "" {
		options.SASLUsers[saslSuper] = options.SASLSuperPassword
	}
	a := &Authority{options: options, digestHash: hash}
	for _, scheme := range options.RequiredSchemes {
		if !a.provides(scheme) {
			return nil, fmt.Errorf("clients must log in with scheme %q, which is not turned on", scheme)
		}
	}
	return a, nil
}

func (a *Authority) provides(scheme string) bool {
	switch scheme {
	case SchemeIP:
		return true
	case SchemeDigest:
		return !a.options.DigestDisabled
	case SchemeSASL:
		return a.options.SASLProvider
	case SchemeX509:
		return a.options.X509Provider
	case SchemeEnsemble:
		return a.options.EnsembleProvider || len(a.options.EnsembleNames) > 0
	}
	return false
}

// Login handles an auth request and returns the connection's identities after
// it, in a new slice. Any error but ErrWrongEnsemble is answered with
// jute.AuthFailed and a close.
func (a *Authority) Login(scheme string, credentials []byte, who []Identity) ([]Identity, error) {
	if !a.provides(scheme) {
		return nil, fmt.Errorf("%w: %.64q", ErrUnknownScheme, scheme)
	}
	switch scheme {
	case SchemeDigest:
		return a.loginDigest(credentials, who)
	case SchemeSASL:
		return nil, fmt.Errorf("%w: SASL has a request of its own", ErrBadCredentials)
	case SchemeX509:
		if !slices.ContainsFunc(who, func(id Identity) bool { return id.Scheme == SchemeX509 }) {
			return nil, fmt.Errorf("%w: the connection has no certificate", ErrBadCredentials)
		}
	case SchemeEnsemble:
		names := a.options.EnsembleNames
		if len(credentials) > 0 && len(names) > 0 && !slices.Contains(names, string(credentials)) {
			return nil, fmt.Errorf("%w: %.64q", ErrWrongEnsemble, credentials)
		}
	}
	return slices.Clone(who), nil
}

func (a *Authority) loginDigest(credentials []byte, who []Identity) ([]Identity, error) {
	if credentials == nil {
		return nil, fmt.Errorf("%w: they are null", ErrBadCredentials)
	}
	// Java hashes the credentials as text, so the ids in existing ACLs were
	// made with U+FFFD in place of any bytes that are not UTF-8.
	text, err := unicode.UTF8.NewDecoder().Bytes(credentials)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadCredentials, err)
	}
	hash := a.digestHash.New()
	hash.Write(text)
	user, _, _ := strings.Cut(string(text), ":")
	id := Identity{SchemeDigest, user + ":" + base64.StdEncoding.EncodeToString(hash.Sum(nil))}
	if subtle.ConstantTimeCompare([]byte(id.ID), []byte(a.options.SuperDigest)) == 1 {
		return a.withIdentities(who, superIdentity, id)
	}
	return a.withIdentities(who, id)
}

// withIdentities returns a copy of who that also holds added.
func (a *Authority) withIdentities(who []Identity, added ...Identity) ([]Identity, error) {
	now := append(make([]Identity, 0, len(who)+len(added)), who...)
	for _, id := range added {
		if !slices.Contains(now, id) {
			now = append(now, id)
		}
	}
	size := 0
	for _, id := range now {
		size += len(id.Scheme) + len(id.ID)
	}
	if len(now) > a.options.MaxIdentities || size > MaxIdentityBytes {
		return nil, fmt.Errorf("%w: %d in %d bytes, limit is %d in %d bytes",
			ErrTooManyIdentities, len(now), size, a.options.MaxIdentities, MaxIdentityBytes)
	}
	return now, nil
}

// Satisfied reports whether who may send requests other than logins. If not,
// the answer is jute.AuthRequired and a close.
func (a *Authority) Satisfied(who []Identity) bool {
	if len(a.options.RequiredSchemes) == 0 {
		return true
	}
	return slices.ContainsFunc(who, func(id Identity) bool {
		return slices.Contains(a.options.RequiredSchemes, id.Scheme)
	})
}

// UserName returns id as whoAmI shows it, which is without any hash.
func (a *Authority) UserName(id Identity) string {
	if !a.provides(id.Scheme) {
		return ""
	}
	if id.Scheme == SchemeDigest {
		user, _, _ := strings.Cut(id.ID, ":")
		return user
	}
	return id.ID
}

// Users returns who as the audit log shows it.
func (a *Authority) Users(who []Identity) string {
	var names []string
	for _, id := range who {
		if name := a.UserName(id); strings.TrimSpace(name) != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
