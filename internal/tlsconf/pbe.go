package tlsconf

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"math/big"
	"slices"

	"golang.org/x/text/encoding/unicode"
)

// tripleDESKey is a PKCS #8 key under PBE-SHA1-3DES. Java ZooKeeper reads an
// encrypted PEM key in that form, and no library exports the scheme.
type tripleDESKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Salt   []byte
			Rounds int
		}
	}
	Sealed []byte
}

// maxRounds is about a second's work, and 5,000 times what openssl asks for.
const maxRounds = 10 << 20

func asTripleDESKey(der []byte) (key tripleDESKey, ok bool) {
	_, err := asn1.Unmarshal(der, &key)
	p := key.Scheme.Parameters
	return key, err == nil && key.Scheme.ID.String() == "1.2.840.113549.1.12.1.3" &&
		len(p.Salt) > 0 && p.Rounds <= maxRounds && len(key.Sealed)%des.BlockSize == 0
}

func (k tripleDESKey) decrypt(password string) (crypto.PrivateKey, error) {
	const forKey, forIV = 1, 2
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(password + "\x00"))
	if err != nil {
		return nil, err
	}
	block, err := des.NewTripleDESCipher(k.derive(wide, forKey, 3*des.BlockSize))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(k.Sealed))
	cipher.NewCBCDecrypter(block, k.derive(wide, forIV, des.BlockSize)).CryptBlocks(plain, k.Sealed)
	key, err := x509.ParsePKCS8PrivateKey(plain) // It ignores the padding.
	if err != nil {
		return nil, errors.New("the password is wrong")
	}
	return key, nil
}

// derive is the function of RFC 7292, appendix B.2.
func (k tripleDESKey) derive(password []byte, purpose byte, size int) (derived []byte) {
	const width = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, width)[:(len(b)+width-1)/width*width] }
	input := slices.Concat(fill(k.Scheme.Parameters.Salt), fill(password))
	for len(derived) < size {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range k.Scheme.Parameters.Rounds - 1 {
			sum = sha1.Sum(sum[:])
		}
		derived = append(derived, sum[:]...)
		step := new(big.Int).SetBytes(fill(sum[:]))
		step.Add(step, big.NewInt(1))
		for chunk := range slices.Chunk(input, width) {
			total := new(big.Int).SetBytes(chunk)
			copy(chunk, total.Add(total, step).FillBytes(make([]byte, width+1))[1:])
		}
	}
	return derived[:size]
}
