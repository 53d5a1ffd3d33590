package tlsconf

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/rc4"
	_ "crypto/sha1" // For crypto.Hash, like the next two.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"unicode/utf16"
)

// maxRounds is about a second's work, and 1,000 times what keytool asks for.
const maxRounds = 10 << 20

var (
	errWrongPassword = errors.New("the password is wrong")
	errUnsupported   = errors.New("not supported")
	errBadParameters = errors.New("the parameters of its encryption are damaged")
)

func unsupportedAlgorithm(id asn1.ObjectIdentifier) error {
	return fmt.Errorf("the algorithm %v is %w; write the file again with AES and SHA-256", id, errUnsupported)
}

// password holds a password in both encodings that encryption schemes use.
type password struct {
	text string
	// wide is text in UTF-16, with a zero at the end.
	wide []byte
}

func newPassword(text string) password {
	p := password{text: text}
	for _, unit := range utf16.Encode([]rune(text + "\x00")) {
		p.wide = binary.BigEndian.AppendUint16(p.wide, unit)
	}
	return p
}

// salting is the parameters of the schemes before PBES2.
type salting struct {
	Salt   []byte
	Rounds int
}

func (s salting) check() error {
	if len(s.Salt) == 0 || s.Rounds < 1 || s.Rounds > maxRounds {
		return errBadParameters
	}
	return nil
}

// What a PKCS #12 derivation is for.
const (
	forKey byte = iota + 1
	forIV
	forMAC
)

// derive is the function of RFC 7292, appendix B.2.
func (s salting) derive(hash crypto.Hash, p password, purpose byte, size int) (derived []byte) {
	h := hash.New()
	width := h.BlockSize()
	fill := func(b []byte) []byte { return bytes.Repeat(b, width)[:(len(b)+width-1)/width*width] }
	input := slices.Concat(fill(s.Salt), fill(p.wide))
	for len(derived) < size {
		sum := slices.Concat(fill([]byte{purpose}), input)
		for range s.Rounds {
			h.Reset()
			h.Write(sum)
			sum = h.Sum(sum[:0])
		}
		derived = append(derived, sum...)
		step := new(big.Int).SetBytes(fill(sum)[:width])
		step.Add(step, big.NewInt(1))
		for chunk := range slices.Chunk(input, width) {
			total := new(big.Int).SetBytes(chunk)
			copy(chunk, total.Add(total, step).FillBytes(make([]byte, width+1))[1:])
		}
	}
	return derived[:size]
}

const (
	oidPBES2     = "1.2.840.113549.1.5.13"
	oidPBKDF2    = "1.2.840.113549.1.5.12"
	oidMD5AndDES = "1.2.840.113549.1.5.3"
)

// pkcs12Schemes are those of RFC 7292, appendix C, that Java has. RC4 is no block cipher.
var pkcs12Schemes = map[string]struct {
	keyBytes int
	newBlock func(key []byte) (cipher.Block, error)
}{
	"1.2.840.113549.1.12.1.1": {16, nil},
	"1.2.840.113549.1.12.1.2": {5, nil},
	"1.2.840.113549.1.12.1.3": {24, des.NewTripleDESCipher},
	"1.2.840.113549.1.12.1.5": {16, newRC2},
	"1.2.840.113549.1.12.1.6": {5, newRC2},
}

var aesKeyBytes = map[string]int{"2.16.840.1.101.3.4.1.2": 16, "2.16.840.1.101.3.4.1.22": 24, "2.16.840.1.101.3.4.1.42": 32}

var hmacHashes = map[string]crypto.Hash{
	"1.2.840.113549.2.7": crypto.SHA1, "1.2.840.113549.2.8": crypto.SHA224, "1.2.840.113549.2.9": crypto.SHA256,
	"1.2.840.113549.2.10": crypto.SHA384, "1.2.840.113549.2.11": crypto.SHA512,
}

