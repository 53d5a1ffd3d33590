package kerberos

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

func checkKeyType(keyType int32) error {
	if !slices.Contains(aesTypes, keyType) {
		return fmt.Errorf("the encryption type is %d, and only AES is supported", keyType)
	}
	return nil
}

// checkSealed refuses encrypted data that is shorter than a confounder and
// the longest checksum, since the library would panic on it.
func checkSealed(sealed types.EncryptedData) error {
	const least = 16 + 24
	if len(sealed.Cipher) < least {
		return errors.New("an encrypted part is too short")
	}
	return checkKeyType(sealed.EType)
}

// A context token (RFC 4121, section 4.1) holds the mechanism's OID, one of
// these kinds and a Kerberos message.
const (
	mechanismOID = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	kindRequest  = "\x01\x00"
	kindReply    = "\x02\x00"
)

func contextToken(kind string, message []byte) []byte {
	return asn1tools.AddASNAppTag(append([]byte(mechanismOID+kind), message...), 0)
}

func contextMessage(kind string, token []byte) ([]byte, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	message, ok := bytes.CutPrefix(outer.Bytes, []byte(mechanismOID+kind))
	if err != nil || !ok {
		return nil, errors.New("the token is not a Kerberos one; is the other side using DIGEST-MD5?")
	}
	return message, nil
}

// The authenticator's checksum field holds the length of the channel bindings,
// the bindings, and the flags that the initiator asks for.
const (
	bindingsBytes = 16
	flagsOffset   = 4 + bindingsBytes
	checksumBytes = flagsOffset + 4
)

// noSecurityLayer offers or chooses plain traffic, with a buffer size of zero.
const noSecurityLayer = "\x01\x00\x00\x00"

// The flags of a wrap token.
const (
	fromAcceptor   = 1
	acceptorSubkey = 4
)

// wrapper signs and checks the one wrap token that each side sends.
type wrapper struct {
	key types.EncryptionKey
	// flags are those of the tokens that this side sends.
	flags    byte
	sequence uint64
}

func wrapUsage(flags byte) uint32 {
	if flags&fromAcceptor != 0 {
		return keyusage.GSSAPI_ACCEPTOR_SEAL
	}
	return keyusage.GSSAPI_INITIATOR_SEAL
}

func (w wrapper) wrap(payload string) ([]byte, error) {
	token := gssapi.WrapToken{Flags: w.flags, SndSeqNum: w.sequence, Payload: []byte(payload)}
	if err := token.SetCheckSum(w.key, wrapUsage(w.flags)); err != nil {
		return nil, err
	}
	token.EC = uint16(len(token.CheckSum))
	return token.Marshal()
}

// checkLayer checks the other side's token, which must allow plain traffic. A
// name that follows in it never chooses the identity.
func (w wrapper) checkLayer(received []byte) error {
	var token gssapi.WrapToken
	theirs := w.flags ^ fromAcceptor
	if token.Unmarshal(received, theirs&fromAcceptor != 0) != nil || token.Flags != theirs || len(token.Payload) < len(noSecurityLayer) {
		return errors.New("want a signed GSSAPI token that names a security layer")
	}
	// Windows rotates the body, which the library does not undo.
	body := received[gssapi.HdrLen:]
	turn := int(token.RRC) % len(body)
	body = slices.Concat(body[turn:], body[:turn])
	token.Payload, token.CheckSum = body[:len(token.Payload)], body[len(token.Payload):]
	if valid, _ := token.Verify(w.key, wrapUsage(theirs)); !valid {
		return errors.New("the GSSAPI token has a wrong signature")
	}
	if token.Payload[0]&noSecurityLayer[0] == 0 {
		return errors.New("the other side wants a SASL security layer, which is not supported; use TLS")
	}
	return nil
}

func seal(value any, tag int, key types.EncryptionKey, usage uint32) (types.EncryptedData, error) {
	plain, err := asn1.Marshal(value)
	if err != nil {
		return types.EncryptedData{}, err
	}
	return crypto.GetEncryptedData(asn1tools.AddASNAppTag(plain, tag), key, usage, 0)
}
