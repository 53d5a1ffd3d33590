// Package krbtest makes keytabs for tests that have no KDC.
package krbtest

import (
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// Realm is that of every key made here.
const Realm = "EXAMPLE.TEST"

// Keytab returns a file's content with one AES key for name, which follows from password.
func Keytab(t testing.TB, name, password string, version uint8) []byte {
	t.Helper()
	keys := keytab.New()
	// This type is the quickest to derive.
	if err := keys.AddEntry(name, Realm, password, time.Unix(1e9, 0), version, etypeID.AES128_CTS_HMAC_SHA1_96); err != nil {
		t.Fatal(err)
	}
	content, err := keys.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return content
}
