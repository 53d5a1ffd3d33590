package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/jute"
)

func TestDigestMatchesTheExampleInRFC2831(t *testing.T) {
	d, err := parseDirectives(`charset=utf-8,username="chris",realm="elwood.innosoft.com",
		nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",qop=auth`)
	if err != nil {
		t.Fatal(err)
	}
	got := d.digest("secret", "AUTHENTICATE") + " " + d.digest("secret", "")
	if want := "d388dad90d4bbd760a152321f2143af7 ea40f60335c427b5527b84dbabcdfffd"; got != want {
		t.Errorf("response and rspauth = %s; want %s", got, want)
	}
}

// respond answers a challenge as a client would, after change has edited its fields.
func respond(t *testing.T, challenge []byte, user, password string, change directives) []byte {
	t.Helper()
	offered, err := parseDirectives(string(challenge))
	if err != nil {
		t.Fatal(err)
	}
	d := directives{"username": user, "realm": offered["realm"], "nonce": offered["nonce"], "cnonce": "c", "digest-uri": clientService.uri}
	for name, value := range change {
		d[name] = value
	}
	token := []byte("response=" + d.digest(password, "AUTHENTICATE"))
	for name, value := range d {
		token = fmt.Appendf(token, " , %s = %q", name, value)
	}
	return token
}

func TestSASL(t *testing.T) {
	a := authority(t, Options{
		SASLUsers:  map[string]string{"bob": "pw", "root": "pw", "super": "old", `a"b,c`: "pw"},
		SuperUsers: []string{"root"}, SASLSuperPassword: "new",
	})
	tests := []struct {
		name, user, password string
		change               directives
		super                bool
		wantErr              error
	}{
		{name: "right password", user: "bob", password: "pw"},
		{name: "name with a quote and a comma", user: `a"b,c`, password: "pw"},
		{name: "super user", user: "root", password: "pw", super: true},
		{name: "authzid does not choose the identity", user: "bob", password: "pw", change: directives{"authzid": "root"}},
		{name: "super password", user: "super", password: "new"},
		{name: "replaced password", user: "super", password: "old", wantErr: ErrBadCredentials},
		{name: "wrong password", user: "bob", password: "no", wantErr: ErrBadCredentials},
		{name: "unknown user with a known password", user: "eve", password: "pw", wantErr: ErrBadCredentials},
		{name: "unknown user with no password", user: "eve", wantErr: ErrBadCredentials},
		{name: "another exchange's nonce", user: "bob", password: "pw", change: directives{"nonce": "old"}, wantErr: ErrSASL},
		{name: "other service", user: "bob", password: "pw", change: directives{"digest-uri": "imap/x"}, wantErr: ErrSASL},
		{name: "other realm", user: "bob", password: "pw", change: directives{"realm": "x"}, wantErr: ErrSASL},
		{name: "encryption", user: "bob", password: "pw", change: directives{"qop": "auth-conf"}, wantErr: ErrSASL},
		{name: "second use of a nonce", user: "bob", password: "pw", change: directives{"nc": "00000002"}, wantErr: ErrSASL},
		{name: "repeated field", user: "bob", password: "pw", change: directives{"USERNAME": "root"}, wantErr: ErrSASL},
		{name: "too long", user: "bob", password: "pw", change: directives{"x": strings.Repeat("x", maxDigestToken)}, wantErr: ErrSASL},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := a.NewSASL()
			challenge, who, err := s.Step(nil, []Identity{local})
			if err != nil {
				t.Fatal(err)
			}
			reply, who, err := s.Step(respond(t, challenge, tt.user, tt.password, tt.change), who)
			want := []Identity{local}
			if tt.wantErr == nil {
				want = append(want, Identity{SchemeSASL, tt.user})
			}
			if tt.super {
				want = append(want, superIdentity)
			}
			if !errors.Is(err, tt.wantErr) || !slices.Equal(who, want) || strings.HasPrefix(string(reply), "rspauth=") != (err == nil) {
				t.Errorf("Step = %q, %v, %v; want %v, %v", reply, who, err, want, tt.wantErr)
			}
			if _, _, err := s.Step(respond(t, challenge, "bob", "pw", nil), who); !errors.Is(err, ErrSASL) {
				t.Errorf("a second attempt: %v", err)
			}
		})
	}
}

func TestSASLRefusesEveryCutOfAResponse(t *testing.T) {
	a := authority(t, Options{SASLUsers: map[string]string{"bob": "pw"}})
	for cut := 0; ; cut++ {
		s := a.NewSASL()
		challenge, _, _ := s.Step(nil, nil)
		token := respond(t, challenge, "bob", "pw", nil)
		if cut == len(token) {
			return
		}
		if _, who, err := s.Step(token[:cut], nil); err == nil || who != nil {
			t.Fatalf("Step(%q) = %v, %v", token[:cut], who, err)
		}
	}
}

func TestSASLFailure(t *testing.T) {
	if authority(t, Options{}).NewSASL() != nil {
		t.Error("there is an exchange without a JAAS section")
	}
	required := []string{"digest", "sasl"}
	for _, tt := range []struct {
		options Options
		keeps   bool
		code    jute.Code
	}{
		{Options{}, false, jute.AuthFailed},
		{Options{AllowSASLFailed: true}, true, jute.AuthFailed},
		{Options{AllowSASLFailed: true, SASLProvider: true, RequiredSchemes: required}, false, jute.AuthRequired},
	} {
		if a := authority(t, tt.options); a.KeepsFailedSASL() != tt.keeps || a.SASLFailureCode() != tt.code {
			t.Errorf("%+v: keeps = %v, code = %v", tt.options, a.KeepsFailedSASL(), a.SASLFailureCode())
		}
	}
}
