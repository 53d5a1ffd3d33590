package tlsconf

import (
	"crypto"
	"crypto/hmac"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
)

// A PKCS12 file (RFC 7292) is taken apart here because Go's libraries for it take only one
// key, give up at any certificate that crypto/x509 refuses, and hide which ones are trusted.

const (
	oidData          = "1.2.840.113549.1.7.1"
	oidEncryptedData = "1.2.840.113549.1.7.6"
	oidKeyBag        = "1.2.840.113549.1.12.10.1.1"
	oidSealedKeyBag  = "1.2.840.113549.1.12.10.1.2"
	oidCertBag       = "1.2.840.113549.1.12.10.1.3"
	oidPBMAC1        = "1.2.840.113549.1.5.14"
	// oidTrusted is the attribute by which keytool marks an authority.
	oidTrusted = "2.16.840.1.113894.746875.1.1"
)

var macHashes = map[string]crypto.Hash{
	"1.3.14.3.2.26": crypto.SHA1, "2.16.840.1.101.3.4.2.4": crypto.SHA224, "2.16.840.1.101.3.4.2.1": crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384, "2.16.840.1.101.3.4.2.3": crypto.SHA512,
}

var errNotPKCS12 = errors.New("it is not JKS or PEM, and not a whole PKCS12 file")

// typedValue is a ContentInfo, a SafeBag or a CertBag. The value's DER is in Value.Bytes.
type typedValue struct {
	Type       asn1.ObjectIdentifier
	Value      asn1.RawValue `asn1:"tag:0,explicit"`
	Attributes []attribute   `asn1:"set,optional"`
}

type attribute struct{ Type asn1.ObjectIdentifier }

type macData struct {
	Digest struct {
		Algorithm pkix.AlgorithmIdentifier
		Sum       []byte
	}
	Salt   []byte
	Rounds int `asn1:"optional,default:1"`
}

func readPKCS12(f storeFile) (found entries, err error) {
	var file struct {
		Version int
		Content typedValue
		MAC     asn1.RawValue `asn1:"optional"`
	}
	var content []byte
	var safes []typedValue
	if !parseDER([]byte(f.content), &file) || !parseDER(file.Content.Value.Bytes, &content) || !parseDER(content, &safes) {
		return found, errNotPKCS12
	}
	p := newPassword(f.password)
	if mac := file.MAC.FullBytes; mac != nil {
		err = checkMAC(mac, content, p)
		if errors.Is(err, errWrongPassword) && p.text == "" {
			p.wide = nil // Some programs encode an empty password without the zero at its end.
			err = checkMAC(mac, content, p)
		}
		if err != nil {
			return found, err
		}
	}
	var bags []typedValue
	for _, safe := range safes {
		inside, err := openSafe(safe, p)
		if err != nil {
			return found, err
		}
		bags = append(bags, inside...)
	}
	return entriesOf(bags, p)
}

func checkMAC(der, content []byte, p password) error {
	var mac macData
	if !parseDER(der, &mac) {
		return errNotPKCS12
	}
	hash, key, err := mac.key(p)
	if err != nil {
		return err
	}
	sum := hmac.New(hash.New, key)
	sum.Write(content)
	if !hmac.Equal(sum.Sum(nil), mac.Digest.Sum) {
		return errWrongPassword
	}
	return nil
}

func (m *macData) key(p password) (crypto.Hash, []byte, error) {
	algorithm := m.Digest.Algorithm
	var k keyedScheme
	if algorithm.Algorithm.String() == oidPBMAC1 && parseDER(algorithm.Parameters.FullBytes, &k) {
		if hash, found := hmacHashes[k.Use.Algorithm.String()]; found {
			key, err := k.key(p, 0)
			return hash, key, err
		}
	}
	hash, found := macHashes[algorithm.Algorithm.String()]
	if !found {
		return 0, nil, unsupportedAlgorithm(algorithm.Algorithm)
	}
	s := salting{m.Salt, m.Rounds}
	if err := s.check(); err != nil {
		return 0, nil, err
	}
	return hash, s.derive(hash, p, forMAC, hash.Size()), nil
}

func openSafe(safe typedValue, p password) (bags []typedValue, err error) {
	var plain []byte
	if safe.Type.String() == oidData && parseDER(safe.Value.Bytes, &plain) && parseDER(plain, &bags) {
		return bags, nil
	}
	var encrypted struct {
		Version int
		Content struct {
			Type   asn1.ObjectIdentifier
			Scheme pkix.AlgorithmIdentifier
			Sealed []byte `asn1:"tag:0"`
		}
	}
	if safe.Type.String() != oidEncryptedData || !parseDER(safe.Value.Bytes, &encrypted) {
		return nil, errNotPKCS12
	}
	plain, err = decrypt(encrypted.Content.Scheme, encrypted.Content.Sealed, p)
	if err == nil && !parseDER(plain, &bags) {
		err = errWrongPassword
	}
	return bags, err
}

func entriesOf(bags []typedValue, p password) (found entries, err error) {
	for _, bag := range bags {
		name := fmt.Sprint("key ", len(found.keys)+1)
		switch bag.Type.String() {
		case oidKeyBag:
			found.keys = append(found.keys, keyEntry{name: name, open: func() (crypto.PrivateKey, error) { return parseKey(bag.Value.Bytes) }})
		case oidSealedKeyBag:
			found.keys = append(found.keys, keyEntry{name: name, open: func() (crypto.PrivateKey, error) { return unsealKey(bag.Value.Bytes, p) }})
		case oidCertBag:
			var inner typedValue
			certificate := certificateEntry{name: fmt.Sprint("certificate ", len(found.certificates)+1)}
			if !parseDER(bag.Value.Bytes, &inner) || !parseDER(inner.Value.Bytes, &certificate.der) {
				return found, errNotPKCS12
			}
			certificate.trusted = slices.ContainsFunc(bag.Attributes, func(a attribute) bool { return a.Type.String() == oidTrusted })
			found.certificates = append(found.certificates, certificate)
		}
	}
	return found, nil
}
