package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"rookery/jute"
)

var (
	local = Identity{SchemeIP, "10.1.2.3"}
	// The digest of "super:test", as ZooKeeper's manual gives it.
	digestUser = Identity{SchemeDigest, "super:D/InIHSb7yEEbrWz8b9l71RjZJU="}
	saslUser   = Identity{SchemeSASL, "bob"}
)

func authority(t *testing.T, options Options) *Authority {
	t.Helper()
	a, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func grant(perms jute.Perms, scheme, id string) jute.ACL {
	return jute.ACL{Perms: perms, Scheme: scheme, ID: id}
}

func TestPermits(t *testing.T) {
	withSASL := Options{SASLProvider: true, AnySASLUserID: "all"}
	v6 := IPIdentity(netip.MustParseAddr("2001:db8::1"))
	tests := []struct {
		name, scheme, id string
		who              Identity
		options          Options
		want             bool
	}{
		{name: "world", scheme: "world", id: "anyone", who: local, want: true},
		{name: "world with another id", scheme: "world", id: "x", who: local},
		{name: "same digest", scheme: "digest", id: digestUser.ID, who: digestUser, want: true},
		{name: "other digest", scheme: "digest", id: "super:x", who: digestUser},
		{name: "digest turned off", scheme: "digest", id: digestUser.ID, who: digestUser, options: Options{DigestDisabled: true}},
		{name: "same id in another scheme", scheme: "digest", id: "bob", who: saslUser, options: withSASL},
		{name: "same address", scheme: "ip", id: "10.1.2.3", who: local, want: true},
		{name: "leading zeros are decimal", scheme: "ip", id: "010.001.2.3", who: local, want: true},
		{name: "inside a network", scheme: "ip", id: "10.1.3.9/23", who: local, want: true},
		{name: "just outside a network", scheme: "ip", id: "10.1.3.9/24", who: local},
		{name: "IPv6 network", scheme: "ip", id: "2001:DB8::/32", who: v6, want: true},
		{name: "all of IPv4 is no IPv6", scheme: "ip", id: "0.0.0.0/0", who: v6},
		{name: "all of IPv6 is no IPv4", scheme: "ip", id: "::/0", who: local},
		{name: "sasl user", scheme: "sasl", id: "bob", who: saslUser, options: withSASL, want: true},
		{name: "other sasl user", scheme: "sasl", id: "eve", who: saslUser, options: withSASL},
		{name: "sasl without its provider", scheme: "sasl", id: "bob", who: saslUser},
		{name: "sasl super matches sasl entries", scheme: "sasl", id: "bob", who: Identity{SchemeSASL, "super"}, options: withSASL, want: true},
		{name: "id for any sasl user", scheme: "sasl", id: "all", who: saslUser, options: withSASL, want: true},
		{name: "empty id is not for any sasl user", scheme: "sasl", who: saslUser, options: Options{SASLProvider: true}},
		{name: "super", scheme: "digest", id: "a:b", who: superIdentity, want: true},
		{name: "skipACL", scheme: "digest", id: "a:b", who: local, options: Options{SkipACL: true}, want: true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			a, acl, who := authority(t, tt.options), []jute.ACL{grant(jute.PermRead, tt.scheme, tt.id)}, []Identity{tt.who}
			var got bool
			allocations := testing.AllocsPerRun(10, func() { got = a.Permits(acl, jute.PermRead|jute.PermAdmin, who) })
			if got != tt.want || allocations != 0 {
				t.Errorf("Permits = %v with %v allocations; want %v with none", got, allocations, tt.want)
			}
			if unchecked := tt.options.SkipACL || tt.who == superIdentity; a.Permits(acl, jute.PermWrite, who) != unchecked {
				t.Errorf("Permits for a permission that the entry lacks = %v", !unchecked)
			}
		})
	}
}

