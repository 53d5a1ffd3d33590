package tlsconf

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
)

func checking(t *testing.T, ca *tlstest.Authority, file string) *Source {
	options := peer(t, ca, ca.Issue(t, "zk", "127.0.0.1"))
	options.CheckRevocation, options.RevocationFile = true, file
	return load(t, options)
}

// admit has checker verify other, both as a client and as a server.
func admit(t *testing.T, checker, other *Source, want string) {
	t.Helper()
	_, err := handshake(t, checker.Server(discard), other, "127.0.0.1")
	wantError(t, err, want)
	_, err = handshake(t, other.Server(discard), checker, "127.0.0.1")
	wantError(t, err, want)
}

// makeDue has the next handshake read every list again.
func makeDue(s *Source) {
	s.revocations.mu.Lock()
	defer s.revocations.mu.Unlock()
	for _, source := range s.revocations.sources {
		source.began = source.began.Add(-downloadInterval)
	}
}

// reread returns once every list that other depends on has been read again.
func reread(t *testing.T, checker, other *Source) {
	makeDue(checker)
	_, _ = handshake(t, checker.Server(discard), other, "127.0.0.1")
	zktest.WaitFor(t, "the lists to be read", func() bool {
		checker.revocations.mu.Lock()
		defer checker.revocations.mu.Unlock()
		for _, source := range checker.revocations.sources {
			if source.isReading() {
				return false
			}
		}
		return true
	})
}

func TestOnlyACurrentListOfTheIssuerAdmits(t *testing.T) {
	ca, namesake := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	own := ca.Issue(t, "ann", "127.0.0.1")
	other := load(t, peer(t, ca, own))
	edited := func(edit func(*x509.RevocationList)) []byte {
		list := tlstest.List()
		edit(list)
		return ca.SignList(t, list)
	}
	dated := func(from, to time.Duration) []byte {
		return edited(func(l *x509.RevocationList) { l.ThisUpdate, l.NextUpdate = time.Now().Add(from), time.Now().Add(to) })
	}
	extended := func(id []int, value string) []byte {
		return edited(func(l *x509.RevocationList) {
			l.ExtraExtensions = []pkix.Extension{{Id: id, Critical: true, Value: []byte(value)}}
		})
	}
	revoking := ca.SignList(t, tlstest.List(own))
	block, _ := pem.Decode(revoking)
	for _, tt := range []struct {
		name    string
		content []byte
		want    string
	}{
		{"a list that names another", ca.SignList(t, tlstest.List(ca.Issue(t, "bob"))), ""},
		{"a list that names it", revoking, "has been revoked"},
		{"DER", block.Bytes, "has been revoked"},
		{"CRLF and a BOM", append([]byte("\ufeff"), bytes.ReplaceAll(revoking, []byte("\n"), []byte("\r\n"))...), "has been revoked"},
		{"among other lists", slices.Concat(namesake.SignList(t, tlstest.List()), dated(-time.Hour, time.Hour), revoking), "has been revoked"},
		{"the same name with another key", namesake.SignList(t, tlstest.List()), "no list that is signed by"},
		{"expired", dated(-2*time.Hour, -time.Hour), "valid only from"},
		{"expired within the clocks' difference", dated(-time.Hour, -time.Minute), ""},
		{"not valid yet", dated(time.Hour, 2*time.Hour), "valid only from"},
		{"a delta", extended(oidDeltaList, "\x02\x01\x01"), "only complete lists"},
		{"for users", extended(oidListScope, "\x30\x03\x81\x01\xff"), ""},
		{"for authorities", extended(oidListScope, "\x30\x03\x82\x01\xff"), "for other certificates"},
		{"for another distribution point", extended(oidListScope, "\x30\x07\xa0\x05\xa0\x03\x86\x01x"), "for other certificates"},
		{"for some reasons", extended(oidListScope, "\x30\x04\x83\x02\x06\x40"), "only complete lists"},
	} {
		t.Run(tt.name, func(t *testing.T) { admit(t, checking(t, ca, store(t, tt.content).Path), other, tt.want) })
	}
	admit(t, checking(t, ca, ""), other, "names no http, https or file URL")

	for _, content := range [][]byte{nil, ca.PEM(), slices.Concat(revoking, revoking[:len(revoking)/2])} {
		_, err := Load(Options{CheckRevocation: true, RevocationFile: store(t, content).Path})
		wantError(t, err, "revocation list")
	}
}

