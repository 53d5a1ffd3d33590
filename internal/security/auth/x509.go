package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// LoginTLS returns a connection's identities after a handshake that verified
// chain. Without a certificate they are who itself.
func (a *Authority) LoginTLS(chain []*x509.Certificate, who []Identity) ([]Identity, error) {
	if len(chain) == 0 {
		return who, nil
	}
	subject, err := subjectName(chain[0].RawSubject)
	if err != nil {
		return nil, fmt.Errorf("%w: the certificate's subject: %w", ErrBadCredentials, err)
	}
	if subject != "" && subject == a.options.X509SuperUser {
		return a.withIdentities(who, superIdentity, Identity{SchemeX509, subject})
	}
	return a.withIdentities(who, Identity{SchemeX509, subject})
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// The suffix makes encoding/asn1 read a SET.
type attributeSET []attribute

// attributeKeywords are the only ones that RFC 2253 has.
var attributeKeywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// subjectName spells a name as Java's X500Principal.getName does, which is how
// existing ACLs have it. pkix.Name reorders the parts and escapes differently.
func subjectName(der []byte) (string, error) {
	var name []attributeSET
	if _, err := asn1.Unmarshal(der, &name); err != nil {
		return "", err
	}
	var parts []string
	for _, set := range slices.Backward(name) {
		var members []string
		for _, member := range set {
			members = append(members, member.String())
		}
		parts = append(parts, strings.Join(members, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a attribute) String() string {
	keyword, known := attributeKeywords[a.Type.String()]
	if !known {
		keyword = a.Type.String()
	}
	var text string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil || !known || a.Value.Tag == asn1.TagNumericString {
		return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
	}
	const margin = " \r"
	start, end := len(text)-len(strings.TrimLeft(text, margin)), len(strings.TrimRight(text, margin))
	escaped := []byte(keyword + "=")
	for i, c := range []byte(text) {
		switch {
		case c == 0:
			escaped = append(escaped, `\00`...)
		case i < start || i >= end || strings.IndexByte(`,=+<>#;"\`, c) >= 0:
			escaped = append(escaped, '\\', c)
		default:
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// distinguishedName matches the ids that Java allows in an x509 entry of an ACL.
var distinguishedName = func() *regexp.Regexp {
	const (
		keyword = `(?i:CN|C|L|ST?|O|OU|T|IP|STREET|DC|DNQ(?:UALIFIER)?|SURNAME|GIVENNAME|INITIALS|GENERATION|` +
			`EMAIL(?:ADDRESS)?|UID|SERIALNUMBER|(?:OID\.)?\d+(?:\.\d+)+)`
		pair = `\s*` + keyword + `\s*=(?:\s*"(?:[^"\\]|\\.)*"\s*|(?:[^,;+"<>\\]|\\.)*)`
	)
	return regexp.MustCompile(`(?s)^(?:` + pair + `(?:[,;+]` + pair + `)*)?$`)
}()