// decrypt opens what a password protects. A wrong password may give rubbish instead of an error.
func decrypt(scheme pkix.AlgorithmIdentifier, sealed []byte, p password) ([]byte, error) {
	id := scheme.Algorithm.String()
	if id == oidPBES2 {
		return decryptPBES2(scheme, sealed, p)
	}
	known, found := pkcs12Schemes[id]
	if !found && id != oidMD5AndDES {
		return nil, unsupportedAlgorithm(scheme.Algorithm)
	}
	var s salting
	if !parseDER(scheme.Parameters.FullBytes, &s) || s.check() != nil {
		return nil, errBadParameters
	}
	if id == oidMD5AndDES {
		sum := md5.Sum(append([]byte(p.text), s.Salt...))
		for range s.Rounds - 1 {
			sum = md5.Sum(sum[:])
		}
		return decryptCBC(des.NewCipher, sum[:des.BlockSize], sum[des.BlockSize:], sealed)
	}
	key := s.derive(crypto.SHA1, p, forKey, known.keyBytes)
	if known.newBlock != nil {
		return decryptCBC(known.newBlock, key, s.derive(crypto.SHA1, p, forIV, des.BlockSize), sealed)
	}
	stream, err := rc4.NewCipher(key)
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(sealed))
	stream.XORKeyStream(plain, sealed)
	return plain, nil
}

// keyedScheme is the parameters of PBES2 and of PBMAC1, in RFC 8018.
type keyedScheme struct{ Derivation, Use pkix.AlgorithmIdentifier }

// key has size bytes, or with 0 as many as the parameters say.
func (k keyedScheme) key(p password, size int) ([]byte, error) {
	const leastStatedBytes, mostStatedBytes = 20, 64
	var parameters struct {
		Salt     []byte
		Rounds   int
		KeyBytes int                      `asn1:"optional"`
		HMAC     pkix.AlgorithmIdentifier `asn1:"optional"`
	}
	if k.Derivation.Algorithm.String() != oidPBKDF2 {
		return nil, unsupportedAlgorithm(k.Derivation.Algorithm)
	}
	if !parseDER(k.Derivation.Parameters.FullBytes, &parameters) || (salting{parameters.Salt, parameters.Rounds}).check() != nil {
		return nil, errBadParameters
	}
	if size == 0 {
		size = parameters.KeyBytes
		if size < leastStatedBytes || size > mostStatedBytes {
			return nil, errBadParameters
		}
	}
	hash := crypto.SHA1
	if id := parameters.HMAC.Algorithm; id != nil {
		hash = hmacHashes[id.String()]
		if hash == 0 {
			return nil, unsupportedAlgorithm(id)
		}
	}
	return pbkdf2.Key(hash.New, p.text, parameters.Salt, parameters.Rounds, size)
}

func decryptPBES2(scheme pkix.AlgorithmIdentifier, sealed []byte, p password) ([]byte, error) {
	var k keyedScheme
	if !parseDER(scheme.Parameters.FullBytes, &k) {
		return nil, errBadParameters
	}
	size, found := aesKeyBytes[k.Use.Algorithm.String()]
	if !found {
		return nil, unsupportedAlgorithm(k.Use.Algorithm)
	}
	key, err := k.key(p, size)
	if err != nil {
		return nil, err
	}
	return decryptCBC(aes.NewCipher, key, k.Use.Parameters.Bytes, sealed)
}

// decryptCBC leaves the padding, since the DER inside says where it ends.
func decryptCBC(newBlock func([]byte) (cipher.Block, error), key, iv, sealed []byte) ([]byte, error) {
	block, err := newBlock(key)
	if err != nil {
		return nil, err
	}
	if len(iv) != block.BlockSize() || len(sealed)%block.BlockSize() != 0 {
		return nil, errBadParameters
	}
	plain := make([]byte, len(sealed))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, sealed)
	return plain, nil
}

// parseDER reads the first value in der, and passes over what follows.
func parseDER[T any](der []byte, into *T) bool {
	_, err := asn1.Unmarshal(der, into)
	return err == nil
}