func TestARevokedAuthorityTakesItsCertificatesWithIt(t *testing.T) {
	root := tlstest.NewAuthority(t)
	ca, link := root.Subordinate(t)
	options := peer(t, root, link)
	options.KeyStore = store(t, append(tlstest.KeyPEM(t, ca.Issue(t, "ann", "127.0.0.1")), ca.PEM()...))
	other, cas := load(t, options), ca.SignList(t, tlstest.List())
	admit(t, checking(t, root, store(t, slices.Concat(cas, root.SignList(t, tlstest.List()))).Path), other, "")
	admit(t, checking(t, root, store(t, slices.Concat(cas, root.SignList(t, tlstest.List(link)))).Path), other, "has been revoked")
	admit(t, checking(t, root, store(t, cas).Path), other, "no current revocation list")
}

func TestAChangedFileTakesEffectButNeverGoesBack(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	own, earlier := ca.Issue(t, "ann", "127.0.0.1"), tlstest.List()
	earlier.ThisUpdate = time.Now().Add(-time.Hour)
	file := store(t, ca.SignList(t, earlier)).Path
	checker, other := checking(t, ca, file), load(t, peer(t, ca, own))
	for _, step := range []struct {
		content []byte
		want    string
	}{
		{ca.SignList(t, earlier), ""},
		{[]byte("halfway through a copy"), ""},
		{ca.SignList(t, tlstest.List(own)), "has been revoked"},
		{ca.SignList(t, earlier), "has been revoked"},
	} {
		must(t, os.WriteFile(file, step.content, 0o600))
		reread(t, checker, other)
		admit(t, checker, other, step.want)
	}
}

func TestListsComeFromTheDistributionPoint(t *testing.T) {
	t.Parallel()
	ca := tlstest.NewAuthority(t)
	var served atomic.Pointer[[]byte]
	var requests atomic.Int32
	var silent atomic.Bool
	point := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		switch list := served.Load(); {
		case silent.Load():
			<-t.Context().Done()
		case list == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = w.Write(*list)
		}
	}))
	t.Cleanup(point.Close)
	issue := func(by *tlstest.Authority) (tls.Certificate, *Source) {
		template := tlstest.Template("ann", "127.0.0.1")
		template.CRLDistributionPoints = []string{"ldap:///CN=list", point.URL}
		own := by.Sign(t, template)
		return own, load(t, peer(t, ca, own))
	}
	checker := checking(t, ca, "")
	_, stranger := issue(tlstest.NewAuthority(t))
	admit(t, checker, stranger, "unknown authority")
	if requests.Load() != 0 {
		t.Error("a certificate that is not trusted made the server ask its URL")
	}

	revoked, ann := issue(ca)
	_, bob := issue(ca)
	admit(t, checker, ann, "HTTP status 404")
	served.Store(new(ca.SignList(t, tlstest.List())))
	reread(t, checker, ann)
	before := requests.Load()
	admit(t, checker, ann, "")
	admit(t, checker, bob, "")
	if requests.Load() != before {
		t.Error("the list was not kept")
	}
	served.Store(new(ca.SignList(t, tlstest.List(revoked))))
	reread(t, checker, ann)
	admit(t, checker, ann, "has been revoked")

	silent.Store(true)
	makeDue(checker)
	admit(t, checker, bob, "")
	admit(t, checker, ann, "has been revoked")
}
