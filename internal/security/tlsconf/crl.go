package tlsconf

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file uses crypto/x509's older functions for revocation lists. The newer ones refuse
// version 1, which `openssl ca` writes unless it is told to number its lists, and which Java reads.

// listSkew is how far the clocks of a list's issuer and of this server may differ, as in Java.
const listSkew = 15 * time.Minute

var (
	oidDeltaList    = asn1.ObjectIdentifier{2, 5, 29, 27}
	oidListScope    = asn1.ObjectIdentifier{2, 5, 29, 28}
	errNoListThere  = errors.New("it holds no list that is signed by the certificate's issuer")
	errListUnusable = errors.New("only complete lists of the issuer's own certificates are supported")
)

type signedList = pkix.CertificateList //nolint:staticcheck // See above.

// revocationList is a list whose signature has been checked. It never changes.
type revocationList struct {
	issued, expires time.Time
	// serials are in hex.
	serials map[string]struct{}
	scope   listScope
	// rawScope is equal in two editions of one list.
	rawScope string
}

// listScope is the extension "issuing distribution point" of RFC 5280, which narrows a list to some certificates.
type listScope struct {
	Point struct {
		FullName     []asn1.RawValue `asn1:"optional,tag:0"`
		RelativeName asn1.RawValue   `asn1:"optional,tag:1"`
	} `asn1:"optional,tag:0"`
	OnlyUsers       bool           `asn1:"optional,tag:1"`
	OnlyAuthorities bool           `asn1:"optional,tag:2"`
	OnlyReasons     asn1.BitString `asn1:"optional,tag:3"`
	Indirect        bool           `asn1:"optional,tag:4"`
	OnlyAttributes  bool           `asn1:"optional,tag:5"`
}

// parseLists reads one list in DER, or any number in PEM.
func parseLists(content string) ([]*signedList, error) {
	encoded := [][]byte{[]byte(content)}
	if count := strings.Count(content, "-----BEGIN X509 CRL-----"); count > 0 {
		encoded = nil
		rest := []byte(strings.ReplaceAll(content, "\ufeff", ""))
		for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "X509 CRL" {
				encoded = append(encoded, block.Bytes)
			}
		}
		if len(encoded) < count {
			return nil, errors.New("a revocation list in it is damaged or cut short")
		}
	}
	var lists []*signedList
	for _, der := range encoded {
		list, err := x509.ParseDERCRL(der) //nolint:staticcheck // See above.
		if err != nil {
			return nil, errors.New("want revocation lists in PEM, or one in DER")
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// listsOf returns those of the lists in content that issuer has signed.
func listsOf(issuer *x509.Certificate, content string) (lists []*revocationList, err error) {
	all, err := parseLists(content)
	if err != nil {
		return nil, err
	}
	if issuer.KeyUsage != 0 && issuer.KeyUsage&x509.KeyUsageCRLSign == 0 {
		return nil, errors.New("the issuer's key usage does not allow it to sign revocation lists")
	}
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(issuer.RawSubject, &name); err != nil {
		return nil, err
	}
	unusable := errNoListThere
	for _, signed := range all {
		if signed.TBSCertList.Issuer.String() != name.String() || issuer.CheckCRLSignature(signed) != nil { //nolint:staticcheck // See above.
			continue
		}
		if list, err := newRevocationList(signed); err != nil {
			unusable = err
		} else {
			lists = append(lists, list)
		}
	}
	if len(lists) == 0 {
		return nil, unusable
	}
	return lists, nil
}

// newRevocationList refuses a list if a certificate's absence from it would prove nothing.
func newRevocationList(signed *signedList) (*revocationList, error) {
	body := &signed.TBSCertList
	list := &revocationList{issued: body.ThisUpdate, expires: body.NextUpdate, serials: map[string]struct{}{}}
	if list.expires.IsZero() {
		return nil, errors.New("the list does not say when the next is due")
	}
	for _, extension := range body.Extensions {
		if extension.Id.Equal(oidListScope) {
			list.rawScope = string(extension.Value)
			_, err := asn1.Unmarshal(extension.Value, &list.scope)
			if s := &list.scope; err != nil || s.Indirect || s.OnlyAttributes || s.OnlyReasons.BitLength > 0 || s.Point.RelativeName.FullBytes != nil {
				return nil, errListUnusable
			}
		} else if extension.Critical || extension.Id.Equal(oidDeltaList) {
			return nil, fmt.Errorf("the list has the extension %v: %w", extension.Id, errListUnusable)
		}
	}
	for _, entry := range body.RevokedCertificates {
		list.serials[entry.SerialNumber.Text(16)] = struct{}{}
	}
	return list, nil
}

func (l *revocationList) names(certificate *x509.Certificate) bool {
	_, found := l.serials[certificate.SerialNumber.Text(16)]
	return found
}

func (l *revocationList) covers(certificate *x509.Certificate) bool {
	if (l.scope.OnlyUsers && certificate.IsCA) || (l.scope.OnlyAuthorities && !certificate.IsCA) {
		return false
	}
	points := l.scope.Point.FullName
	return len(points) == 0 || slices.ContainsFunc(points, func(point asn1.RawValue) bool {
		return slices.Contains(certificate.CRLDistributionPoints, string(point.Bytes))
	})
}

// judge returns nil if a current list covers certificate, and none names it.
func judge(lists []*revocationList, certificate *x509.Certificate, now time.Time) error {
	if slices.ContainsFunc(lists, func(l *revocationList) bool { return l.names(certificate) }) {
		return ErrRevoked
	}
	err := errors.New("its list is for other certificates")
	for _, l := range lists {
		switch {
		case !l.covers(certificate):
		case now.Before(l.issued.Add(-listSkew)) || now.After(l.expires.Add(listSkew)):
			err = fmt.Errorf("its list is valid only from %s to %s", l.issued.Format(time.RFC3339), l.expires.Format(time.RFC3339))
		default:
			return nil
		}
	}
	return err
}

// withoutOlder drops each list of which there is a later edition, and keeps the first of two that are as new.
// Lists travel over plain HTTP, so anyone on the way could bring back one from before a revocation.
func withoutOlder(lists []*revocationList, now time.Time) []*revocationList {
	// A list that was dated ahead by mistake must not shut out those that follow it.
	age := func(l *revocationList) time.Duration {
		if l.issued.After(now.Add(listSkew)) {
			return 1<<63 - 1
		}
		return now.Sub(l.issued)
	}
	var newest []*revocationList
	for _, list := range lists {
		same := slices.IndexFunc(newest, func(other *revocationList) bool { return other.rawScope == list.rawScope })
		if same < 0 {
			newest = append(newest, list)
		} else if age(list) < age(newest[same]) {
			newest[same] = list
		}
	}
	return newest
}
