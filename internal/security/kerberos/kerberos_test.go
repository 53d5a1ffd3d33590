package kerberos

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"rookery/internal/testing/krbtest"
)

const serviceName = "zookeeper/zk1"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func principal(t testing.TB, name, password string, version uint8) *Principal {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keytab")
	must(t, os.WriteFile(path, krbtest.Keytab(t, name, password, version), 0o600))
	p, err := Open(name, path, "[libdefaults]\n default_realm = "+krbtest.Realm)
	must(t, err)
	return p
}

// issue stands in for the KDC.
func issue(t testing.TB, user types.PrincipalName, service *Principal, ends time.Duration) *grant {
	t.Helper()
	now := time.Now().UTC()
	ticket, key, err := messages.NewTicket(user, krbtest.Realm, service.name, service.realm, types.NewKrbFlags(), service.keys,
		etypeID.AES128_CTS_HMAC_SHA1_96, int(service.keys.Entries[0].KVNO), now, now.Add(-2*time.Hour), now.Add(ends), now.Add(ends))
	must(t, err)
	return &grant{ticket: ticket, key: key, ends: now.Add(ends)}
}

func named(parts ...string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: parts}
}

// firstToken is what user sends with granted, after edit has changed the authenticator.
func firstToken(t testing.TB, granted *grant, user types.PrincipalName, edit func(*types.Authenticator)) []byte {
	t.Helper()
	authenticator, err := types.NewAuthenticator(krbtest.Realm, user)
	must(t, err)
	authenticator.Cksum = gssChecksum(gssapi.ContextFlagMutual)
	if edit != nil {
		edit(&authenticator)
	}
	token, err := requestToken(granted, authenticator)
	must(t, err)
	return token
}

func initiator(t testing.TB, service *Principal) *Initiator {
	alice := principal(t, "alice", "pw", 1)
	c := &Client{name: alice.name, realm: alice.realm, principal: alice}
	c.tickets.Store(serviceName, issue(t, named("alice"), service, time.Hour))
	return c.Initiate(serviceName)
}

// login returns the client's tokens. Both sides see each token through tamper.
func login(i *Initiator, a *Acceptor, tamper func(n int, token []byte) []byte) (sent [][]byte, err error) {
	var token []byte
	for done := false; !done; {
		token, _, err = i.Step(token)
		if err != nil {
			return sent, err
		}
		sent = append(sent, token)
		token, done, err = a.Step(tamper(2*len(sent)-2, token))
		if err != nil {
			return sent, err
		}
		token = tamper(2*len(sent)-1, token)
	}
	return sent, nil
}

func untouched(_ int, token []byte) []byte { return token }

func TestARecordedLoginIsRefused(t *testing.T) {
	service := principal(t, serviceName, "pw", 1)
	acceptor := service.Accept()
	sent, err := login(initiator(t, service), acceptor, untouched)
	if err != nil || acceptor.User() != "alice@"+krbtest.Realm {
		t.Fatalf("login as %q: %v", acceptor.User(), err)
	}
	if _, done, err := acceptor.Step(sent[2]); done || err == nil {
		t.Error("the exchange goes on after its end")
	}
	if _, _, err := service.Accept().Step(sent[0]); !errors.Is(err, ErrReplay) {
		t.Errorf("on the same server: %v", err)
	}
	restarted := principal(t, serviceName, "pw", 1).Accept()
	for n, token := range sent {
		if _, done, err := restarted.Step(token); done || (err != nil) != (n == 2) {
			t.Errorf("token %d on a server with an empty cache: done = %v, %v", n, done, err)
		}
	}
}

func TestAChangedTokenIsRefused(t *testing.T) {
	service := principal(t, serviceName, "pw", 1)
	for _, changed := range []int{0, 1, 3, 4} { // Token 2 is empty.
		_, err := login(initiator(t, service), service.Accept(), func(n int, token []byte) []byte {
			if n == changed {
				token[len(token)-1] ^= 1
			}
			return token
		})
		if err == nil {
			t.Errorf("token %d was changed, and the login worked", changed)
		}
	}
}

func TestARotatedTokenIsAccepted(t *testing.T) {
	service := principal(t, serviceName, "pw", 1)
	_, err := login(initiator(t, service), service.Accept(), func(n int, token []byte) []byte {
		if n != 4 {
			return token
		}
		const turn = 12
		binary.BigEndian.PutUint16(token[6:], turn)
		return slices.Concat(token[:gssapi.HdrLen], token[len(token)-turn:], token[gssapi.HdrLen:len(token)-turn])
	})
	must(t, err)
}

func TestWithoutMutualAuthenticationTheLayerIsOfferedAtOnce(t *testing.T) {
	service := principal(t, serviceName, "pw", 1)
	granted := issue(t, named("alice"), service, time.Hour)
	for layer, accepted := range map[string]bool{noSecurityLayer: true, "\x04\x00\x10\x00": false} {
		acceptor, client := service.Accept(), wrapper{key: granted.key}
		offer, _, err := acceptor.Step(firstToken(t, granted, named("alice"), func(a *types.Authenticator) { a.Cksum = gssChecksum(0) }))
		must(t, errors.Join(err, client.checkLayer(offer)))
		choice, err := client.wrap(layer + "root@" + krbtest.Realm)
		must(t, err)
		if _, done, err := acceptor.Step(choice); done != accepted || acceptor.User() != "alice@"+krbtest.Realm {
			t.Errorf("layer %x: done = %v as %s, %v", layer, done, acceptor.User(), err)
		}
	}
}

