package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"
	"testing"

	"rookery/jute"
)

func part(oid asn1.ObjectIdentifier, tag int, value string) attribute {
	return attribute{oid, asn1.RawValue{Tag: tag, Bytes: []byte(value)}}
}

func common(value string) attribute {
	return part(asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.TagUTF8String, value)
}

func subject(t *testing.T, name ...attributeSET) []byte {
	der, err := asn1.Marshal(name)
	if err != nil {
		t.Fatal(err)
	}
	return der
}

// Java itself checks these two tables in the interop tests.
var subjectSpellings = map[string][]attributeSET{
	"":                        {},
	"CN=b,CN=a":               {{common("a")}, {common("b")}},
	"CN=a+O=b":                {{common("a"), part(asn1.ObjectIdentifier{2, 5, 4, 10}, asn1.TagPrintableString, "b")}},
	`CN=a\,\=\+\<\>\#\;\"\\/`: {{common(`a,=+<>#;"\/`)}},
	`CN=\ \ a b\ ,CN=c`:       {{common("c")}, {common("  a b ")}},
	`CN=Zoë\00`:               {{common("Zoë\x00")}},
	"DC=org,UID=u": {
		{part(asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 1}, asn1.TagUTF8String, "u")},
		{part(asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, asn1.TagIA5String, "org")},
	},
	"2.5.4.5=#130137,1.2.840.113549.1.9.1=#1603614062": {
		{part(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, asn1.TagIA5String, "a@b")},
		{part(asn1.ObjectIdentifier{2, 5, 4, 5}, asn1.TagPrintableString, "7")},
	},
}

var x509IDs = map[string]bool{
	"": true, "CN=a": true, "cn = a, OU=b; C=DE": true, `CN="a,b"+O=c`: true, `CN=a\,b`: true, "CN=a=b": true, "CN=": true,
	"EMAILADDRESS=a@b": true, "1.2.3=#130137": true, "OID.1.2.3=x": true,
	"alice": false, "CN=a,": false, "CN=a,b": false, "NAME=a": false, `CN=a"b`: false, "CN=<a>": false, `CN=a\`: false,
}

func TestSubjectsAreSpeltAsInJava(t *testing.T) {
	for want, name := range subjectSpellings {
		if got, err := subjectName(subject(t, name...)); got != want || err != nil || !distinguishedName.MatchString(got) {
			t.Errorf("subject = %q, %v; want %q, valid in an ACL", got, err, want)
		}
	}
	a := authority(t, Options{X509Provider: true})
	for id, want := range x509IDs {
		if _, code := a.Resolve([]jute.ACL{{Perms: jute.PermAll, Scheme: SchemeX509, ID: id}}, nil); (code == jute.OK) != want {
			t.Errorf("an ACL for %q: %v", id, code)
		}
	}
}

func TestX509Scheme(t *testing.T) {
	a := authority(t, Options{X509Provider: true, X509SuperUser: "CN=root", RequiredSchemes: []string{SchemeX509}})
	login := func(name string) []Identity {
		who, err := a.LoginTLS([]*x509.Certificate{{RawSubject: subject(t, attributeSET{common(name)})}}, []Identity{local})
		if err != nil {
			t.Fatal(err)
		}
		return who
	}
	acl, _ := a.Resolve([]jute.ACL{{Perms: jute.PermAll, Scheme: SchemeAuth}}, login("ann"))
	if !slices.Equal(acl, []jute.ACL{{Perms: jute.PermAll, Scheme: SchemeX509, ID: "CN=ann"}}) {
		t.Fatalf("the creator's ACL is %v", acl)
	}
	for name, want := range map[string]bool{"ann": true, "root": true, "bob": false} {
		if who := login(name); a.Permits(acl, jute.PermRead, who) != want || !a.Satisfied(who) {
			t.Errorf("%v: permitted = %v, admitted = %v", who, !want, a.Satisfied(who))
		}
	}
	anonymous, err := a.LoginTLS(nil, []Identity{local})
	if _, claimErr := a.Login(SchemeX509, []byte("CN=ann"), anonymous); err != nil || a.Satisfied(anonymous) || !errors.Is(claimErr, ErrBadCredentials) {
		t.Errorf("without a certificate: %v, %v, %v", anonymous, err, claimErr)
	}
}