func TestResolveValidates(t *testing.T) {
	a := authority(t, Options{SASLProvider: true, EnsembleProvider: true})
	for want, entries := range map[jute.Code]string{
		jute.OK: `world=anyone digest=a:b digest=:b digest=a:b:: ip=1.2.3.4 ip=+1.02.3.4/+0 ip=1.2.3.4/32 ip=:: ip=::1/128
			ip=1:2:3:4:5:6:7:8 sasl= sasl=a/b/c sasl=a@R sasl=a/h@R`,
		jute.InvalidACL: `world=x =anyone super= x509=CN ensemble=a auth= digest= digest=a digest=a: digest=a:b:c digest=a::b
			ip= ip=host ip=1.2.3 ip=1.2.3.4. ip=1.2.3.256 ip=1.2.3.-4 ip=1.2.3.4/ ip=1.2.3.4/33 ip=1.2.3.4/-1 ip=1.2.3.4/4294967304
			ip=::1/129 ip=::ffff:1.2.3.4 ip=fe80::1%eth0 ip=1::2::3 sasl=a@b@c sasl=a/b/c@R sasl=a@R/x`,
	} {
		for _, entry := range strings.Fields(entries) {
			scheme, id, _ := strings.Cut(entry, "=")
			if _, got := a.Resolve([]jute.ACL{grant(jute.PermAll, scheme, id)}, []Identity{local, superIdentity}); got != want {
				t.Errorf("Resolve(%s) = %v; want %v", entry, got, want)
			}
		}
	}
	if _, got := a.Resolve(nil, nil); got != jute.InvalidACL {
		t.Errorf("Resolve of no entries = %v", got)
	}
	if _, got := authority(t, Options{}).Resolve([]jute.ACL{grant(1, "sasl", "bob")}, nil); got != jute.InvalidACL {
		t.Errorf("Resolve of a sasl entry without its provider = %v", got)
	}
}

func TestResolveDropsDuplicatesAndThenExpands(t *testing.T) {
	mine, world := grant(1, "digest", digestUser.ID), grant(1, "world", "anyone")
	got, code := authority(t, Options{SASLProvider: true}).Resolve(
		[]jute.ACL{mine, world, grant(1, "auth", ""), world, grant(1, "auth", "")}, []Identity{local, digestUser, saslUser})
	if want := []jute.ACL{mine, world, mine, grant(1, "sasl", "bob")}; code != jute.OK || !slices.Equal(got, want) {
		t.Errorf("Resolve = %v, %v; want %v", got, code, want)
	}
}

func TestResolveBoundsExpansion(t *testing.T) {
	who := []Identity{{SchemeDigest, strings.Repeat("x", 1024-aclEntryOverhead-len(SchemeDigest))}}
	var requested []jute.ACL
	for i := range MaxExpansionBytes/1024 + 1 {
		requested = append(requested, grant(jute.Perms(i), "auth", ""))
	}
	a := authority(t, Options{})
	_, atLimit := a.Resolve(requested[1:], who)
	if _, past := a.Resolve(requested, who); atLimit != jute.OK || past != jute.InvalidACL {
		t.Errorf("Resolve at the limit = %v, and past it = %v", atLimit, past)
	}
}

func TestVisibleHidesHashesFromAllButAdmins(t *testing.T) {
	a := authority(t, Options{})
	acl := []jute.ACL{grant(jute.PermAll, "digest", digestUser.ID), grant(jute.PermRead, "ip", "::1")}
	if got, want := a.Visible(acl, []Identity{local}), []jute.ACL{grant(jute.PermAll, "digest", "super:x"), acl[1]}; !slices.Equal(got, want) {
		t.Errorf("a stranger sees %v; want %v", got, want)
	}
	if got := a.Visible(acl, []Identity{digestUser}); got[0].ID != digestUser.ID {
		t.Errorf("an admin sees %v", got)
	}
}