func TestBadTickets(t *testing.T) {
	service, alice := principal(t, serviceName, "pw", 1), named("alice")
	good := issue(t, alice, service, time.Hour)
	short := grant{ticket: good.ticket, key: good.key}
	short.ticket.EncPart.Cipher = []byte{1}
	rc4 := grant{ticket: good.ticket, key: good.key}
	rc4.ticket.EncPart.EType = etypeID.RC4_HMAC
	stolen := grant{ticket: good.ticket, key: issue(t, alice, service, time.Hour).key}
	for want, token := range map[string][]byte{
		"using DIGEST-MD5?":                {},
		"holds no Kerberos request":        contextToken(kindRequest, []byte("x")),
		"too short":                        firstToken(t, &short, alice, nil),
		"only AES":                         firstToken(t, &rc4, alice, nil),
		"not made with the ticket's key":   firstToken(t, &stolen, alice, nil),
		`a ticket for "hbase/zk1@EXAMPLE.`: firstToken(t, issue(t, alice, principal(t, "hbase/zk1", "pw", 1), time.Hour), alice, nil),
		"the ticket's has version 2":       firstToken(t, issue(t, alice, principal(t, serviceName, "other", 2), time.Hour), alice, nil),
		"not valid now":                    firstToken(t, issue(t, alice, service, -time.Hour), alice, nil),
		"another principal":                firstToken(t, good, named("root"), nil),
		"belongs to another":               firstToken(t, good, alice, func(a *types.Authenticator) { a.CRealm = "OTHER" }),
		"could pass for another":           firstToken(t, issue(t, named("a/b"), service, time.Hour), named("a/b"), nil),
		"clock is off":                     firstToken(t, good, alice, func(a *types.Authenticator) { a.CTime = a.CTime.Add(-6 * time.Minute) }),
		"not made for GSSAPI":              firstToken(t, good, alice, func(a *types.Authenticator) { a.Cksum.Checksum = []byte{1} }),
	} {
		if _, done, err := service.Accept().Step(token); done || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v; want it to hold %q", err, want)
		}
	}
}

func TestANewKeyIsReadWithoutARestart(t *testing.T) {
	for _, version := range []uint8{2, 1} { // ktutil may give it the old number.
		service, rekeyed := principal(t, serviceName, "old", 1), principal(t, serviceName, "new", version)
		must(t, os.Rename(rekeyed.path, service.path))
		_, err := login(initiator(t, rekeyed), service.Accept(), untouched)
		must(t, err)
	}
}

func TestOpenNamesTheCauseAndShowsNoKey(t *testing.T) {
	good := principal(t, serviceName, "pw", 1)
	content := krbtest.Keytab(t, serviceName, "pw", 1)
	cut := filepath.Join(t.TempDir(), "cut")
	must(t, os.WriteFile(cut, content[:len(content)-1], 0o600))
	for want, args := range map[string][2]string{
		"no default_realm": {serviceName, good.path},
		"no AES key":       {"other@" + krbtest.Realm, good.path},
		"no such file":     {good.String(), good.path + "x"},
		"want a file":      {good.String(), t.TempDir()},
		"damaged":          {good.String(), cut},
	} {
		_, err := Open(args[0], args[1], "")
		if err == nil || !strings.Contains(err.Error(), want) || bytes.Contains([]byte(err.Error()), good.keys.Entries[0].Key.KeyValue) {
			t.Errorf("error = %q; want it to hold %q", err, want)
		}
	}
}

func TestRedHatsKrb5Conf(t *testing.T) {
	p := principal(t, serviceName, "pw", 1)
	p.config = `includedir /etc/krb5.conf.d/
[libdefaults]
#   default_realm = EXAMPLE.COM
    dns_canonicalize_hostname = fallback
    qualify_shortname = ""
    default_realm = EXAMPLE.TEST
    clockskew = 120
[realms]
 EXAMPLE.TEST = {
     kdc = 127.0.0.1
 }`
	_, err := p.NewClient()
	if err != nil || p.config.DefaultRealm() != krbtest.Realm || p.config.clockSkew() != 2*time.Minute {
		t.Errorf("realm %q, skew %v, %v", p.config.DefaultRealm(), p.config.clockSkew(), err)
	}
}

func TestReplayCacheForgetsOnlyItsOldest(t *testing.T) {
	var cache replayCache
	add := func(n uint32) bool { return cache.add(binary.BigEndian.AppendUint32(nil, n)) }
	for n := range uint32(rememberedLogins + 1) {
		if !add(n) {
			t.Fatalf("login %d is called a replay", n)
		}
	}
	if add(1) || add(rememberedLogins) || !add(0) || len(cache.seen) != rememberedLogins {
		t.Errorf("the cache holds %d logins, and not the newest", len(cache.seen))
	}
}

func FuzzAccept(f *testing.F) {
	service := principal(f, serviceName, "pw", 1)
	sent, err := login(initiator(f, service), service.Accept(), untouched)
	must(f, err)
	f.Add(sent[0], sent[2])
	key := service.keys.Entries[0].Key
	f.Fuzz(func(t *testing.T, first, last []byte) {
		acceptor := service.Accept()
		for _, token := range [][]byte{first, nil, last} {
			if _, done, _ := acceptor.Step(token); done {
				t.Error("a login worked without the session key")
			}
		}
		if (wrapper{key: key, flags: fromAcceptor | acceptorSubkey}).checkLayer(last) == nil {
			t.Error("a token passed without its key")
		}
	})
}