func TestLogin(t *testing.T) {
	named := Options{EnsembleNames: []string{"a", "b"}}
	tests := []struct {
		name, scheme, credentials string
		options                   Options
		added                     []Identity
		wantErr                   error
	}{
		{name: "digest", scheme: "digest", credentials: "super:test", added: []Identity{digestUser}},
		{name: "super digest", scheme: "digest", credentials: "super:test", options: Options{SuperDigest: digestUser.ID}, added: []Identity{superIdentity, digestUser}},
		{name: "empty credentials are not super", scheme: "digest", added: []Identity{{SchemeDigest, ":2jmj7l5rSw0yVb/vlWAYkK/YBwk="}}},
		{name: "other hash", scheme: "digest", credentials: "abc", options: Options{DigestAlg: "sha-256"},
			added: []Identity{{SchemeDigest, "abc:ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="}}},
		{name: "digest turned off", scheme: "digest", options: Options{DigestDisabled: true}, wantErr: ErrUnknownScheme},
		{name: "ip changes nothing", scheme: "ip", credentials: "9.9.9.9"},
		{name: "world", scheme: "world", credentials: "anyone", wantErr: ErrUnknownScheme},
		{name: "super cannot be claimed", scheme: "super", wantErr: ErrUnknownScheme},
		{name: "sasl cannot be claimed", scheme: "sasl", credentials: "bob", options: Options{SASLProvider: true}, wantErr: ErrBadCredentials},
		{name: "right ensemble", scheme: "ensemble", credentials: "b", options: named},
		{name: "wrong ensemble", scheme: "ensemble", credentials: "c", options: named, wantErr: ErrWrongEnsemble},
		{name: "ensemble without a name", scheme: "ensemble", credentials: "c", options: Options{EnsembleProvider: true}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			a, backing := authority(t, tt.options), []Identity{local, {}, {}}
			got, err := a.Login(tt.scheme, []byte(tt.credentials), backing[:1])
			if !errors.Is(err, tt.wantErr) || backing[1] != (Identity{}) {
				t.Fatalf("Login = %v and left %v; want %v", err, backing, tt.wantErr)
			}
			if err != nil {
				return
			}
			again, _ := a.Login(tt.scheme, []byte(tt.credentials), got)
			if want := append([]Identity{local}, tt.added...); !slices.Equal(got, want) || !slices.Equal(again, want) {
				t.Errorf("Login = %v, then %v; want %v", got, again, want)
			}
		})
	}
}

func TestLoginBoundsIdentities(t *testing.T) {
	a := authority(t, Options{})
	var who []Identity
	for i := range DefaultMaxIdentities {
		var err error
		who, err = a.Login("digest", fmt.Appendf(nil, "user%d:pw", i), who)
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := a.Login("digest", []byte("user0:pw"), who); err != nil {
		t.Errorf("a repeated login at the limit: %v", err)
	}
	if _, err := a.Login("digest", []byte("more:pw"), who); !errors.Is(err, ErrTooManyIdentities) {
		t.Errorf("one login too many: %v", err)
	}
	if _, err := a.Login("digest", make([]byte, MaxIdentityBytes), nil); !errors.Is(err, ErrTooManyIdentities) {
		t.Errorf("a huge name: %v", err)
	}
}

func TestSatisfied(t *testing.T) {
	a := authority(t, Options{SASLProvider: true, RequiredSchemes: []string{"sasl"}})
	if a.Satisfied([]Identity{local, digestUser}) || !a.Satisfied([]Identity{local, saslUser}) || !authority(t, Options{}).Satisfied(nil) {
		t.Error("only a required scheme must satisfy, and anything when none is required")
	}
}

func TestUserName(t *testing.T) {
	a := authority(t, Options{SASLProvider: true})
	for id, want := range map[Identity]string{local: "10.1.2.3", digestUser: "super", saslUser: "bob", superIdentity: ""} {
		if got := a.UserName(id); got != want {
			t.Errorf("UserName(%v) = %q; want %q", id, got, want)
		}
	}
}

func TestIPIdentity(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1": "127.0.0.1", "::ffff:1.2.3.4": "1.2.3.4", "::1": "0:0:0:0:0:0:0:1", "fe80::a:0b%2": "fe80:0:0:0:0:0:a:b%2",
	} {
		if got := IPIdentity(netip.MustParseAddr(addr)); got != (Identity{SchemeIP, want}) {
			t.Errorf("IPIdentity(%s) = %v; want %s", addr, got, want)
		}
	}
}
